"""Recording in a policy how it was trained and validated. Keys, key order and notes are part of an artifact's bytes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from metaplan import Policy

from ..estimators.training_set import TrainingSet
from ..evaluation.certificate import ValidationRun


class PolicyMetrics(NamedTuple):
    runs: list[ValidationRun]
    summary: dict[str, Any]  # a certificate if it has "gap"; otherwise only the means by which `load` ranks policies
    notes: list[str]


def attach_provenance(
    policy: Policy, dataset: TrainingSet, method: str, metrics: PolicyMetrics, notes: Sequence[str] = ()
) -> Policy:
    """Return `policy` with its expected cost and effort, and a new provenance."""
    problem, (runs, summary, metric_notes) = dataset.problem, metrics
    provenance = {
        "method": method,
        "epsilon": dataset.epsilon,
        "seed": dataset.seed,
        "problem": problem.fingerprint,
        **problem.provenance,
        "training_worlds": 0 if problem.worlds is None else len(dataset.worlds),
        **({"certificate": summary} if "gap" in summary else {}),
        "notes": list(dict.fromkeys([*notes, *metric_notes, *policy.provenance["notes"]])),
        "signals": {name: [value for run in runs for value in run.signals[name]] for name in runs[0].signals},
        "tree_share": runs[0].tree_fraction,
    }
    plan_cost, effort = summary["plan_cost"], summary["effort"]
    return policy.replace(expected_plan_cost=plan_cost, expected_effort=effort, provenance=provenance)


def update_provenance(policy: Policy, *removed_keys: str, **entries: Any) -> Policy:
    """Return `policy` with `removed_keys` deleted from its provenance, and `entries` set."""
    retained = {key: value for key, value in policy.provenance.items() if key not in removed_keys}
    return policy.replace(provenance=retained | entries)


def append_note(policy: Policy, note: str) -> Policy:
    """Return `policy` with `note` after the notes of its provenance."""
    return update_provenance(policy, notes=[*policy.provenance["notes"], note])
