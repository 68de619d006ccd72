"""Writes docs/api.md from the docstrings in the source and the commands' help. `make docs` runs it."""

import io
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import griffe

ROOT = Path(__file__).resolve().parents[1]
OUTPUT = ROOT / "docs" / "api.md"
MAX_SIGNATURE_WIDTH = 110
INTRODUCTION = """# API

`make docs` generates this page from the docstrings. [Recipes](recipes.md) has examples. [Episodes](episodes.md) and
[the compiler's page](compiler.md) have the rules that span several calls. The [commands](#commands) come last."""
# Each section has names by the module that users import them from.
SECTIONS = {
    "Loading": {"metaplan": "load PolicyFolder"},
    "Motion planning": {
        "metaplan": "MotionPlanner MotionQuery MotionResult",
        "metaplan_compiler.motion": "compile_planner evaluate_planner PlannerEvaluation write_planner_report "
        "PlannerProblem load_planner_problem",
    },
    "Collision checkers": {
        "metaplan.integrations.pinocchio": "PinocchioRobot",
        "metaplan.integrations.mujoco": "MujocoRobot",
        "metaplan.integrations.collision.checker": "SceneChecker",
    },
    "Scenes": {
        "metaplan.integrations.scene": "Scene Pose Box Cylinder Sphere Mesh PointCloud HeldObject",
        "metaplan.integrations.moveit": "read_scene read_problem UnreachableGoalError",
    },
    "Trajectories": {"metaplan.integrations.trajectories": "compute_trajectory Trajectory TrajectoryPoint"},
    "Policies and episodes": {"metaplan": "Policy Episode Plan", "metaplan.episode.explanations": "Decision"},
    "Loops": {"metaplan": "run run_async drive Outcome Progress"},
    "Monitoring": {"metaplan": "DriftMonitor", "metaplan.log": "read_log replay logged_policies"},
    "Search control": {
        "metaplan": "Controller",
        "metaplan.search.frontier": "Frontier",
        "metaplan.search.anytime": "StoppingRule",
        "metaplan_compiler": "SearchProblem load_search_problem compile_controller evaluate_controller",
    },
    "Other libraries": {
        "metaplan.integrations.networkx": "lazy_shortest_path Route",
        "metaplan.integrations.py_trees": "PlanWithPolicy",
        "metaplan.integrations.pyvrp": "RecordRun LearnedStop",
    },
    "Problems": {"metaplan_compiler": "Problem load_problem from_networkx read_graph"},
    "Collecting": {"metaplan_compiler": "collect"},
    "Compiling": {"metaplan_compiler": "compile_policy compile_range save"},
    "Evaluating": {"metaplan_compiler": "evaluate Evaluation write_report"},
    "Errors": {"metaplan": "MetaplanError ArtifactError UsageError", "metaplan_compiler": "ProblemError"},
}
# Classes whose constructors are internal, since users get them from a function.
RESULT_CLASSES = "MotionPlanner MotionQuery Trajectory Policy Episode Plan Controller Evaluation "
RESULT_CLASSES += "PlannerEvaluation SceneChecker"
# Members with no leading underscore that are only for other modules of the project.
INTERNAL_MEMBERS = "unpack validate_context observe_signals format_action format_cells format_ablations "
INTERNAL_MEMBERS += "describe_planner get_compared_rows list_legend"
INHERITED_MEMBERS = {
    "Policy": "epsilon subproblems identity is_compatible to_bytes",
    "PinocchioRobot": "create_checker",
    "MujocoRobot": "create_checker",
}
TABLE_HEADINGS = {"parameters": "Parameter", "attributes": "Attribute", "raises": "Raises"}


def format_text(text: str) -> str:
    """Return `text` with each docs/PAGE.md#ANCHOR as a link."""
    return re.sub(r"\bdocs/([\w-]+\.md(?:#[\w-]+)?)", r"[\1](\1)", text)


def format_table(heading: str, rows: list[tuple[str, str]]) -> str:
    cells = [(name, " ".join(format_text(text).replace("|", r"\|").split())) for name, text in rows]
    return "\n".join([f"| {heading} | |", "| --- | --- |", *(f"| `{name}` | {text} |" for name, text in cells)])


