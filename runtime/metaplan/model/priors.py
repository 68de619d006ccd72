"""The fallback's prior over each sub-problem's outcome and effort."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from math import inf
from typing import Any, TypeVar

from ..beliefs.base import Belief, BeliefState
from ..beliefs.context_model import ContextModel
from ..beliefs.expiry import ExpiryModel
from ..beliefs.host_probabilities import IDENTITY_CALIBRATION, ZERO_CALIBRATION, Calibration
from ..beliefs.offers import OfferModel
from ..beliefs.outcome_model import OutcomeModel
from ..beliefs.runtime_distribution import RuntimeDistribution
from ..beliefs.world_samples import WorldSamples
from ..kernels.arrays import to_doubles
from ..kernels.inference.posterior import PosteriorUpdater
from ..kernels.inference.risk import PriorArrays, RiskParameters
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState
from .fallback_config import FallbackConfig
from .structure import Structure

T = TypeVar("T")
_COLUMNS = {
    "typical": (-MAX_MAGNITUDE, MAX_MAGNITUDE),
    "low": (-MAX_MAGNITUDE, MAX_MAGNITUDE),
    "high": (-MAX_MAGNITUDE, inf),
    "split": (-MAX_MAGNITUDE, inf),
    "chance": (0.0, 1.0),
    "share": (0.0, 1.0),
    "effort": (0.0, MAX_MAGNITUDE),
    "long_effort": (0.0, MAX_MAGNITUDE),
}


class Priors:
    """A column for each statistic of the sub-problems, by stored key, and the fitted beliefs. See docs/formats.md.

    The offsets are from the host's estimate or else from `mean_cost`. `pass_or_fail` says that some sub-problems can
    be infeasible, and that each has one cost when feasible.
    """

    def __init__(
        self,
        columns: Mapping[str, Sequence[float]],
        config: FallbackConfig,
        world_samples: WorldSamples | None = None,
        pass_or_fail: bool = False,
        offer_model: OfferModel | None = None,
        context_model: ContextModel | None = None,
        calibration: Calibration = IDENTITY_CALIBRATION,
        runtime_distribution: RuntimeDistribution | None = None,
        expiry_model: ExpiryModel | None = None,
        outcome_model: OutcomeModel | None = None,
    ) -> None:
        self.columns = {key: tuple(columns[key]) for key in _COLUMNS}
        values = list(self.columns.values())
        self.mean_cost, self.good_offset, self.bad_offset, self.split_offset, self.probability = values[:5]
        self.plan_fraction, self.mean_effort, self.p95_effort = values[5:]
        self.config, self.is_pass_or_fail, self.calibration = config, pass_or_fail, calibration
        self.world_samples, self.fitted_offer_model, self.context_model = world_samples, offer_model, context_model
        self.runtime_distribution, self.expiry_model = runtime_distribution, expiry_model
        self.outcome_model = outcome_model
        row_count = len(self.mean_cost)
        self.overall_mean_effort = sum(self.mean_effort) / max(row_count, 1) or 1.0
        mean_probability = sum(self.probability) / row_count if row_count else 1.0
        self.offer_model = offer_model or OfferModel.create_constant(mean_probability, self.overall_mean_effort)
        self._beliefs: list[Belief] = list(filter(None, [world_samples, context_model]))
        self._probabilities = to_doubles(self.probability)
        self._prior_arrays = PriorArrays(to_doubles(list(chain.from_iterable(zip(*values[:5], self.mean_effort)))))
        self._initial_bounds: dict[tuple[object, ...], tuple[Any, dict[Any, Any] | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        first = self.columns, self.config, self.world_samples, self.is_pass_or_fail, self.fitted_offer_model
        last = self.runtime_distribution, self.expiry_model, self.outcome_model
        return Priors, (*first, self.context_model, self.calibration, *last)

    def create_belief_state(self, state: EpisodeState) -> BeliefState:
        """Return the beliefs of an episode, given the context, estimates and probabilities in `state`."""
        beliefs = BeliefState(self._prior_arrays, self._probabilities)
        if estimates := state.estimates:
            infinite_probability = self.config.infinite_estimate_probability
            beliefs.prior_arrays = self._prior_arrays.with_estimates(estimates, infinite_probability)
            beliefs.fixed_indices = {index for index, estimate in estimates.items() if estimate == inf}
        for belief in self._beliefs:
            belief.apply_to(beliefs, state)
        if state.host_probabilities and self.calibration != ZERO_CALIBRATION:
            # Where the bad outcome is not infeasibility, the prior is the probability of a low cost.
            beliefs.get_context_updater().host_log_odds = {
                index: self.calibration.compute_offset(probability, self.probability[index])
                for index, probability in state.host_probabilities.items()
                if self.bad_offset[index] == inf and index not in beliefs.fixed_indices
            }
        return beliefs

    def get_initial_bounds(
        self, beliefs: BeliefState, parameters: RiskParameters, updater: PosteriorUpdater, probes: Iterable[int]
    ) -> tuple[Any, dict[Any, Any] | None]:
        """Return lower bounds on the heuristic costs, and a cache shared with other episodes, or None if modified."""
        cache = self._initial_bounds if (is_shared := beliefs.prior_arrays is self._prior_arrays) else {}
        key = parameters.effort_price, parameters.risk_weight, parameters.risk_exponent, updater.get_cache_key()
        if key not in cache:
            bounds = parameters.compute_lower_bounds(beliefs.prior_arrays, updater)
            for index in probes:
                bounds[index] = inf
            cache[key] = bounds, {} if is_shared else None
        return cache[key]

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        columns = {key: pack_array("d", column) for key, column in self.columns.items()}
        beliefs = {
            "memory": self.world_samples,
            "offers": self.fitted_offer_model,
            "scene": self.context_model,
            "runs": self.runtime_distribution,
            "lifetimes": self.expiry_model,
            "outcomes": self.outcome_model,
            "chances": self.calibration,
        }
        packed_beliefs = {key: belief and belief.pack() for key, belief in beliefs.items()}
        return {**columns, **self.config.pack(), "pass_or_fail": self.is_pass_or_fail, **packed_beliefs}

    @staticmethod
    def unpack(fields: Fields, structure: Structure) -> "Priors":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `structure`."""

        def unpack_optional(key: str, unpack: Callable[..., T], *arguments: object) -> T | None:
            return unpack(fields.get_section(key), *arguments) if fields.has_value(key) else None

        columns = {key: fields.get_array(key, "d", structure.size, *limits) for key, limits in _COLUMNS.items()}
        context_size, resumable_count = len(structure.context), len(structure.resumable)
        outcome_model = unpack_optional("outcomes", OutcomeModel.unpack)
        needs_runs = resumable_count > 0 and not (outcome_model and outcome_model.covers_named_rows)
        fields.require_valid(fields.has_value("runs") == needs_runs, "runs", "does not match resumable")
        return Priors(
            columns,
            FallbackConfig.unpack(fields),
            unpack_optional("memory", WorldSamples.unpack, structure.size, context_size),
            fields.get_value("pass_or_fail", bool),
            unpack_optional("offers", OfferModel.unpack),
            unpack_optional("scene", ContextModel.unpack, structure.size, context_size),
            Calibration.unpack(fields.get_section("chances")),
            unpack_optional("runs", RuntimeDistribution.unpack, resumable_count, context_size),
            unpack_optional("lifetimes", ExpiryModel.unpack, columns["effort"]),
            outcome_model,
        )
