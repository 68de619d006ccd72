"""What `inspect-policy` says of an artifact: its structure, provenance and bounds, and what it learned."""

from metaplan import Controller, MotionPlanner, Policy

from .feature_effects import describe_learning
from .formatting import escape_unprintable, format_certificate, format_interval


def _count_max_solves(policy: Policy) -> int:
    """Return the maximum number of distinct sub-problems on a path from the root of the tree."""
    tree, max_count, stack = policy.tree, 0, [(policy.tree.root, 0)]
    solved: dict[int, None] = {}  # an ordered set of the sub-problems on the current path
    while stack:
        node, solved_count = stack.pop()
        while len(solved) > solved_count:
            solved.popitem()
        if node >= 0:
            if (subproblem := policy.feature_layout.get_subproblem(tree.feature_index[node])) is not None:
                solved[subproblem] = None
            max_count = max(max_count, len(solved))
            stack += [(tree.left[node], len(solved)), (tree.right[node], len(solved))]
    return max_count


def _describe_solve_bound(policy: Policy) -> str:
    """Any policy accepts offers, and its tree defers to the fallback after a failure, so neither bounds an episode."""
    size, tree_count = policy.structure.size, _count_max_solves(policy)
    text = f"{tree_count} in the tree until a forget or a switch; with the fallback, " if tree_count else ""
    text += f"{size:,} plus one for each offer" if size else "one for each offer"
    return f"{text}, and one more for each forget. A resumable solve counts once, whatever its number of slices."


def _describe_policy(policy: Policy, provenance: dict[str, object]) -> dict[str, object]:
    structure, tree, samples = policy.structure, policy.tree, policy.priors.world_samples
    offers = " and offers" if policy.priors.fitted_offer_model else ""
    return {
        "policy": f"{structure.name}, {structure.size} sub-problems{offers}, {structure.master.kind} master",
        "objective": policy.objective.kind,
        **provenance,
        "nodes": f"{len(tree)}, of which {sum(map(bool, tree.is_mini_tree))} in mini-trees",
        "fallback": f"posterior from {samples.world_count} stored worlds" if samples else "fixed priors",
        "worst-case solves": _describe_solve_bound(policy),
    }


def _describe_planner(planner: MotionPlanner) -> dict[str, object]:
    robot, experience = planner.robot, planner.experience
    limits = (f"{name} [{low:g}, {high:g}]" for name, low, high in zip(robot.joint_names, robot.lower, robot.upper))
    fields: dict[str, object] = {"motion planner": robot.name, "joints": ", ".join(limits), **planner.config.pack()}
    fields["model"] = f"{experience.path_count} paths, and a collision network" if experience else "none (RRT-Connect)"
    if planner.context_names:
        usage = "used" if experience and experience.uses_context else "ignored"
        fields["context"] = f"{len(planner.context_names)} values, {usage}"
    for name in filter(planner.provenance.__contains__, ("trained", "untrained")):
        row = planner.provenance[name]
        means = ", ".join(f"{key} {format_interval(row[key])}" for key in ("checks", "length"))
        fields[f"held out, {name}"] = f"{row['solved']} of {row['queries']} solved, {means}"
    return fields


def format_summary(artifact: Policy | Controller | MotionPlanner) -> list[str]:
    """Return "key: value" lines for the structure and scalar provenance of `artifact`, then what it learned."""
    scalars = {key: value for key, value in artifact.provenance.items() if not isinstance(value, dict | list)}
    scalars.pop("tree_share", None)
    if isinstance(artifact, MotionPlanner):
        return [escape_unprintable(f"{key}: {value}") for key, value in (_describe_planner(artifact) | scalars).items()]
    if isinstance(artifact, Controller):
        features, actions = ", ".join(artifact.features), ", ".join(artifact.actions)
        fields: dict[str, object] = {"controller": artifact.name, "features": features, "actions": actions}
        fields |= {"trees": sum(map(len, artifact.forests)), **scalars}
        return [escape_unprintable(f"{key}: {value}") for key, value in fields.items()]
    if "problem" in scalars:
        scalars["problem hash"] = scalars.pop("problem")
    lines = [f"{key}: {value}" for key, value in _describe_policy(artifact, scalars).items()]
    return list(map(escape_unprintable, [*lines, *format_certificate(artifact), *describe_learning(artifact)]))
