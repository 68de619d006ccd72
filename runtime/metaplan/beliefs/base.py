from typing import Any

from ..kernels.inference.context import ContextUpdater
from ..kernels.inference.posterior import PosteriorUpdater
from ..kernels.inference.risk import PriorArrays
from ..state.episode_state import EpisodeState


class BeliefState:
    """One episode's priors and posterior `updater`. Outcomes of `fixed_indices` neither give nor receive updates."""

    def __init__(self, prior_arrays: PriorArrays, probabilities: Any) -> None:
        self.prior_arrays = prior_arrays
        self.evidence = self.updater = PosteriorUpdater()
        self._probabilities = probabilities
        self.fixed_indices: set[int] = set()

    def get_context_updater(self) -> ContextUpdater:
        """Return `updater`, after wrapping `evidence` in a `ContextUpdater` on the first call."""
        if not isinstance(self.updater, ContextUpdater):
            self.updater = ContextUpdater(self.evidence, self._probabilities)
        return self.updater


class Belief:
    """An immutable predictor that belongs to a policy."""

    def apply_to(self, belief_state: BeliefState, state: EpisodeState) -> None:
        """Update `belief_state` from the inputs that `state` had at the start of the episode."""
        raise NotImplementedError
