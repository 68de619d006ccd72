"""Format versions, and the migration of an older artifact's body to the present one."""

from math import inf

from ..errors import ArtifactError
from .fields import Fields, pack_array

FORMAT_VERSION = 3  # of artifacts and of logs
V2_PLACEHOLDER = "(none)"  # the only sub-problem of a problem that had none but offers

_FALLBACK_KEYS_ADDED_IN_2 = {
    "plan_risk_weight": 0.0,
    "plan_risk_exponent": 1.0,
    "smoothing": 1.0,
    "expected_above": 0.7,
    "scene_variance": 0.0,
    "item_variance": 0.0,
    "boldness": 0.0,
    "hedging": 0.0,
    "ample": 4.0,
    "foresight": 1.0,
    "chances": {"host": 1.0, "prior": -1.0, "constant": 0.0},
}
_RENAMED_IN_2 = {
    "caution": "risk_weight",
    "curve": "risk_exponent",
    "doubt": "doubted_chance",
    "patience": "proof_after",
}


def require_known_version(version: int) -> None:
    """Raise `ArtifactError` if this release cannot read format `version`."""
    if not 1 <= version <= FORMAT_VERSION:
        raise ArtifactError(f"its format version is {version}, but this release reads 1 to {FORMAT_VERSION}; upgrade")


def migrate_artifact(body: Fields, version: int) -> Fields:
    """Rewrite `body`, of format `version`, in place, and return it. Raises `ArtifactError` if it is invalid."""
    body.require_valid(body.values.get("version", min(version, 2)) == version, "version", "differs from the header's")
    if body.values.get("kind") == "policy":
        for migrate in (_migrate_from_v1, _migrate_from_v2)[version - 1 :]:
            migrate(body)
    return body


def _migrate_from_v1(body: Fields) -> None:
    objective, fallback = body.get_section("objective"), body.get_section("fallback")
    body.get_section("problem").values.update(requires=[], labels=[], resumable=b"")
    objective.values.update(clocked=False, moving=False)
    # Version 1 wrote 1 where the problem stated nothing. With a deadline or expiry, training took that to be true.
    if objective.values.get("seconds_per_effort") == 1 and not body.get_value("timed", bool):
        objective.values["seconds_per_effort"] = None
    for old, new in _RENAMED_IN_2.items():
        fallback.values[new] = fallback.values.pop(old, None)
    if fallback.has_value("memory"):
        samples, size = fallback.get_section("memory"), len(body.get_section("problem").get_value("subproblems", list))
        columns = [feature - size for feature in samples.get_array("cut_slots", "i", low=0)]
        samples.values["cut_columns"] = pack_array("i", columns)
    fallback.values.update(_FALLBACK_KEYS_ADDED_IN_2)
    fallback.values["pass_or_fail"] = (
        fallback.has_value("memory")
        and not any(fallback.get_array("low", "d"))
        and set(fallback.get_array("high", "d")) == {inf}
        and min(fallback.get_array("chance", "d"), default=1) < 1
    )


def _migrate_from_v2(body: Fields) -> None:
    body.values["exact_nodes"] = True
    model = body.get_section("fallback")
    for key in ("offers", "unstated"):
        if not model.has_value(key):
            break
        (model := model.get_section(key)).values["requires_uses"] = False
    body.get_section("fallback").values["offer_effort_ratio"] = 1.0
    _convert_variances(body.get_section("fallback"))
    _remove_placeholder(body)


def _convert_variances(fallback: Fields) -> None:
    """Express the random effects on offers' feasibility as a model of outcomes that has nothing else."""
    episode, item = (fallback.get_number(key, 0, 100) for key in ("scene_variance", "item_variance"))
    arrays = {key: [1.0] for key in ("effort_means", "effort_limits")} | {"costs": [0.0], "failure_effort": [0.0, 1.0]}
    arrays |= {key: [] for key in ("inputs", "effort_cuts", "cost_cuts", "group_limits")}
    arrays["variances"] = [episode, episode, 0.0, item, *[0.0] * 11]
    model: dict[str, object] = {key: pack_array("d", values) for key, values in arrays.items()}
    model.update(named=False, features=[], regressors={}, cost_unit=1.0, risk_scale=1.0, horizon=0.0, first_pause_bin=0)
    model["excess_weight"] = 0.0
    fallback.values["outcomes"] = model if episode or item else None


def _remove_placeholder(body: Fields) -> None:
    """Remove the placeholder row. Such a policy has no tree, and learned nothing from that row."""
    problem, fallback = body.get_section("problem"), body.get_section("fallback")
    if problem.get_value("subproblems", list) != [V2_PLACEHOLDER] or not problem.get_value("probes", bytes):
        return
    problem.values.update(subproblems=[], probes=b"")
    master = problem.get_section("master").values
    master.update({key: empty for key, empty in (("tails", b""), ("heads", b""), ("uses", [])) if key in master})
    columns = ("typical", "low", "high", "split", "chance", "share", "effort", "long_effort")
    fallback.values.update(dict.fromkeys(columns, b""), scene=None, lifetimes=None)
    if fallback.has_value("memory"):
        fallback.get_section("memory").values.update(good=b"", seen=b"", cut_columns=b"", cuts=b"")
