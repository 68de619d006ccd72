from collections.abc import Callable, Iterable, Sequence
from math import inf

from ..errors import UsageError
from ..kernels.step_counter import StepCounter
from ..state.events import Offered
from .base import Master

MasterFunction = Callable[[dict[str, float]], Iterable[str] | None]


class HostMaster(Master):
    """Calls the host's `function`, which maps {name: cost} to the names in the cheapest plan, or to None."""

    kind = "host"
    is_interruptible = False

    def __init__(self, function: MasterFunction | None, names: Sequence[str]) -> None:
        self.function, self._names = function, list(names)

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        assert self.function is not None  # see `require_ready`
        usable = {self._names[index]: index for index in sorted(costs)}
        answer = self.function({name: costs[index] for name, index in usable.items()})
        if answer is None:
            return None
        try:
            return [usable.pop(name) for name in answer]
        except (KeyError, TypeError):
            expected = "it must return None, or distinct names out of those given"
            raise UsageError(f"the host's master returned {answer!r}; {expected}") from None

    def with_offers(self, offers: Sequence[Offered]) -> Master:
        master = HostMaster(self.function, self._names)
        master.append_offers(offers)
        return master

    def append_offers(self, offers: Sequence[Offered]) -> None:
        self._names += [offer.name for offer in offers]

    def get_cost_floor(self, mean_costs: Sequence[float]) -> float:
        """The function may be a search that cannot take negative costs."""
        return 0.0 if min(mean_costs, default=0.0) >= 0 else -inf

    def require_ready(self, problem_name: str) -> None:
        if self.function is None:
            raise UsageError(f"{problem_name!r} has a host master: pass master= to load")
