"""The labels and descriptions of the baselines, in the terms of each kind of master."""

from typing import NamedTuple

FALLBACK_ALONE, OMNISCIENT = "fallback alone", "OMNISCIENT"
WITHOUT_LOGS = ", without the logs"  # the suffix of a baseline that is fitted to the complete worlds alone
_NOUNS = {  # by master kind
    "path": {"part": "edge", "plan": "path", "lazy": "LazySP"},
    "packing": {"part": "candidate", "plan": "packing", "lazy": "lazy loop"},
    "choice": {"part": "option", "plan": "option", "lazy": "lazy loop"},
}
_DEFAULT_NOUNS = {"part": "sub-problem", "plan": "plan", "lazy": "lazy loop"}
_TEMPLATES = {  # by baseline name
    "PLAN ALL": ("solve everything", "Solves every {part}, then takes the best {plan}."),
    "COMMIT": ("first feasible {plan}", "Tries each {plan} in order of mean cost, until one is feasible."),
    "best fixed choice": (
        "best fixed choice",
        "Tries each {plan} in order of expected total, until one is feasible. "
        "With no queries or offers, it starts with the one that did best in training.",
    ),
    "best predicted choice": (
        "best predicted choice",
        "Tries each {plan} in order of the total that is predicted from the episode's inputs, until one is feasible.",
    ),
    "RANDOM-DIRECTED": ("random depth-first search", "Follows random feasible edges until it reaches the goal."),
    "LazyPRM": ("LazyPRM", "Checks the prerequisites of the shortest path, then its edges, until a path is feasible."),
    "LazySP": (
        "{lazy}",
        "Assumes the best of each unsolved {part}, solves the best {plan} in order, and replans after a worse outcome.",
    ),
    "LazySP, alternating": ("{lazy}, alternating", "The {lazy} rule, solving from both ends in turn."),
    "LazySP, fail-fast": ("{lazy}, fail-fast", "The {lazy} rule, solving the {part} that is likeliest to fail first."),
    "lazy with priors": (
        "lazy with priors",
        "Fail-fast, with ε × effort × (1 − 4 log p) added to each unsolved {part}; p is its predicted probability.",
    ),
    "lazy with predictions": (
        "lazy with predictions",
        "Fail-fast, with ε × effort / p added to each unsolved {part}; p is its predicted probability.",
    ),
    "posterior sampling": (
        "posterior sampling",
        "Solves the best {plan} of a training world that is drawn to fit the outcomes so far.",
    ),
    "best fixed time-out": ("best fixed time-out", "The {lazy} rule, with one tuned limit on each solve's effort."),
    "round-robin": ("round-robin", "Gives each {part} the same tuned effort in turn, until there is a plan."),
    FALLBACK_ALONE: (
        "metaplan, fallback alone",
        "An ablation, which the verdict ignores: metaplan's runtime with no tree and no tuning.",
    ),
    OMNISCIENT: ("perfect foresight", "Knows every outcome, and solves only its best {plan}. No planner can beat it."),
}


class BaselineLabel(NamedTuple):
    text: str
    description: str


def describe_baseline(name: str, master_kind: str) -> BaselineLabel:
    """Return the label of the built-in baseline `name`. Any other name is its own label."""
    key, nouns = name.removesuffix(WITHOUT_LOGS), _NOUNS.get(master_kind, _DEFAULT_NOUNS)
    if key not in _TEMPLATES:
        return BaselineLabel(name, "")
    text, description = (template.format(**nouns) for template in _TEMPLATES[key])
    if key == name:
        return BaselineLabel(text, description)
    return BaselineLabel(text + WITHOUT_LOGS, f"{description} It is fitted to the complete worlds alone.")


def is_ablation(name: str) -> bool:
    """Return whether the built-in baseline `name` is a form of metaplan."""
    return name.removesuffix(WITHOUT_LOGS) == FALLBACK_ALONE
