from typing import Any, NamedTuple


class Outcome(NamedTuple):
    """What a solver may return instead of a bare cost: the arguments of `Episode.tell`."""

    cost: float
    fragment: Any = None
    effort: float | None = None
    valid_until: float | None = None


class Progress(NamedTuple):
    """What a solver that is a generator yields: the effort since it last did, and its best so far, if it has one."""

    effort: float | None = None
    cost: float | None = None
    fragment: Any = None


def to_outcome(result: Any) -> Outcome:
    """Convert a solver's `result`: a cost, a (cost, fragment) pair, or an `Outcome`."""
    return Outcome(*result) if isinstance(result, tuple) and 1 <= len(result) <= 4 else Outcome(result)


class Plan:
    """The sub-problems that an episode selected.

    Attributes:
        subproblems: Their names, in travel order for a path.
        cost: The sum of their costs, and of any penalties.
        fragments: The fragment that was reported for each, or None.
    """

    __slots__ = ("cost", "fragments", "subproblems")

    def __init__(self, subproblems: tuple[str, ...], cost: float, fragments: tuple[Any, ...]) -> None:
        self.subproblems, self.cost, self.fragments = subproblems, cost, fragments

    @property
    def value(self) -> float:
        """For problems that maximise: minus the cost."""
        return 0.0 - self.cost

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and (self.subproblems, self.cost) == (other.subproblems, other.cost)

    def __hash__(self) -> int:
        return hash((self.subproblems, self.cost))

    def __repr__(self) -> str:
        return f"Plan(subproblems={self.subproblems!r}, cost={self.cost!r})"
