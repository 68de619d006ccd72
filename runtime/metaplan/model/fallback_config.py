"""The fallback's parameters, which the compiler tunes."""

from typing import NamedTuple

from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields

# Each field's stored key, minimum and maximum.
_SCHEMA = {
    "price": ("price", 0.0, MAX_MAGNITUDE),
    "risk_weight": ("risk_weight", 0.0, 1e6),
    "risk_exponent": ("risk_exponent", 0.01, 1.0),
    "infinite_estimate_probability": ("doubted_chance", 0.0, 1.0),
    "proof_threshold": ("proof_after", 0.0, MAX_MAGNITUDE),
    "plan_risk_weight": ("plan_risk_weight", 0.0, 1e6),
    "plan_risk_exponent": ("plan_risk_exponent", 0.01, 1.0),
    "smoothing": ("smoothing", 1e-3, 1e6),
    "replan_threshold": ("expected_above", 0.0, 1.0),
    "offer_effort_ratio": ("offer_effort_ratio", 0.0, MAX_MAGNITUDE),
    "departure_risk_weight": ("boldness", 0.0, MAX_MAGNITUDE),
    "hedge_weight": ("hedging", 0.0, 100.0),
    "discount_threshold": ("ample", 1e-3, MAX_MAGNITUDE),
    "urgency_decay": ("foresight", 0.0, 1.0),
}


class FallbackConfig(NamedTuple):
    """The parameters of the fallback. With the defaults, a heuristic cost is the Weitzman index."""

    price: float  # the plan cost of one unit of effort
    risk_weight: float = 1.0  # w in the surcharge price × effort × (1 + w × (p^−k − 1) / k), for probability p
    risk_exponent: float = 1.0  # k in that surcharge
    infinite_estimate_probability: float = 0.5  # that a sub-problem is feasible although its estimate is infinite
    proof_threshold: float = MAX_MAGNITUDE  # the count of infeasible outcomes after which risk is ignored
    plan_risk_weight: float = 0.0  # w for a whole path's joint probability; 0 disables that term
    plan_risk_exponent: float = 1.0  # k for that term
    smoothing: float = 1.0  # the pseudo-count, in training worlds, of an arc's marginal in the joint probability
    replan_threshold: float = 0.7  # a feasible outcome that was at least this probable causes no new search
    offer_effort_ratio: float = 1.0  # the effort that a deadline must allow for an offer, over its expected one
    departure_risk_weight: float = 0.0  # the expected detour that a vehicle accepts per unit of waiting saved
    hedge_weight: float = 0.0  # the same for an arc that is not in the plan, while the plan is uncertain
    discount_threshold: float = 4.0  # the count of solves that fit in the current arc, from which `price` is discounted
    urgency_decay: float = 1.0  # the factor on a vehicle's urgency from each arc of the plan to the next

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        return {_SCHEMA[name][0]: float(value) for name, value in self._asdict().items()}

    @staticmethod
    def unpack(fields: Fields) -> "FallbackConfig":
        """Invert `pack`. Raises `ArtifactError` if a key is missing from `fields` or is out of range."""
        return FallbackConfig(**{name: fields.get_number(*schema) for name, schema in _SCHEMA.items()})
