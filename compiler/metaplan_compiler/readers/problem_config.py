"""The schemas of a problem file's keys. Each schema of the `[master]` table builds its master."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WrapValidator, create_model

from metaplan.compiler_api import (
    MAX_ITEMS,
    ChoiceMaster,
    HostMaster,
    Master,
    PackingMaster,
    PathMaster,
    PlansMaster,
    validate_number,
)

from ..problem.definition import SubProblem
from ..problem.objectives import ObjectiveSpec
from ..utils.errors import ProblemError
from .cells import LabelIndex
from .records import select_cost
from .schema import (
    ExtendedNumber,
    Function,
    Items,
    Name,
    Names,
    Number,
    Scale,
    Schema,
    in_range,
    locate_errors,
    validate,
    validate_variant,
)
from .text_files import open_text

MAX_FILE_BYTES = 64 << 20
MAX_CONTEXT_SIZE = 100_000
OBJECTIVE_SCHEMAS = {
    "linear": create_model("Linear", __base__=Schema, kind=str),
    "exponential": create_model("Exponential", __base__=Schema, kind=str, cost_scale=Scale, effort_scale=Scale),
    "deadline": create_model("Deadline", __base__=Schema, kind=str, deadline=Scale),
    "custom": create_model("Custom", __base__=Schema, kind=str, function=Function),
}


def _expand_count(value: object) -> object:
    if isinstance(value, Integral):
        return [f"context[{index}]" for index in range(int(validate_number(value, "", 0, MAX_CONTEXT_SIZE)))]
    return value


class ProblemConfig(Schema):
    """The top-level keys. Those of type `Any` take several forms, which their readers validate."""

    name: Name = "problem"
    subproblems: Any = None
    master: Any = None
    worlds: Any = None
    context: Annotated[Names, BeforeValidator(_expand_count)] = ()
    objective: Any = "linear"
    maximise: bool = False
    failure_cost: Number | None = None
    failure_value: Number | None = None
    seconds_per_effort: Annotated[float, in_range(1e-50)] | None = None
    nodes: Annotated[  # a path, or each node's coordinates
        dict[Name, Annotated[list[ExtendedNumber], Field(min_length=2, max_length=2)]] | None,
        WrapValidator(lambda value, handler: value if isinstance(value, str | Path) else handler(value)),
    ] = None
    queries: Any = None
    offers: Any = None
    moving: bool = False
    check_nodes: bool | None = None

    def create_objective(self, directory: Path) -> ObjectiveSpec:
        """Return the objective, whose function is imported from `directory`. Raise `ProblemError` if it is invalid."""
        parameters = dict(validate_variant(OBJECTIVE_SCHEMAS, self.objective, "objective", directory, "custom"))
        kind, function, unit = parameters.pop("kind"), parameters.pop("function", None), self.seconds_per_effort
        failure_cost = select_cost(self.failure_cost, self.failure_value, self.maximise, "failure_")
        if self.moving and (kind != "linear" or self.maximise):
            raise ProblemError("'moving' minimises arrival time, so it needs a linear objective and maximise = false")
        if self.maximise and kind == "exponential":
            raise ProblemError("objective: the exponential objective requires maximise = false")
        return ObjectiveSpec(kind, failure_cost, self.maximise, unit, parameters, function, moving=self.moving)


def read_toml(path: Path) -> dict[str, Any]:
    """Return the TOML document at `path`. Raise `ProblemError` if it is unreadable, invalid or over the size limit."""
    with open_text(path, MAX_FILE_BYTES) as file:
        text = file.read()
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ProblemError(f"{path}: it is not valid TOML: {error}") from None


def read_problem_table(path: Path, table: str, model: type[Schema]) -> tuple[str, dict[str, Any]]:
    """Return the name of a problem file that has only `table`, and that table's keys once validated as `model`."""
    fields: dict[str, Any] = {"name": (Name | None, None), table: (Any, ...)}
    root = dict(validate(create_model("ProblemFile", __base__=Schema, **fields), read_toml(path), str(path)))
    config = validate(model, root[table], f"{path}: {table}", path.parent)
    return root["name"] or path.stem, {key: getattr(config, key) for key in config.model_fields_set}