def format_signature(name: str, function: griffe.Function) -> str:
    """Return a code block with the parameters of `function` and their defaults. A named constant shows its value."""
    parts, kinds = list[str](), griffe.ParameterKind
    for parameter in function.parameters:
        if parameter.kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if stars := {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind):
            parts.append(stars + parameter.name)
        elif parameter.default is not None:
            constant = function.module.members.get(str(parameter.default))
            is_constant = isinstance(constant, griffe.Attribute)
            parts.append(f"{parameter.name}={constant.value if is_constant else parameter.default}")
        elif parameter.name not in ("self", "cls"):
            parts.append(parameter.name)
    lines = [f"{name}("]
    for part in parts:
        if len(lines[-1] + part) > MAX_SIGNATURE_WIDTH:
            lines[-1:] = lines[-1].rstrip(), "    "
        lines[-1] += f"{part}, "
    return "```text\n" + "\n".join(lines).removesuffix(", ") + ")\n```"


def iter_docstring(definition: griffe.Object, properties: list[tuple[str, str]]) -> Iterator[str]:
    """Yield the paragraphs and tables of a docstring. `properties` are further rows of its table of attributes."""
    if definition.docstring is None:
        raise SystemExit(f"{definition.path} is in the reference, so it needs a docstring")
    tables = {}
    for section in definition.docstring.parse("google", warnings=False):
        if section.kind.value == "text":
            yield format_text(section.value)
        else:
            rows = [(getattr(item, "name", item.annotation), item.description) for item in section.value]
            tables[TABLE_HEADINGS[section.kind.value]] = rows
    tables["Attribute"] = tables.get("Attribute", []) + properties
    yield from (format_table(heading, rows) for heading, rows in tables.items() if rows)


def find_constructor(definition: griffe.Class) -> griffe.Function | None:
    """Return the `__init__` of a class. Griffe derives that of a dataclass, but not that of a named tuple."""
    if "NamedTuple" not in map(str, definition.bases):
        return definition.members.get("__init__")
    fields = [member for member in definition.attributes.values() if "property" not in member.labels]
    parameters = [griffe.Parameter(field.name, default=field.value) for field in fields]
    return griffe.Function("__init__", parameters=griffe.Parameters(*parameters), parent=definition)


def iter_entry(module_name: str, definition: griffe.Object) -> Iterator[str]:
    """Yield the blocks for a function, or for a class and its documented members."""
    name = definition.name
    yield f"### `{name}`"
    function = definition if definition.is_function else find_constructor(definition)
    if function is None or name in RESULT_CLASSES.split():
        yield f"```text\n{module_name}.{name}\n```"
    else:
        yield format_signature(f"{module_name}.{name}", function)
    members = [definition.all_members[key] for key in INHERITED_MEMBERS.get(name, "").split()]
    members += definition.members.values() if definition.is_class else []
    members = [member for member in members if member.docstring and member.name not in INTERNAL_MEMBERS.split()]
    members = [member for member in members if not member.name.startswith("_")]
    yield from iter_docstring(definition, [(item.name, item.docstring.value) for item in members if item.is_attribute])
    for method in (member for member in members if member.is_function):
        yield f"#### `{name}.{method.name}`"
        yield format_signature(method.name, method)
        yield from iter_docstring(method, [])


def iter_commands() -> Iterator[str]:
    """Yield a heading and the help of each command."""
    for name, entry_point in tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"].items():
        environment = patch.dict(os.environ, COLUMNS="120", PYTHON_COLORS="0")
        with environment, redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
            resolve_name(entry_point)(["--help"])
        yield f"### `{name}`"
        yield f"```text\n{output.getvalue()}```"


def generate_reference() -> str:
    """Return the text of docs/api.md. Only the commands are imported, so it needs no optional library."""
    loader = griffe.GriffeLoader(search_paths=[ROOT / "runtime", ROOT / "compiler"], allow_inspection=False)
    for package in ("metaplan", "metaplan_compiler"):
        loader.load(package, try_relative_path=False)
    contents, blocks = ["| Section | Names |", "| --- | --- |"], []
    for title, names_by_module in SECTIONS.items():
        blocks.append(f"## {title}")
        links = []
        for module_name, names in names_by_module.items():
            for name in names.split():
                blocks += iter_entry(module_name, loader.modules_collection[f"{module_name}.{name}"])
                links.append(f"[`{name}`](#{name.lower()})")
        contents.append(f"| {title} | {', '.join(links)} |")
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *blocks, "## Commands", *iter_commands()]) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(generate_reference(), "utf-8")
