"""The collision checks of one query.

A search is a generator. It yields a list of configurations, which the host checks in order until one is invalid.
An empty list only lets the caller test its deadline.
"""

from collections.abc import Generator, Sequence
from math import dist
from typing import TypeVar

from ..kernels.motion.geometry import list_steps
from .robot import Configuration

T = TypeVar("T")
Path = list[Configuration]
Search = Generator[list[Configuration], None, T]


def compute_length(path: Sequence[Configuration]) -> float:
    """Return the joint-space length of `path`."""
    return sum(map(dist, path, path[1:]), 0.0)


class Checks:
    """`results` has each configuration's validity, in the order of the host's reports."""

    def __init__(self, resolution: float) -> None:
        self.resolution = resolution
        self.results: dict[Configuration, bool] = {}
        self.incumbent: Path | None = None  # the shortest path whose steps are all valid
        self.are_steps_adjacent = True  # if not, the line between two steps may leave the path

    def find_collision(self, configurations: list[Configuration]) -> Search[Configuration | None]:
        """Return an invalid one of `configurations`, or None once the host has reported all of them valid."""
        while True:
            results = list(map(self.results.get, configurations))
            if False in results:
                return configurations[results.index(False)]
            if None not in results:
                return None
            configurations = [item for item, result in zip(configurations, results) if result is None]
            yield configurations

    def list_steps(self, path: Path) -> Path:
        """Return every configuration that must be valid for `path` to be, in order."""
        return list_steps(path, self.resolution)

    def find_invalid_motion(self, path: Path) -> Search[Configuration | None]:
        """Return a configuration on a segment of `path` that is invalid although its steps are valid, or None."""
        yield from ()
        return None

    def is_edge_allowed(self, tail: Configuration, head: Configuration) -> bool:
        """Return whether a search may use the motion from `tail` to `head`, whose coarse steps are valid."""
        return True
