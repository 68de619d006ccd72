"""Tells a planner what to compute next, and when to stop thinking and act."""

from .drift import DriftMonitor
from .episode.episode import Episode
from .episode.plan import Outcome, Plan, Progress
from .errors import ArtifactError, MetaplanError, UsageError
from .execution.loops import drive, run, run_async
from .loading import PolicyFolder, load
from .motion.planner import MotionPlanner
from .motion.query import MotionQuery, MotionResult
from .policy import Policy
from .search.controller import Controller

__all__ = [
    "ArtifactError",
    "Controller",
    "DriftMonitor",
    "Episode",
    "MetaplanError",
    "MotionPlanner",
    "MotionQuery",
    "MotionResult",
    "Outcome",
    "Plan",
    "Policy",
    "PolicyFolder",
    "Progress",
    "UsageError",
    "drive",
    "load",
    "run",
    "run_async",
]
