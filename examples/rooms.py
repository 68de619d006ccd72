"""Learns effort budgets for a sampling planner that may not terminate, against fixed timeouts and round-robin."""

from pathlib import Path

import metaplan
from domains import rooms
from metaplan_compiler import collect, compile_policy, evaluate, load_problem

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "build" / "rooms"
EPSILONS = (1e-4, 1e-3, 1e-2)  # the cost of one validity check, in room widths
PEERS = ["best fixed time-out", "round-robin"]


def evaluate_policies():
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    (file := OUTPUT_DIRECTORY / "problem.toml").write_text(rooms.format_problem_file())
    for name, seed in (("train.npz", 0), ("test.npz", 1_000_000)):
        if not (OUTPUT_DIRECTORY / name).exists():
            collect(
                file, rooms.generate_doors, rooms.plan_leg, 300, OUTPUT_DIRECTORY / name, seed=seed, cutoff=rooms.CUTOFF
            )
    problem = load_problem(file)
    for epsilon in EPSILONS:
        yield evaluate(compile_policy(problem, epsilon), problem, OUTPUT_DIRECTORY / "test.npz", baselines=PEERS)


if __name__ == "__main__":
    for evaluation in evaluate_policies():
        print(evaluation, end="\n\n")
    doors, episode = rooms.generate_doors(2_000_000), evaluation.policy.start()
    plan = metaplan.run(episode, lambda name: rooms.plan_leg(doors, name))
    print(f"With the real planner, after {episode.effort:.0f} checks:", plan)
