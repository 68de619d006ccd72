"""The per-episode inputs of a problem: its query, its offers and their features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isnan, nan
from typing import Any

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import MAX_FEATURES, HeaderIndex, ItemConstraints, split_header

from ..utils.arrays import Floats
from ..utils.errors import ProblemError

# The stored fields of `Offer`. Files of worlds and fingerprints depend on these keys and on their order.
OFFER_KEYS = ("name", "cost", "ends", "uses", "plans", "requires", "features", "probe", "outcome", "effort", "chance")
# These are stored only if they differ from their defaults.
OPTIONAL_OFFER_KEYS = {"lower_bound": -inf, "resumable": False, "offered_after": None, "curve": ()}
Curve = tuple[tuple[float, float], ...]  # (effort, cost) pairs, by increasing effort and decreasing cost


@dataclass(frozen=True)
class Offer:
    """The arguments of `Episode.offer`, with the `outcome` and `effort` of its solve, which are NaN if unknown."""

    name: str
    cost: float = 0.0
    ends: tuple[str, str] | None = None
    uses: tuple[str, ...] | None = None
    plans: tuple[tuple[str, ...], ...] | None = None
    requires: tuple[str, ...] = ()
    features: Mapping[str, float] = field(default_factory=dict)
    probe: bool = False
    outcome: float = nan
    effort: float = nan
    chance: float | None = None  # the host's predicted probability of feasibility
    lower_bound: float = -inf
    resumable: bool = False
    cut_off: bool = False  # whether a resumable solve was unfinished after `effort`; `outcome` is then its best so far
    amounts: tuple[int, ...] = ()  # of each of `uses`, or empty if all are 1
    offered_after: str | None = None  # the sub-problem or earlier offer whose outcome made the host offer this one
    curve: Curve = ()  # the intermediate results of a resumable solve

    def get_uses(self) -> tuple[str, ...] | dict[str, int] | None:
        """Return `uses` as `Episode.offer` takes it, with any `amounts`."""
        return dict(zip(self.uses or (), self.amounts)) if self.amounts else self.uses

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of `Episode.offer`."""
        placement = {"ends": self.ends, "uses": self.get_uses(), "plans": self.plans, "probe": self.probe}
        predictors = {"features": self.features or None, "chance": self.chance, "lower_bound": self.lower_bound}
        return placement | predictors | {"requires": self.requires, "resumable": self.resumable}

    def scale_effort(self, factor: float) -> "Offer":
        return replace(self, effort=self.effort * factor, curve=tuple((x * factor, cost) for x, cost in self.curve))

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, which `OfferRecord` parses."""
        values = {key: getattr(self, key) for key in OFFER_KEYS} | {"uses": self.get_uses()}
        values |= {
            key: value for key, default in OPTIONAL_OFFER_KEYS.items() if (value := getattr(self, key)) != default
        }
        return values | {"finished": not self.cut_off} if self.resumable else values


@dataclass(frozen=True)
class QueryInstance:
    """One episode's query, offers and item `constraints`. A `start` or `goals` of None defaults to the master's."""

    start: str | None = None
    goals: tuple[str, ...] | None = None
    offers: tuple[Offer, ...] = ()
    # True for a logged episode, whose node labels are already resolved.
    has_exact_nodes: bool = field(default=False, compare=False, kw_only=True)
    # In training, if any world has several queries: all of this world's, of which `start` and `goals` are a sample.
    world_queries: tuple["QueryInstance", ...] = ()
    location: str = field(default="", compare=False)  # of the query in its table, for error messages
    constraints: ItemConstraints | None = None

    @property
    def has_query(self) -> bool:
        return self.start is not None or self.goals is not None

    @property
    def constraint_keywords(self) -> dict[str, Any]:
        """The keyword arguments of `Policy.start` for `constraints`, which are also its stored keys."""
        return self.constraints._asdict() if self.constraints else {}

    def replace_offers(self, offers: Iterable[Offer]) -> "QueryInstance":
        return replace(self, offers=tuple(offers))

    def scale_efforts(self, factor: float) -> "QueryInstance":
        return self.replace_offers(offer.scale_effort(factor) for offer in self.offers)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, which `read_query_instance` parses."""
        offers = tuple(offer.to_dict() for offer in self.offers)
        return {"start": self.start, "goals": self.goals, "offers": offers, **self.constraint_keywords}


