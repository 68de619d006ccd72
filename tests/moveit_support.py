"""A small gantry, and MoveIt's messages for it."""

import yaml

HALF_TURN, QUARTER_TURN = [0, 0, 1, 0], [0, 0, 0.5**0.5, 0.5**0.5]  # about z
JOINT_NAMES = ["x", "y", "yaw"]
URDF = """<robot name="gantry">
  <link name="base"/><link name="bridge"/><link name="carriage"/><link name="finger"/><link name="thumb"/>
  <link name="hand"><collision><geometry><sphere radius="0.05"/></geometry></collision></link>
  <joint name="x" type="prismatic">
    <parent link="base"/><child link="bridge"/><axis xyz="1 0 0"/><limit lower="-1" upper="1"/>
  </joint>
  <joint name="y" type="prismatic">
    <parent link="bridge"/><child link="carriage"/><axis xyz="0 1 0"/><limit lower="-1" upper="1"/>
  </joint>
  <joint name="yaw" type="revolute">
    <parent link="carriage"/><child link="hand"/><axis xyz="0 0 1"/><limit lower="-2" upper="2"/>
  </joint>
  <joint name="grip" type="prismatic">
    <parent link="hand"/><child link="finger"/><axis xyz="0 1 0"/><limit lower="0" upper="0.1"/>
  </joint>
  <joint name="counter_grip" type="prismatic">
    <parent link="hand"/><child link="thumb"/><axis xyz="0 -1 0"/><limit lower="0" upper="0.1"/><mimic joint="grip"/>
  </joint>
</robot>"""


def create_pose(position=(0, 0, 0), orientation=(0, 0, 0, 1)):
    return {"position": list(position), "orientation": list(orientation)}


def create_object(name="post", position=(0, 0, 0), frame="base", kind="box", dimensions=(0.2, 0.4, 0.2), **fields):
    shapes = {
        "primitives": [{"type": kind, "dimensions": list(dimensions)}],
        "primitive_poses": [create_pose(position)],
    }
    return {"header": {"frame_id": frame}, "id": name} | shapes | fields


def create_scene(*objects, **fields):
    return {"world": {"collision_objects": list(objects)}} | fields


def create_state(positions=(-0.8, 0, 0), **fields):
    names = [*JOINT_NAMES, "grip", "counter_grip"]
    return {"joint_state": {"name": names[::-1], "position": [0, 0.04, *positions[::-1]]}} | fields


def create_joint_goal(positions=(0.8, 0, 0), **others):
    pairs = (dict(zip(JOINT_NAMES, positions)) | others).items()
    return {"joint_constraints": [{"joint_name": name, "position": value} for name, value in reversed(pairs)]}


def create_pose_goal(position, orientation=(0, 0, 0, 1), frame="base", **fields):
    common = {"header": {"frame_id": frame}, "link_name": "hand"}
    region = {"primitives": [{"type": "sphere", "dimensions": [0.001]}], "primitive_poses": [create_pose(position)]}
    return {
        "position_constraints": [common | {"constraint_region": region} | fields],
        "orientation_constraints": [common | {"orientation": list(orientation)}],
    }


def create_request(*goals, **fields):
    return {"start_state": create_state(), "goal_constraints": list(goals or [create_joint_goal()])} | fields


def write_message(path, message):
    """Write `message`, which is YAML text or data, and return `path`."""
    path.write_text(message if isinstance(message, str) else yaml.safe_dump(message, default_flow_style=None))
    return path
