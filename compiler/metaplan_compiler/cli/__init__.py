"""The commands. They import the compiler only after parsing their arguments, so that `--help` is fast."""
