"""Calibration of the feasibility probabilities that the host predicts."""

from math import log
from typing import NamedTuple

from ..serialization.fields import Fields

MIN_PROBABILITY = 1e-3  # probabilities are clamped to this distance from 0 and 1
MAX_WEIGHT = 100.0
_STORED_KEYS = ("host", "prior", "constant")  # in the order of the fields of `Calibration`


def compute_log_odds(probability: float) -> float:
    """Return the logit of `probability`, clamped to `MIN_PROBABILITY` from 0 and 1."""
    probability = min(max(probability, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    return log(probability / (1 - probability))


class Calibration(NamedTuple):
    """The log-odds offset is host × logit(host probability) + prior × logit(prior probability) + constant."""

    host: float
    prior: float
    constant: float

    def compute_offset(self, probability: float, prior: float) -> float:
        """Return the log-odds offset of a sub-problem with the host's `probability` and the `prior` probability."""
        return self.host * compute_log_odds(probability) + self.prior * compute_log_odds(prior) + self.constant

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        return dict(zip(_STORED_KEYS, self, strict=True))

    @staticmethod
    def unpack(fields: Fields) -> "Calibration":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid."""
        return Calibration(*(fields.get_number(key, -MAX_WEIGHT, MAX_WEIGHT) for key in _STORED_KEYS))


IDENTITY_CALIBRATION, ZERO_CALIBRATION = Calibration(1.0, -1.0, 0.0), Calibration(0.0, 0.0, 0.0)
