import numpy as np
import pytest

pytest.importorskip("mujoco")
pytest.importorskip("rtbdata")

from domains import arm


@pytest.mark.parametrize(
    ("shoulder", "elbow", "expected"),
    [(0, 0, (0, 0, 1.261)), (np.pi / 2, 0, (0.901, 0, 0.36)), (0, -np.pi / 2, (0.481, 0, 0.78))],
)
def test_wrist_position_matches_the_iiwa_14_link_lengths(shoulder, elbow, expected):
    assert arm.compute_joint_positions(np.array([0, shoulder, 0, elbow, 0, 0, 0]))[-1] == pytest.approx(
        expected, abs=1e-3
    )


def test_box_at_the_wrist_collides():
    boxes = np.full((arm.BOX_COUNT, 3), 9.0)
    arm.set_box_positions(boxes)
    assert arm.is_free(arm.HOME)
    boxes[0] = arm.compute_joint_positions(arm.HOME)[-1]
    arm.set_box_positions(boxes)
    assert not arm.is_free(arm.HOME)
