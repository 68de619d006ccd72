"""Numbering the exploring episodes that share a seed, so that each makes its own random draws."""

from threading import Lock
from weakref import WeakKeyDictionary

MAX_SEEDS = 1024  # counted for one policy; so many distinct seeds vary the draws by themselves

_counts: WeakKeyDictionary[object, dict[int, int]] = WeakKeyDictionary()
_lock = Lock()


def take_seed_index(policy: object, seed: int) -> int:
    """Return how many episodes of `policy` have used `seed`, and count one more.

    The counts belong to the object, so a policy that is loaded again repeats its sequence of draws.
    """
    with _lock:
        counts = _counts.setdefault(policy, {})
        index = counts.pop(seed, 0)
        counts[seed] = index + 1
        if len(counts) > MAX_SEEDS:
            del counts[next(iter(counts))]  # the least recently used
        return index
