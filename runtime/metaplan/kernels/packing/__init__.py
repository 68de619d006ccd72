"""Kernels for set packing."""
