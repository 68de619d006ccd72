"""Kernels for shortest paths."""
