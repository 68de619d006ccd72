"""Reads MoveIt's planning scenes and motion requests from YAML. It needs the `moveit` extra.

The files may be Robowflex's, as MotionBenchMaker writes them, or messages that ROS 1 or ROS 2 printed.
"""

from .motion_request import UnreachableGoalError, read_problem
from .planning_scene import read_scene

__all__ = ["UnreachableGoalError", "read_problem", "read_scene"]
