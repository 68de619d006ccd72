"""Problem definitions, worlds and objectives. This package does no I/O."""
