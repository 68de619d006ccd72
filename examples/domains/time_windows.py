"""One vehicle's route through a set of stops with time windows.

Stops are numbered from 0. In `distance` and `minutes`, two more rows follow them: the vehicle, then the depot.
An infeasible route has infinite length. Rows of `windows` are (open, close, service).
"""

import numpy as np

from metaplan_compiler.utils.arrays import Floats, Ints, compile_kernel


@compile_kernel
def find_shortest_route(stops: Ints, distance: Floats, minutes: Floats, windows: Floats) -> tuple[float, float, int]:
    """Return the length, latest feasible departure and labels expanded, by Dumas et al.'s dynamic program."""
    vehicle, depot = len(distance) - 2, len(distance) - 1
    # A label: visited mask, last stop, ready time, distance, ready time without waiting, latest departure.
    layer = [(0, vehicle, 0.0, 0.0, 0.0, np.inf)]
    expanded_count = 0
    for _ in stops:
        next_layer = layer[:0]
        for visited, last, time, length, no_wait_time, latest in layer:
            expanded_count += 1
            for bit, stop in enumerate(stops):
                if visited >> bit & 1 or time + minutes[last, stop] > windows[stop, 1]:
                    continue
                reached = visited | 1 << bit
                ready = max(time + minutes[last, stop], windows[stop, 0]) + windows[stop, 2]
                total = length + distance[last, stop]
                is_kept = True
                for other_bit, other in enumerate(stops):  # every unvisited stop must remain reachable
                    is_kept &= bool(reached >> other_bit & 1) or ready + minutes[stop, other] <= windows[other, 1]
                for label in next_layer:
                    is_kept &= not (
                        label[0] == reached and label[1] == stop and label[2] <= ready and label[3] <= total
                    )
                if is_kept:
                    arrival = no_wait_time + minutes[last, stop]
                    next_layer.append(
                        (
                            reached,
                            stop,
                            ready,
                            total,
                            arrival + windows[stop, 2],
                            min(latest, windows[stop, 1] - arrival),
                        )
                    )
        layer = next_layer
    min_length, departure = np.inf, np.inf
    for _, last, _, length, _, latest in layer:
        if length + distance[last, depot] < min_length:
            min_length, departure = length + distance[last, depot], latest
    return min_length, departure, expanded_count


@compile_kernel
def compute_due_time_route_length(stops: Ints, distance: Floats, minutes: Floats, windows: Floats) -> float:
    """Return the route length with `stops` ordered by closing time, or with the first two swapped if shorter."""
    order = stops[np.argsort(windows[stops, 1], kind="mergesort")]
    min_length = np.inf
    for _ in range(min(len(order), 2)):
        last, time, length = len(distance) - 2, 0.0, 0.0
        for stop in order:
            time += minutes[last, stop]
            length += distance[last, stop] if time <= windows[stop, 1] else np.inf
            last, time = stop, max(time, windows[stop, 0]) + windows[stop, 2]
        min_length = min(min_length, length + distance[last, len(distance) - 1])
        order[:2] = order[:2][::-1].copy()
    return min_length
