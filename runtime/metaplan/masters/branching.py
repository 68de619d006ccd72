"""Estimates how many other paths share each arc of a path, from the degrees of its nodes."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import exp, log

from ..state.subproblem_table import SubproblemTable
from .graph import GraphMaster

DEGREE_EXPONENT = 0.5  # below 1, since many of the paths that the degrees imply are not competitive


@lru_cache(maxsize=8)
def count_degrees(master: GraphMaster) -> tuple[Counter[str], Counter[str]]:
    """Return the in-degree and the out-degree of each node of `master`, which must not be modified."""
    get_label = master.labels.__getitem__
    return Counter(map(get_label, master.heads)), Counter(map(get_label, master.tails))


class BranchingEstimator:
    """Follows the offers of `table` in the directed graph of `master`."""

    def __init__(self, master: GraphMaster, table: SubproblemTable) -> None:
        self._master, self._table, self._offer_count = master, table, 0
        self._in_degrees, self._out_degrees = (degrees.copy() for degrees in count_degrees(master))

    def compute_path_weights(self, arcs: Sequence[int]) -> dict[int, float]:
        """Return a weight of at most 1 for each arc of the path `arcs`, which grows with the paths through that arc.

        Their number is about the product of the in-degrees before the arc and of the out-degrees after it.
        """
        for offer in self._table.offers[self._offer_count :]:
            if offer.ends:
                self._out_degrees[offer.ends[0]] += 1
                self._in_degrees[offer.ends[1]] += 1
        self._offer_count = len(self._table.offers)
        nodes = [self._table.get_ends(arc, self._master.get_ends)[0] for arc in arcs[1:]]
        log_ratios = [log(self._in_degrees[node] / self._out_degrees[node]) for node in nodes]
        log_counts = list(accumulate(log_ratios, initial=0.0))
        max_log_count = max(log_counts)
        return {arc: exp(DEGREE_EXPONENT * (value - max_log_count)) for arc, value in zip(arcs, log_counts)}
