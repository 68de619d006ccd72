"""Loops that run an episode with the host's solver. Each only schedules: `task` and `manager` hold the rules."""
