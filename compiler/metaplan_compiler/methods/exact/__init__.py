"""Optimal policies by dynamic programming."""