class MasterConfig(Schema):
    """The keys of a choice master, which every kind has."""

    kind: str

    def build_master(self, subproblems: Sequence[SubProblem]) -> Master:
        """Return the master, whose keys may name nodes and items that only offers have; or raise `ProblemError`."""
        return ChoiceMaster()

    def mark_probes(self, subproblems: Sequence[SubProblem], has_offers: bool) -> list[SubProblem]:
        """Return `subproblems`, with each that can only be a prerequisite marked as a probe."""
        required = {name for item in subproblems for name in item.requires if self.kind != "plans"}
        marks_all = self.kind == "path" and (has_offers or bool(required))
        return [
            replace(item, probe=True) if not (item.ends or item.uses) and (marks_all or item.name in required) else item
            for item in subproblems
        ]


class PathConfig(MasterConfig):
    start: Name | None = None
    goal: Name | None = None
    directed: bool | None = None  # required, unless a graph file sets it

    def build_master(self, subproblems: Sequence[SubProblem]) -> Master:
        if self.directed is None:
            raise ProblemError("master: 'directed' is missing")
        if invalid := [item for item in subproblems if not item.ends and not item.probe]:
            raise ProblemError(f"{invalid[0].location}: a path's sub-problem needs 'from' and 'to'")
        nodes = LabelIndex("node")
        arcs = [[nodes.define_label(node, item.location) for node in item.ends or ()] or [0, 0] for item in subproblems]
        start, goal = (None if name is None else nodes.add_label(name) for name in (self.start, self.goal))
        if not nodes.labels:
            raise ProblemError("master: no sub-problem has 'from' and 'to'")
        return PathMaster([arc[0] for arc in arcs], [arc[1] for arc in arcs], start, goal, self.directed, nodes.labels)


class PackingConfig(MasterConfig):
    capacities: dict[Name, Annotated[int, in_range(1, 1e9, is_integer=True)]] | None = None
    required: Names = ()

    def build_master(self, subproblems: Sequence[SubProblem]) -> Master:
        if invalid := [item for item in subproblems if item.uses is None and not item.probe]:
            raise ProblemError(f"{invalid[0].location}: a packing's sub-problem needs 'uses'; for no item, write []")
        items, limited_items, limits = LabelIndex("item"), LabelIndex("item"), {}
        uses = [[items.define_label(name, item.location) for name in item.uses or ()] for item in subproblems]
        amounts = [item.amounts for item in subproblems]
        for name, capacity in (self.capacities or {}).items():
            limited_items.define_label(name, "master: 'capacities'")
            limits[items.add_label(name)] = capacity
        required = list(dict.fromkeys(map(items.add_label, self.required)))
        if (count := len(items.labels)) > MAX_ITEMS:
            raise ProblemError(f"master: {count:,} items are over the limit of {MAX_ITEMS:,}")
        return PackingMaster(uses, [limits.get(index, 1) for index in range(count)], required, items.labels, amounts)


class PlansConfig(MasterConfig):
    plans: Items[Names]

    def build_master(self, subproblems: Sequence[SubProblem]) -> Master:
        names = LabelIndex("sub-problem", [subproblem.name for subproblem in subproblems])
        with locate_errors("master"):
            return PlansMaster([*dict.fromkeys(map(names.get_index, plan))] for plan in self.plans)


class HostConfig(MasterConfig):
    function: Function | None = None

    def build_master(self, subproblems: Sequence[SubProblem]) -> Master:
        if self.function is None:
            raise ProblemError('master: a host master needs function = "module:function", or master= in load_problem')
        return HostMaster(self.function, [subproblem.name for subproblem in subproblems])


MASTER_SCHEMAS = {
    "path": PathConfig,
    "choice": MasterConfig,
    "plans": PlansConfig,
    "packing": PackingConfig,
    "host": HostConfig,
}
