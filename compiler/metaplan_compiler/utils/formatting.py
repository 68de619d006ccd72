"""Text output: tables, verdicts, certificates, and policy trees as rules or DOT."""

import re
from collections.abc import Iterator, Sequence
from math import inf, isfinite

from metaplan import Policy
from metaplan.compiler_api import EXECUTE, FALLBACK, FEASIBILITY_THRESHOLD, GIVE_UP, is_at_most

from .baseline_labels import describe_baseline, is_ablation

LEAF_LABELS = {EXECUTE: "execute the best plan", FALLBACK: "use the fallback", GIVE_UP: "give up"}


def escape_unprintable(text: object) -> str:
    """Return `text` with control characters escaped, so that user-supplied names cannot affect the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text))


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` with the first column left-aligned and the others right-aligned."""
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def format_half_width(half_width: float) -> str:
    """Return `half_width` to two significant digits, with no exponent unless it is extreme."""
    return f"{float(f'{half_width:.2g}'):g}"


def format_difference(gain: float, half_width: float) -> str:
    """Return `gain ± half_width` as "… an episode better" or "… worse". An exact `gain` has a `half_width` of 0."""
    interval = f" ± {format_half_width(half_width)}" if 0 < half_width < inf else ""
    return f"{abs(gain):.3g}{interval} an episode {'worse' if gain < 0 else 'better'}"


def format_verdict(kind: str, baseline: str, gain: float, half_width: float, tolerance: float) -> str:
    """Return the verdict on a `kind` ("policy" or "controller") whose gain on `baseline` is `gain ± half_width`."""
    baseline, difference = escape_unprintable(baseline), format_difference(abs(gain), half_width)
    if gain > half_width + tolerance:
        return f"Use this {kind}: it is {difference} than the best baseline, {baseline}."
    if gain < -half_width - tolerance:
        return f"Do not use this {kind}: {baseline} is {difference}."
    comparison = "equals" if abs(gain) <= tolerance else f"is {format_difference(gain, half_width)} than"
    return f"No clear reason to use this {kind}: it {comparison} the best baseline, {baseline}."


def format_certificate(policy: Policy) -> list[str]:
    """Return the lines that describe the certificate of `policy`, if any, followed by its notes."""
    certificate, notes = policy.provenance.get("certificate"), list(policy.provenance.get("notes", ()))
    if not certificate:
        return notes
    sign, noun = (-1, "value") if policy.objective.maximise else (1, "cost")
    total, plan_cost, bound = (sign * certificate[key] + 0 for key in ("total", "plan_cost", "bound"))  # never -0
    world_count, bound_kind = certificate["worlds"], certificate["bound_kind"]
    margin = format_half_width(certificate["margin"])
    interval = f"± {margin} (95%, {world_count} held-out worlds)" if world_count else "(exact)"
    lines = [f"expected total {total:.6g} {interval}: plan {noun} {plan_cost:.6g}, effort {certificate['effort']:.6g}"]
    if certificate["gap"] < inf:
        suffix = f" ({bound_kind} bound: {bound:.6g})" if certificate["bound"] > -inf else ""
        is_exact = not world_count and is_at_most(certificate["bound"] + certificate["gap"], certificate["total"])
        confidence = "" if is_exact else ", with 95% confidence"
        lines.append(f"at most {certificate['gap']:.3g} from the optimum in the mean{confidence}{suffix}")
    elif bound_kind == "none":
        lines.append("Logs give no bound on its distance from the optimum; complete worlds would.")
    else:
        lines.append("Its distance from the optimum is not known.")
    kind, unbeaten = policy.structure.master.kind, certificate["unbeaten"]
    if labels := " or ".join(f'"{describe_baseline(name, kind).text}"' for name in unbeaten if not is_ablation(name)):
        lines.append(f"It does not clearly beat {labels}: a simple baseline is about as good here.")
    if any(map(is_ablation, unbeaten)):
        lines.append("Within metaplan, the fallback alone, with no tree or tuning, is about as good.")
    if not (tree_fraction := policy.provenance.get("tree_share", 1)) and not len(policy.tree):
        lines.append("All its decisions are made by the runtime; the ONNX model holds none of them.")
    elif isinstance(tree_fraction, float):
        suffix = "; the rest need the runtime" if tree_fraction < 1 else ""
        lines.append(f"The ONNX model can make {tree_fraction:.0%} of its decisions{suffix}.")
    if regime := policy.provenance.get("regime"):
        lines.append(f"best of its range for epsilon from {regime[0]:.6g} to {regime[1]:.6g}")
    return lines + notes


def format_interval(interval: Sequence[float]) -> str:
    """Return "mean ± half-width" to three significant digits, without any value that is missing or infinite."""
    return " ± ".join(f"{float(f'{value:.3g}'):g}" for value in interval if isfinite(value)) or "none"


def _format_split(policy: Policy, node: int) -> tuple[str, str, str]:
    """Return the name of the feature that `node` tests, and the conditions of its left and right branches."""
    feature, threshold, layout = policy.tree.feature_index[node], policy.tree.threshold[node], policy.feature_layout
    name, is_outcome = escape_unprintable(layout.get_name(feature)), feature < layout.context_offset
    if threshold == FEASIBILITY_THRESHOLD:
        return (name, "is feasible", "is infeasible") if is_outcome else (name, "is finite", "is infinite")
    if policy.objective.maximise and (is_outcome or layout.estimate_offset <= feature < layout.time_offset):
        return name, f">= {0 - threshold:.6g}", f"< {0 - threshold:.6g}"
    return name, f"<= {threshold:.6g}", f"> {threshold:.6g}"


def format_rules(policy: Policy, max_depth: int) -> Iterator[str]:
    """Yield the tree of `policy`, to `max_depth`, as indented rules."""
    tree = policy.tree
    stack: list[tuple[str, int, int, frozenset[int | None]]] = [("", tree.root, 0, frozenset())]
    while stack:
        prefix, node, depth, solved = stack.pop()
        if node < 0 or depth >= max_depth:
            yield "  " * depth + prefix + LEAF_LABELS.get(node, "...")
            continue
        name, left, right = _format_split(policy, node)
        index = policy.feature_layout.get_subproblem(tree.feature_index[node])
        action = f"look at {name}" if index is None or index in solved else f"solve {policy.subproblems[index]}"
        support = f" [{tree.support[node]} worlds]" if tree.support[node] else ""
        yield "  " * depth + prefix + escape_unprintable(action) + support
        for condition, child in ((right, tree.right[node]), (left, tree.left[node])):
            stack.append((f"if {name} {condition}: ", child, depth + 1, solved | {index}))


def _quote_dot_label(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("&", "&amp;") + '"'


def format_dot(policy: Policy, max_depth: int) -> Iterator[str]:
    """Yield the tree of `policy`, to `max_depth`, as lines of Graphviz DOT."""
    yield "digraph policy {"
    queue = [(policy.tree.root, 0)]
    for index, (node, depth) in enumerate(queue):
        if node < 0 or depth >= max_depth:
            yield f"  n{index} [shape=box, label={_quote_dot_label(LEAF_LABELS.get(node, '...'))}];"
            continue
        name, left, right = _format_split(policy, node)
        yield f"  n{index} [label={_quote_dot_label(name)}];"
        for condition, child in ((left, policy.tree.left[node]), (right, policy.tree.right[node])):
            yield f"  n{index} -> n{len(queue)} [label={_quote_dot_label(condition)}];"
            queue.append((child, depth + 1))
    yield "}"
