"""Reads a `moveit_msgs/MotionPlanRequest`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.linalg import inv

from ...errors import UsageError
from ...motion.robot import LIMIT_TOLERANCE, Configuration
from ..collision.checker import CollisionRobot
from ..collision.geometry import to_matrix
from ..scene import Pose
from .frames import RobotState, read_orientation, to_pose
from .planning_scene import FilePath, PlanningScene
from .shapes import iter_posed_items
from .yaml_nodes import Node, read_yaml

MAX_POSE_GOALS = 100
REQUEST_KEYS = (
    "workspace_parameters start_state goal_constraints path_constraints trajectory_constraints reference_trajectories "
    "pipeline_id planner_id group_name num_planning_attempts allowed_planning_time max_velocity_scaling_factor "
    "max_acceleration_scaling_factor cartesian_speed_limited_link cartesian_speed_end_effector_link "
    "max_cartesian_speed smoothness_level"
)
CONSTRAINT_KINDS = ("joint_constraints", "position_constraints", "orientation_constraints", "visibility_constraints")
ORIENTATION_KEYS = (
    "header orientation link_name absolute_x_axis_tolerance absolute_y_axis_tolerance absolute_z_axis_tolerance "
    "parameterization weight"
)


class UnreachableGoalError(UsageError):
    """Inverse kinematics found no valid configuration for any goal of a request."""


def read_problem(
    scene_path: FilePath,
    request_path: FilePath,
    robot: CollisionRobot,
    package_directories: Sequence[FilePath] | FilePath = (),
) -> dict[str, Any]:
    """Return the `is_valid`, `start` and `goal` of a motion request in a planning scene, for `planner.plan(**problem)`.

    `robot`, such as a `PinocchioRobot`, makes the checker and solves pose goals. `package_directories` are searched for
    `package://` meshes. Raise `UnreachableGoalError` if no goal has a solution, and `UsageError`, with the file and the
    line, if anything is invalid or cannot be represented, such as a path constraint.
    """
    scene = PlanningScene(scene_path, robot, package_directories)
    request = read_yaml(Path(request_path)).validate_keys(REQUEST_KEYS)
    trajectory_constraints = request["trajectory_constraints"].validate_keys("constraints")["constraints"].get_items()
    for constraints in (request["path_constraints"], *trajectory_constraints):
        if _list_kinds(constraints):
            constraints.reject("cannot be planned for; the planner only avoids collisions and joint limits")
    scene.apply_state(request["start_state"])
    state, goals, pose_goals = scene.state, list[Configuration](), list[tuple[Pose, str]]()
    start = _select_positions(state.positions, robot, request["start_state"])
    for goal in request["goal_constraints"].get_items():
        if (kinds := _list_kinds(goal)) == ["joint_constraints"]:
            goals.append(_read_joint_goal(goal["joint_constraints"], state))
        elif kinds == ["position_constraints", "orientation_constraints"]:
            pose_goals += _read_pose_goals(goal, state)
        else:
            expected = "joint_constraints alone, or a position and an orientation constraint"
            goal.reject(f"must have {expected}, not {' and '.join(kinds) or 'nothing'}")
    if not (goals or pose_goals) or len(pose_goals) > MAX_POSE_GOALS:
        request["goal_constraints"].reject(f"must have at least one goal, and at most {MAX_POSE_GOALS} poses")
    checker = robot.create_checker(scene.create_scene())
    goals += [goal for pose, link in pose_goals for goal in checker.solve_goals(pose, link=link, start=start)]
    if not goals:
        cause = checker.diagnose_goal(*pose_goals[0])
        raise UnreachableGoalError(f"{request_path}: no valid configuration was found for the goal: {cause}")
    return {"is_valid": checker, "start": start, "goal": goals}


def _list_kinds(constraints: Node) -> list[str]:
    constraints.validate_keys(" ".join(("name", *CONSTRAINT_KINDS)))
    return [kind for kind in CONSTRAINT_KINDS if constraints[kind].get_items()]


def _select_positions(positions: dict[str, float], robot: CollisionRobot, source: Node) -> Configuration:
    if missing := [name for name in robot.joint_names if name not in positions]:
        source.reject(f"has no position for {missing[0]!r}; if it is not to be planned, set tip or joints")
    return tuple(positions[name] for name in robot.joint_names)


def _read_joint_goal(constraints: Node, state: RobotState) -> Configuration:
    """A constraint on a joint that is not planned must hold at the start. A mimic joint follows its driver."""
    positions, mimics = dict[str, float](), {joint.name for joint in state.robot.tree.joints if joint.mimic}
    for item in constraints.get_items():
        name = item.validate_keys("joint_name position tolerance_above tolerance_below weight")["joint_name"].get_text()
        position = item["position"].get_number()
        if positions.setdefault(name, position) != position:
            item["joint_name"].reject(f"{name!r:.60} has two positions")
        if name not in state.robot.joint_names and name not in mimics:
            below, above = (
                item[key].get_number("0") + LIMIT_TOLERANCE for key in ("tolerance_below", "tolerance_above")
            )
            if not -below <= state.positions.get(name, np.inf) - position <= above:
                item["joint_name"].reject(f"{name!r:.60} must move, but is not a planned joint; add it to joints")
    return _select_positions(positions, state.robot, constraints)


def _read_pose_goals(goal: Node, state: RobotState) -> list[tuple[Pose, str]]:
    """Return the link's pose in the root frame, at the center of each primitive of the goal's region, and the link."""
    (position,), (orientation,) = (goal[kind].get_items(1) for kind in CONSTRAINT_KINDS[1:3])
    position.validate_keys("header link_name target_point_offset constraint_region weight")
    link = state.read_link(position["link_name"])
    if orientation.validate_keys(ORIENTATION_KEYS)["link_name"].get_text() != link:
        orientation["link_name"].reject(f"must be that of the position constraint, {link!r}")
    region = position["constraint_region"].validate_keys("primitives primitive_poses meshes mesh_poses")
    if not region["primitives"]:
        region.reject("must have a primitive, whose center is the goal")
    with orientation.locate_errors():
        rotation = to_matrix(Pose(orientation=read_orientation(orientation["orientation"])))
    pose, frame, goals = state.compute_header_pose(orientation) @ rotation, state.compute_header_pose(position), []
    for primitive, transform in iter_posed_items(region, "primitives", "primitive_poses"):
        pose[:3, 3] = (frame @ transform)[:3, 3] - pose[:3, :3] @ position["target_point_offset"].get_vector()
        with primitive.locate_errors():
            goals.append((to_pose(inv(state.base) @ pose), link))
    return goals
