"""Learned control of a running search."""
