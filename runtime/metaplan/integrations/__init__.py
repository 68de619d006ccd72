"""Adapters for third-party libraries. Importing this package imports none of them."""
