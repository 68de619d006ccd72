"""The motion planner's time through each interface, for arms of 2 to 14 joints and checks of 1 µs to 1 ms.

Its own time is measured with recorded results in place of the checker. Each check is then charged at a stated price.
"""

from functools import cache, partial
from itertools import islice
from time import perf_counter, thread_time

import numpy as np
from chain_scenes import generate_problems, write_urdf
from common import BUILD, print_table
from cpp_timing import time_cpp_plans
from ompl_peer import OMPL_PEERS, RANGES, run_ompl

from metaplan_compiler.motion import compile_planner

JOINT_COUNTS, CHECK_MICROSECONDS = (2, 4, 7, 10, 14), (1, 10, 100, 1000)
TRAINING_COUNT, TUNING_COUNT, TEST_COUNT, REPEAT_COUNT, BATCH_SIZE = 100, 20, 60, 3, 16


@cache
def compile_planners(joint_count):
    """Return the trained planner and the untrained one. The first resumes from build/, if it is there."""
    urdf = write_urdf(BUILD / f"chain-{joint_count}.urdf", joint_count)
    problems = islice(generate_problems(joint_count, 0), TRAINING_COUNT)
    rows = [{"is_valid": problem.is_valid, "start": problem.start, "goal": problem.goal} for problem in problems]
    output = BUILD / "chain" / str(joint_count)
    return compile_planner(urdf, rows, output=output, workers=1, quiet=True), compile_planner(urdf, [], quiet=True)


def run_plan(planner, is_valid, problem):
    return planner.plan(is_valid, problem.start, problem.goal)


def run_ask(planner, is_valid, problem):
    query = planner.start(problem.start, problem.goal)
    while (configuration := query.ask()) is not None:
        query.tell(configuration, is_valid(configuration))
    return query.result


def run_ask_many(planner, is_valid, problem):
    query = planner.start(problem.start, problem.goal)
    while batch := query.ask_many(BATCH_SIZE):
        for configuration in batch:
            query.tell(configuration, is_valid(configuration))
    return query.result


def time_query(run_query, planner, problem):
    """Return the planner's own milliseconds, its checks and its path's length, which is infinite if it has none."""
    recorded, seconds = {}, []
    result = run_query(planner, lambda q: recorded.setdefault(q, problem.is_valid(q)), problem)
    for _ in range(REPEAT_COUNT):
        start_time = thread_time()
        run_query(planner, recorded.get, problem)
        seconds.append(thread_time() - start_time)
    return 1e3 * min(seconds), result.check_count, result.length


def time_ompl(planner, step_range, problem):
    """Return the result of `time_query` for RRTConnect with its cheapest simplification."""
    elapsed = []

    def is_valid(configuration):
        start_time = perf_counter()
        result = problem.is_valid(configuration)
        elapsed.append(perf_counter() - start_time)
        return result

    run = run_ompl(planner, step_range, {"is_valid": is_valid, "start": problem.start, "goal": problem.goal})[
        OMPL_PEERS[0]
    ]
    return 1e3 * (run.seconds - np.median(elapsed) * run.check_count), run.check_count, run.length


def tune_range(planner):
    """Return the range with which RRTConnect makes the fewest checks on training problems."""
    problems = list(islice(generate_problems(len(planner.joint_names), 0), TUNING_COUNT))
    return min(RANGES, key=lambda value: sum(time_ompl(planner, value, problem)[1] for problem in problems))


def measure_motion():
    rows = []
    for joint_count in JOINT_COUNTS:
        trained, untrained = compile_planners(joint_count)
        runs = {
            "plan": (run_plan, trained),
            "ask and tell": (run_ask, trained),
            f"ask_many({BATCH_SIZE})": (run_ask_many, trained),
            "untrained": (run_plan, untrained),
        }
        timers = {name: partial(time_query, *run) for name, run in runs.items()}
        timers[OMPL_PEERS[0]] = partial(time_ompl, trained, tune_range(trained))
        problems = list(islice(generate_problems(joint_count, 1), TEST_COUNT))
        results = np.array([[timer(problem) for timer in timers.values()] for problem in problems])
        tables = dict(zip(timers, results.transpose(1, 2, 0))) | {"C++": time_cpp_plans(trained, problems).T}
        for name, (milliseconds, checks, lengths) in tables.items():
            totals = [float(np.mean(milliseconds + 1e-3 * price * checks)) for price in CHECK_MICROSECONDS]
            tail, is_solved = float(np.percentile(milliseconds, 95)), lengths < np.inf
            outcome = checks.mean(), lengths[is_solved].mean(), int((~is_solved).sum())
            rows.append([joint_count, name, milliseconds.mean(), tail, *outcome, *totals])
    header = ["joints", "", "own ms", "95th percentile", "checks", "length", "unsolved"]
    print_table("Motion planning, in ms", [[*header, *(f"at {price} µs" for price in CHECK_MICROSECONDS)], *rows])
