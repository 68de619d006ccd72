import pickle
from math import inf, nan

import numpy as np
import pytest
import trimesh

from metaplan import UsageError
from metaplan.integrations.scene import Box, Cylinder, HeldObject, Mesh, PointCloud, Pose, Scene, Sphere

pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")  # in pycollada

TRIANGLE = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: Pose((0, 0)), "position must be 3 numbers"),
        (lambda: Pose((0, 0, nan)), "position is NaN"),
        (lambda: Pose(orientation=(0, 0, 0, 0)), "unit quaternion"),
        (lambda: Box("crate", (1, -1, 1)), "size of 'crate' is -1"),
        (lambda: Box("crate", (1, 1, 1), (0, 0, 1)), "pose of 'crate' must be a Pose"),
        (lambda: Sphere("", 1), "name must be text"),
        (lambda: Cylinder("can", 0.1, 0), "length of 'can' is 0"),
        (lambda: Mesh("part", TRIANGLE, [(0, 1, 3)]), "the index 3, with 3 vertices"),
        (lambda: Mesh("part", TRIANGLE, []), "no triangles"),
        (lambda: Mesh("part", [*TRIANGLE, (nan, 0, 0)], [(0, 1, 2)]), r"vertices\[3\]"),
        (lambda: PointCloud("scan", [(0, 0)], 0.01), "rows of 3 numbers"),
        (lambda: PointCloud("scan", [(0, -900, 0)], 0.01), "magnitude 900"),
        (lambda: HeldObject([Sphere("ball", 1)], "hand", "finger"), "touch_links must be a list"),
        (lambda: HeldObject([PointCloud("scan", [], 0.01)], "hand"), "only be an obstacle"),
        (lambda: Scene([{"name": "crate"}]), "item 0"),
        (lambda: Scene(allowed_contacts=("ab", "cd")), "two names"),
        (lambda: Scene(joint_positions={"finger": nan}), "'finger' is NaN"),
    ],
)
def test_invalid_values_are_rejected(create, message):
    with pytest.raises(UsageError, match=message):
        create()


def test_scene_copies_its_arguments_and_pickles():
    size, positions = np.ones(3), {"finger": 0.04}
    scene = Scene([Box("crate", size), Mesh("part", np.array(TRIANGLE), [[0, 1, 2]])], joint_positions=positions)
    restored = pickle.loads(pickle.dumps(scene))
    size[0] = positions["finger"] = 2
    assert scene == restored and hash(scene) == hash(restored)


def test_point_cloud_omits_missing_returns():
    assert PointCloud("scan", np.array([(nan, nan, nan), (1, 2, 3), (0, 0, inf)]), 0.1).points == ((1, 2, 3),)


@pytest.mark.parametrize("suffix", ["stl", "STL", "obj", "ply", "dae", "glb"])
def test_mesh_file_is_scaled(tmp_path, suffix):
    trimesh.creation.box((1, 2, 3)).export(path := tmp_path / f"part.{suffix}")
    assert np.ptp(Mesh.from_file("part", path, scale=(3, 2, 1)).vertices, axis=0) == pytest.approx([3, 4, 3])


def test_collada_unit_is_applied_and_up_axis_is_ignored(tmp_path):
    text = trimesh.creation.box((100, 200, 300)).export(file_type="dae").decode()
    assert "Y_UP" in text
    (path := tmp_path / "part.dae").write_text(text.replace("<up_axis>", '<unit name="mm" meter="0.001"/><up_axis>'))
    assert np.ptp(Mesh.from_file("part", path).vertices, axis=0) == pytest.approx([0.1, 0.2, 0.3])


def test_missing_or_truncated_mesh_file_is_rejected(tmp_path):
    with pytest.raises(UsageError, match=r"part\.stl: there is no such"):
        Mesh.from_file("part", path := tmp_path / "part.stl")
    path.write_bytes(trimesh.creation.box().export(file_type="stl")[:-30])
    with pytest.raises(UsageError, match=r"part\.stl"):
        Mesh.from_file("part", path)
