"""The part of a policy that gives each index its meaning."""

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import Any

from ..errors import ArtifactError
from ..masters import KINDS, HostMaster, Master
from ..masters.graph import get_graph_master
from ..masters.host import MasterFunction
from ..numerics import MAX_MAGNITUDE, MAX_SUBPROBLEMS
from ..serialization import container
from ..serialization.fields import Fields, pack_array
from ..state.subproblem_table import SharedRows


class Structure(SharedRows):
    """The sub-problems, the master and the names of the context."""

    def __init__(
        self,
        name: str,
        names: Sequence[str],
        master: Master,
        context: Sequence[str] = (),
        probes: Sequence[int] = (),
        requires: Sequence[Sequence[int]] = (),
        resumable: Sequence[int] = (),
        lower_bounds: Sequence[float] = (),
        fixed_costs: Sequence[float] = (),
    ) -> None:
        super().__init__(names, probes, requires, resumable, lower_bounds, fixed_costs)
        self.name, self.master, self.context = name, master, tuple(context)
        self.context_index = dict(zip(self.context, range(len(self.context))))
        graph = get_graph_master(master)
        self.prerequisite_weights = graph.compute_prerequisite_weights(self.transitive_prerequisites) if graph else {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by arguments, so that a process with the other form of the runtime can load it."""
        return Structure, (*self._get_arguments(), tuple(self.fixed_costs))

    def _get_arguments(self) -> tuple[Any, ...]:
        rows = sorted(self.probes), self.requires, sorted(self.resumable), self.lower_bounds
        return self.name, self.names, self.master, self.context, *rows

    def with_fixed_costs(self, fixed_costs: Sequence[float]) -> "Structure":
        """Return a copy that has `fixed_costs`."""
        arguments: tuple[Any, ...] = *self._get_arguments(), fixed_costs
        return Structure(*arguments)

    def is_compatible(self, other: "Structure") -> bool:
        """Return whether every index means the same in `other`. A master with no labels matches any labels."""
        if other is self:
            return True
        has_labels = self.master.labels and other.master.labels
        is_same_layout = self._packed_layout == other._packed_layout
        return is_same_layout and (not has_labels or self._packed_labels == other._packed_labels)

    @cached_property
    def _packed_layout(self) -> bytes:
        """Bytes, so that a switch of policies only compares memory."""
        return container.pack(self.pack() | {"name": "", "labels": None})

    @cached_property
    def _packed_labels(self) -> bytes:
        return container.pack({"labels": list(self.master.labels)})

    def pack(self) -> dict[str, object]:
        """Return the values by stored key, without the bounds, which do not change the meaning of an index."""
        return {
            "name": self.name,
            "subproblems": list(self.names),
            "context": list(self.context),
            "probes": pack_array("i", sorted(self.probes)),
            "resumable": pack_array("i", sorted(self.resumable)),
            "requires": list(map(list, self.requires)),
            "labels": list(self.master.labels),
            "master": {"kind": self.master.kind, **self.master.pack()},
        }

    def pack_bounds(self) -> dict[str, object]:
        """Return the other stored keys. A column in which no row has a value is omitted."""
        columns = {"lower_bounds": self.lower_bounds, "fixed_costs": self.fixed_costs}
        return {key: pack_array("d", column) for key, column in columns.items() if column}

    @staticmethod
    def unpack(fields: Fields, host: MasterFunction | None) -> "Structure":
        """Invert `pack` and `pack_bounds`, with the `host` master's function; or raise `ArtifactError`."""
        names, labels, context = map(fields.get_names, ("subproblems", "labels", "context"))
        fields.require_valid(len(names) <= MAX_SUBPROBLEMS, "subproblems", f"has over {MAX_SUBPROBLEMS:,} names")
        section = fields.get_section("master")
        kind = section.get_value("kind", str)
        section.require_valid(kind in KINDS, "kind", f"{kind!r} is unknown to this release")
        master = HostMaster(host, names) if kind == HostMaster.kind else KINDS[kind].unpack(section, names, labels)
        probes, resumable = (fields.get_array(key, "i", None, 0, len(names) - 1) for key in ("probes", "resumable"))
        requires = fields.get_index_lists("requires", len(names))
        fields.require_valid(len(requires) in (0, len(names)), "requires", "has the wrong length")
        bounds = [
            fields.get_array(key, "d", len(names), -inf, MAX_MAGNITUDE) if fields.has_value(key) else ()
            for key in ("lower_bounds", "fixed_costs")
        ]
        try:
            return Structure(
                fields.get_value("name", str), names, master, context, probes, requires, resumable, *bounds
            )
        except ValueError as error:
            raise ArtifactError(f"problem.requires: {error}") from None
