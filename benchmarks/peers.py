"""Reference implementations that the speed benchmarks time in the same run as metaplan."""

from math import inf

import networkx as nx
import numpy as np
import onnxruntime
from scipy.optimize import milp


def create_onnx_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_onnx_episode(session, costs):
    """Make the tree's decisions for the outcomes `costs`, without computing a plan."""
    state = np.full((1, len(costs)), np.nan)
    while (index := session.run(["action"], {"state": state})[0][0]) >= 0:
        state[0, index] = costs[index]


def _build_usage_matrix(uses):
    items = {item: index for index, item in enumerate({item for tour_items in uses for item in tour_items})}
    matrix = np.zeros((len(items), len(uses)))
    for tour, tour_items in enumerate(uses):
        matrix[[items[item] for item in tour_items], tour] = 1
    return matrix


def solve_packing_with_milp(uses, costs):
    return milp(costs, constraints=(_build_usage_matrix(uses), 0, 1), integrality=1, bounds=(0, 1)).fun


def run_lazy_packing(routes, outcomes):
    """Check all the routes of the best packing, and solve the packing again if any is infeasible."""
    matrix, costs = _build_usage_matrix([route["uses"] for route in routes]), [route["cost"] for route in routes]
    upper_bounds = np.ones(len(routes))
    while True:
        chosen = np.flatnonzero(
            milp(costs, constraints=(matrix, 0, 1), integrality=1, bounds=(0, upper_bounds)).x > 0.5
        )
        if not (failed := [index for index in chosen if outcomes[routes[index]["name"]] == inf]):
            return chosen
        upper_bounds[failed] = 0


def run_lazysp(graph, start, goal, costs):
    """Return the path length by LazySP with the alternating selector. `graph` is restored on return."""
    checked, removed = set(), []
    try:
        while True:
            length, nodes = nx.bidirectional_dijkstra(graph, start, goal)
            edges = [(u, v, graph[u][v]) for u, v in nx.utils.pairwise(nodes) if graph[u][v]["index"] not in checked]
            while edges:
                edge = edges.pop(-(len(checked) % 2))
                checked.add(edge[2]["index"])
                if costs[edge[2]["index"]] == inf:
                    graph.remove_edge(*edge[:2])
                    removed.append(edge)
                    break
            else:
                return length
    finally:
        graph.add_edges_from(removed)


def build_grid():
    """Return a 2 × 5 grid with 13 arcs, directed right and down, that each cost 0 or 2, and its paths."""
    graph = nx.DiGraph((u, v) for u, v in nx.grid_2d_graph(2, 5).edges)
    nx.set_edge_attributes(graph, [0, 2], "outcomes")
    nx.set_edge_attributes(graph, [0.5, 0.5], "probabilities")
    edges = list(graph.edges)
    return graph, [list(map(edges.index, path)) for path in nx.all_simple_edge_paths(graph, (0, 0), (1, 4))]


def solve_with_numpy(paths, arc_count, epsilon):
    """Return the optimal expected total, by backward induction vectorized over states with equal unsolved counts."""
    states = np.arange(3**arc_count)
    digits = [(states // 3**arc % 3).astype(np.int8) for arc in range(arc_count)]
    costs = [np.array([0, 2, inf])[digit] for digit in digits]
    values = np.min([sum(costs[arc] for arc in path) for path in paths], 0)
    unsolved = np.sum([digit == 2 for digit in digits], 0)
    for count in range(1, arc_count + 1):
        layer = np.flatnonzero(unsolved == count)
        for arc in range(arc_count):
            rows = layer[digits[arc][layer] == 2]
            values[rows] = np.minimum(values[rows], epsilon + (values[rows - 3**arc] + values[rows - 2 * 3**arc]) / 2)
    return values[-1]


def solve_with_storm(paths, arc_count, epsilon, file):
    """Write the MDP to `file` in the PRISM language, and return the optimal expected total that Storm computes."""
    import stormpy

    lines = [
        "mdp",
        "module planner",
        "done: bool init false;",
        *(f"x{arc}: [0..2] init 2;" for arc in range(arc_count)),
    ]
    lines += [f"[solve] !done & x{arc}=2 -> 0.5:(x{arc}'=0) + 0.5:(x{arc}'=1);" for arc in range(arc_count)]
    lengths = ", ".join("+".join(f"(x{arc}=2 ? 1000 : 2*x{arc})" for arc in path) for path in paths)
    reset = " & ".join(f"(x{arc}'=0)" for arc in range(arc_count))
    lines += [f"[stop] !done & min({lengths}) < 1000 -> (done'=true) & {reset};", "[] done -> true;", "endmodule"]
    lines += ["rewards", f"[solve] true: {epsilon};", f"[stop] true: min({lengths});", "endrewards"]
    file.write_text("\n".join(lines))
    program = stormpy.parse_prism_program(str(file))
    properties = stormpy.parse_properties("Rmin=? [F done]", program)
    model = stormpy.build_model(program, properties)
    return stormpy.model_checking(model, properties[0]).get_value(model.initial_states[0])