def select_improvements(points: Iterable[tuple[float, float]]) -> Curve:
    """Return the (effort, cost) `points` at which the cost is lower than at any smaller effort."""
    steps = list[tuple[float, float]]()
    for effort, cost in sorted(points):
        if cost < (steps[-1][1] if steps else inf):
            steps.append((effort, cost))
    return tuple(steps)


def serialize_for_fingerprint(value: object) -> str:
    """Return the text that a fingerprint hashes for a query instance, an offer, or a tuple of them."""
    if isinstance(value, QueryInstance):
        offers = serialize_for_fingerprint(value.offers)
        queries = serialize_for_fingerprint(value.world_queries) if value.world_queries else ""
        constraints = value.constraint_keywords or ""
        return f"Situation(start={value.start!r}, goals={value.goals!r}, offers={offers}){queries}{constraints}"
    if isinstance(value, Offer):
        return f"Offer({', '.join(f'{key}={item!r}' for key, item in value.to_dict().items())})"
    if isinstance(value, tuple):
        return f"({', '.join(map(serialize_for_fingerprint, value))}{',' * (len(value) == 1)})"
    return repr(value)


def build_feature_matrix(offers: Sequence[Offer], features: Sequence[str]) -> Floats:
    """Return a row for each offer: its cost, then its `features`, with NaN for missing values."""
    return np.array([[offer.cost, *(offer.features.get(name, nan) for name in features)] for offer in offers])


def impute_offer_efforts(instances: Sequence[QueryInstance], default_effort: float) -> tuple[QueryInstance, ...]:
    """Replace each unknown effort of an offer by the mean of the known ones, or by `default_effort` if none is."""
    efforts = np.array([offer.effort for instance in instances for offer in instance.offers])
    if not np.isnan(efforts).any():
        return tuple(instances)
    mean = default_effort if np.isnan(efforts).all() else float(np.nanmean(efforts))
    return tuple(
        item.replace_offers(replace(offer, effort=mean) if isnan(offer.effort) else offer for offer in item.offers)
        for item in instances
    )


def collect_feature_names(offers: Iterable[Offer]) -> list[str]:
    """Return the first `MAX_FEATURES` normalized feature names of `offers`, in order.

    A name is omitted if it is another's plural, or lacks another's unit, unless an offer has both.
    Raise `ProblemError` if an offer has two spellings of one name and unit.
    """
    occurrences = defaultdict[tuple[str, str], set[frozenset[str]]](set)
    for signature in dict.fromkeys(frozenset(offer.features) for offer in offers):
        headers = dict[tuple[str, str], str]()
        for header in sorted(signature):
            if (first := headers.setdefault(split_header(header), header)) != header:
                raise ProblemError(f"an offer has a feature twice, as {first!r:.60} and as {header!r:.60}")
            occurrences[split_header(header)].add(signature)
    names = dict[str, set[frozenset[str]]]()
    for (key, unit), signatures in sorted(occurrences.items(), key=lambda item: (not item[0][1], item[0])):
        name = f"{key}_({unit})" if unit else key
        match = HeaderIndex(names).find_name(name) if len(occurrences) <= MAX_FEATURES else None
        if match is not None and names[match].isdisjoint(signatures):
            names[match] |= signatures
        else:
            names[name] = signatures
    return sorted(names)[:MAX_FEATURES]


def require_trained_features(policy: Policy, offers: Iterable[Offer]) -> None:
    """Raise `ProblemError` if `offers` have a feature that `policy` lacks, and none has one that it was trained on."""
    model = policy.priors.offer_model
    matches = {name: model.feature_index.find_name(name) for offer in offers for name in offer.features}
    unknown = [name for name, match in matches.items() if match is None]
    if unknown and (missing := set(model.host_features).difference(matches.values())):
        raise ProblemError(
            f"the offers have the feature {unknown[0]!r:.60}, which {policy!r} was not trained on, "
            f"and lack {min(missing)!r:.60}"
        )
