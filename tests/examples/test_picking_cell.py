import numpy as np
import pytest


@pytest.mark.slow
def test_animation_follows_the_trajectory_from_the_tote_into_the_rack(tmp_path):
    import arm
    from PIL import Image, ImageSequence

    problem = arm.generate_problem(0)
    checker = problem["is_valid"]
    panel = arm.record_query("RRT-Connect", arm.compile_planner(arm.URDF, tip=arm.TIP), problem, 0)
    start, goal = (checker.compute_pose(panel.trajectory.positions[index]).position for index in (0, -1))
    assert start[1] < -0.4 and goal[0] > 0.35 and not all(panel.checks.values())

    arm.write_animation([(checker, [panel, panel])], tmp_path / "arm.gif")
    with Image.open(tmp_path / "arm.gif") as image:
        frames = [(np.asarray(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
    assert sum(duration for _, duration in frames[:-1]) / 1000 == pytest.approx(panel.trajectory.duration, abs=0.2)
    assert 0.005 < (frames[0][0] != frames[-1][0]).mean() < 0.2  # only the arm moves
