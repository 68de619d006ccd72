"""The C++ header's overhead, and the OMPL planner against OMPL's LazyPRM. Both require CMake, and the second OMPL."""

import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from common import BUILD, ROOT, check_target, main, print_table
from cpp_timing import build_program, run_benchmark_program

import metaplan

SCENE_COUNT = 200


def measure_overhead():
    path = ROOT / "policies" / "roadmap" / "eps-0.01.msgpack"
    policy = metaplan.load(path)
    costs, rows = dict(zip(policy.subproblems, policy.priors.mean_cost)), []
    for _ in range(5):
        seconds = solve_count = 0
        for _ in range(20_000):
            episode, start_time = policy.start(), perf_counter()
            while (name := episode.ask()) is not None:
                episode.tell(name, costs[name])
            seconds, solve_count = seconds + perf_counter() - start_time, solve_count + len(episode.outcomes)
        (line,) = run_benchmark_program("timing", [policy.priors.mean_cost], "episode", path)
        rows.append([1e6 * seconds / solve_count, float(line)])
    python_microseconds, cpp_microseconds = np.mean(rows, 0).tolist()
    print_table("An ask and a tell, microseconds", [["Python", "C++"], [python_microseconds, cpp_microseconds]])
    overhead = cpp_microseconds - python_microseconds
    check_target("C++ overhead at most 2 microseconds", overhead, overhead <= 2)


def measure_ompl_arm():
    import mujoco

    from domains import arm

    directory, roadmap = BUILD / "arm_roadmap", arm.build_roadmap()
    if not (directory / "policies").exists():
        sys.exit("run make arm-roadmap first, which compiles the policy")
    mujoco.mj_saveModel(arm.get_simulator()[0], str(directory / "arm.mjb"))
    rows = [[len(roadmap.nodes), len(roadmap.edges), SCENE_COUNT], *roadmap.nodes.values()]
    rows += [[tail[1:], head[1:]] for tail, head, _ in roadmap.edges.values()]
    for scene in map(arm.generate_scene, range(1_000_000, 1_000_000 + SCENE_COUNT)):
        ends = {offer["ends"][0]: scene.motions[offer["name"]][0] for offer in reversed(scene.offers)}
        rows += [scene.boxes.ravel(), ends["start"], ends["goal"]]  # one goal, as LazyPRM takes only one at first
    (directory / "scenes.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
    program = build_program("examples/ompl", "arm", f"-DMUJOCO={Path(mujoco.__file__).parent}")
    lines = subprocess.check_output([program, directory, directory / "policies"], text=True).splitlines()
    results = np.median(np.loadtxt(lines).reshape(SCENE_COUNT, -1, 2, 3), 1)
    is_solved_by_both, table = np.isfinite(results[..., 2]).all(1), []
    for name, (ms, checks, length) in zip(("LazyPRM", "metaplan"), results.transpose(1, 2, 0)):
        metrics = (
            ms[is_solved_by_both].mean(),
            ms.mean(),
            np.median(ms),
            np.percentile(ms, 99),
            checks[is_solved_by_both].mean(),
            length[is_solved_by_both].mean(),
        )
        table.append([name, *map(float, metrics), int(np.isfinite(length).sum())])
    print_table(
        f"{SCENE_COUNT} scenes; means are over those that both solved",
        [["", "ms", "in all scenes", "median", "99%", "checks", "length", "paths"], *table],
    )
    check_target("at most half the mean time", ratio := table[1][1] / table[0][1], ratio <= 0.5)
    check_target("paths at most 1% longer", ratio := table[1][6] / table[0][6], ratio <= 1.01)


if __name__ == "__main__":
    main(measure_overhead, optional=(measure_ompl_arm,))
