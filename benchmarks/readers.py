"""CPU time of reading worlds from CSV, relative to pandas, and of reading GraphML, relative to NetworkX."""

import time
import timeit
from functools import partial
from math import inf

import networkx as nx
import numpy as np
import pandas as pd
from common import BUILD, check_target, main, print_table

from metaplan_compiler import Problem, read_graph
from metaplan_compiler.domains.roadmap import Roadmap

TABLE_SIZES = (120, 200), (120, 2000), (1200, 200)  # (node_count, world_count): the usual size, then ten times each
NARROW_WORLD_COUNT = 100_000  # of two sub-problems, where the labels are a third of the cells
MAX_TIME_RATIO = 1.5
MAX_GROWTH = 1.25  # of the time per outcome, from the usual size to ten times as many worlds


def measure_cpu_seconds(readers, path, repeat=11):
    """Return the median CPU time of each of `readers` on `path`, over `repeat` interleaved runs."""
    timers = [timeit.Timer(partial(read, path), timer=time.process_time) for read in readers]
    return np.median([[timer.timeit(1) for timer in timers] for _ in range(repeat)], 0).tolist()


def create_world_frames(roadmap, world_count):
    """Return `world_count` worlds of `roadmap` as a data frame for each layout."""
    feasible = np.resize(roadmap.worlds(range(200))["feasible"], (world_count, len(roadmap.edges)))
    costs = pd.DataFrame(np.where(feasible, list(map(roadmap.length, roadmap.edges)), inf), columns=list(roadmap.edges))
    return {
        "wide, costs": costs.rename_axis("world"),
        "wide, booleans": (costs < inf).rename_axis("world"),
        "long, costs": costs.stack().rename_axis(["world", "name"]).to_frame("cost"),
    }


def measure_worlds():
    rows, path, seconds_per_outcome = [], BUILD / "readers.csv", {}
    for node_count, world_count in TABLE_SIZES:
        roadmap = Roadmap.generate(node_count)
        problem, edge_count = Problem(**roadmap.keys(), worlds=roadmap.worlds(range(2))), len(roadmap.edges)
        for layout, frame in create_world_frames(roadmap, world_count).items():
            frame.to_csv(path)
            seconds, pandas_seconds = measure_cpu_seconds((problem.read_worlds, pd.read_csv), path)
            rows.append(
                [layout, world_count, edge_count, 1e3 * seconds, 1e3 * pandas_seconds, seconds / pandas_seconds]
            )
            seconds_per_outcome.setdefault(layout, []).append(seconds / (world_count * edge_count))
    print_table(
        "Worlds from CSV", [["layout", "worlds", "edges", "metaplan, ms", "pandas, ms", "ratio"], *sorted(rows)]
    )
    ratio = max(row[-1] for row in rows)
    check_target(f"at most {MAX_TIME_RATIO} times pandas.read_csv", ratio, ratio <= MAX_TIME_RATIO)
    growth = max(times[1] / times[0] for times in seconds_per_outcome.values())
    check_target(
        f"at most {MAX_GROWTH} times the time per outcome at ten times the worlds", growth, growth <= MAX_GROWTH
    )


def measure_narrow_worlds():
    rows, path = [], BUILD / "readers.csv"
    problem = Problem(subproblems=["a", "b"], master="choice", worlds={"cost": [[2.0, 3.0]]})
    costs = pd.DataFrame(np.random.default_rng(0).random((NARROW_WORLD_COUNT, 2)).round(6), columns=["a", "b"])
    for labels, frame in (("numbers", costs), ("text", costs.rename(index="day {}".format))):
        frame.rename_axis("world").to_csv(path)
        seconds, pandas_seconds = measure_cpu_seconds((problem.read_worlds, pd.read_csv), path)
        rows.append([labels, 1e3 * seconds, 1e3 * pandas_seconds, seconds / pandas_seconds])
    print_table("100,000 labeled worlds of 2 sub-problems", [["labels", "metaplan, ms", "pandas, ms", "ratio"], *rows])


def measure_graphs():
    rows, path = [], BUILD / "readers.graphml"
    for node_count in (120, 1200):
        edges = Roadmap.generate(node_count).edges
        graph = nx.Graph((*ends, {"id": name, "weight": 1.5}) for name, ends in edges.items())
        nx.write_graphml(graph, path, edge_id_from_attribute="id")
        rows.append(
            [len(edges), *(1e3 * seconds for seconds in measure_cpu_seconds((read_graph, nx.read_graphml), path))]
        )
    print_table("GraphML", [["edges", "metaplan, ms", "NetworkX, ms"], *rows])


if __name__ == "__main__":
    main(measure_worlds, measure_narrow_worlds, measure_graphs)
