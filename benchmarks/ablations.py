"""Ablations of a policy: its tree alone, and its fallback alone."""

from metaplan.model.priors import FallbackConfig, Priors
from metaplan.model.tree import NO_TREE

COLUMNS = ("tree alone", "fallback alone")


def make_ablations(policy):
    """Return `policy` with LazySP as its fallback, and `policy` with no tree."""
    priors = policy.priors
    lazysp_priors = Priors(
        priors.columns, FallbackConfig(price=0.0, risk_weight=0.0), pass_or_fail=priors.is_pass_or_fail
    )
    return policy.replace(priors=lazysp_priors), policy.replace(tree=NO_TREE)
