"""The immutable data of a policy."""
