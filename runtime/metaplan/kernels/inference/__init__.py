"""Kernels for posteriors, heuristic costs, networks and forests."""
