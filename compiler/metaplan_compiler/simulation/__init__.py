"""Simulation of episodes in worlds, and lower bounds on their totals."""
