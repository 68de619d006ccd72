"""What a policy has learned, as data. `Policy` adds what hosts call."""

from collections.abc import Mapping
from functools import cached_property
from math import inf
from typing import Any, TypeVar

from ..kernels.inference.costs import PrerequisiteArrays
from ..masters.host import MasterFunction
from ..numerics import MAX_MAGNITUDE
from ..serialization import container
from ..serialization.permissions import FileAccess
from ..serialization.provenance import validate_provenance
from .objective import Objective
from .priors import Priors
from .structure import Structure
from .tree import FeatureLayout, PolicyTree

Self = TypeVar("Self", bound="PolicyData")


class PolicyData:
    """All that an artifact stores. It is immutable, and threads can share it. `options` override the defaults."""

    structure: Structure
    objective: Objective
    tree: PolicyTree
    priors: Priors
    expected_plan_cost: float = 0.0
    expected_effort: float = 0.0
    uses_estimates: bool = False
    timed: bool = False  # whether its problem has a deadline or expiry, so that every episode reads the clock
    has_exact_nodes: bool = False  # whether node labels are compared without normalization, as up to format version 2
    provenance: Mapping[str, Any]
    file_access: FileAccess | None = None  # of the file that it was loaded from

    def __init__(self, structure: Structure, objective: Objective, tree: PolicyTree, priors: Priors, **options: Any):
        if unknown := options.keys() - PolicyData.__annotations__:
            raise TypeError(f"a Policy has no attribute {min(unknown)!r}")
        vars(self).update(options, structure=structure, objective=objective, tree=tree, priors=priors)
        vars(self).update(provenance=options.get("provenance") or {})

    def __setattr__(self, key: str, value: object) -> None:
        raise AttributeError("a Policy is immutable")

    def __getstate__(self) -> dict[str, Any]:
        """Return the stored attributes, without the cached ones."""
        return {key: getattr(self, key) for key in PolicyData.__annotations__}

    def __deepcopy__(self: Self, memo: object) -> Self:
        return self

    def replace(self: Self, **changes: Any) -> Self:
        """Return a copy with `changes` to its attributes."""
        return type(self)(**self.__getstate__() | changes)

    @property
    def epsilon(self) -> float:
        """The price of a unit of effort, in units of cost."""
        return self.objective.epsilon

    @property
    def subproblems(self) -> tuple[str, ...]:
        """The names of the sub-problems, in order."""
        return self.structure.names

    @cached_property
    def feature_layout(self) -> FeatureLayout:
        """The indices of the features that `tree` can test."""
        return FeatureLayout(self.structure)

    @cached_property
    def cost_floor(self) -> float:
        """The minimum heuristic cost."""
        return max(self.structure.master.get_cost_floor(self.priors.mean_cost), -MAX_MAGNITUDE)

    @cached_property
    def tolerated_risk(self) -> float:
        """The maximum failure probability at which a success causes no new search; -1 if costs or time vary."""
        is_static = not (self.timed or self.structure.resumable or self.objective.kind == "custom")
        return 1.0 - self.priors.config.replan_threshold if is_static and self.priors.is_pass_or_fail else -1.0

    @cached_property
    def prerequisite_arrays(self) -> PrerequisiteArrays:
        """The transitive prerequisites of the policy's rows, as the kernels read them."""
        closures, weights = self.structure.transitive_prerequisites, self.structure.prerequisite_weights
        return PrerequisiteArrays(0, 0).with_rows(0, closures, weights)

    @cached_property
    def identity(self) -> str:
        """A checksum of all that it holds, by which logs name it."""
        return container.compute_identity(container.pack_body(self._pack_body()))

    @cached_property
    def artifact(self) -> bytes:
        """The bytes that logs embed: those that it was loaded from, or else `to_bytes()`."""
        return self.to_bytes()

    def __repr__(self) -> str:
        return f"<Policy for {self.structure.name!r} at epsilon {self.epsilon:g}, {len(self.tree)} nodes>"

    def is_compatible(self, other: object) -> bool:
        """Return whether `other` is a policy with the same sub-problems, master, nodes or items, and context."""
        return isinstance(other, PolicyData) and self.structure.is_compatible(other.structure)

    def to_bytes(self) -> bytes:
        """Return the contents of its `.msgpack` file."""
        return container.encode_artifact(self._pack_body())

    def _pack_body(self) -> dict[str, object]:
        return {
            "kind": "policy",
            "problem": self.structure.pack() | self.structure.pack_bounds(),
            "objective": self.objective.pack(),
            "expected_plan_cost": self.expected_plan_cost,
            "expected_effort": self.expected_effort,
            "uses_estimates": self.uses_estimates,
            "timed": self.timed,
            "exact_nodes": self.has_exact_nodes,
            "tree": self.tree.pack(),
            "fallback": self.priors.pack(),
            "provenance": self.provenance,
        }

    @classmethod
    def unpack(cls: type[Self], artifact: container.Artifact, master: MasterFunction | None = None) -> Self:
        """Build a policy from `artifact` and the host's `master`; raise `ArtifactError` if the body is invalid."""
        body = artifact.body
        structure = Structure.unpack(body.get_section("problem"), master)
        validate_provenance(body.get_section("provenance"))
        policy = cls(
            structure,
            Objective.unpack(body.get_section("objective")),
            PolicyTree.from_fields(body.get_section("tree"), FeatureLayout(structure).feature_count),
            Priors.unpack(body.get_section("fallback"), structure),
            expected_plan_cost=body.get_number("expected_plan_cost", -inf, inf),
            expected_effort=body.get_number("expected_effort", 0, inf),
            uses_estimates=body.get_value("uses_estimates", bool),
            timed=body.get_value("timed", bool),
            has_exact_nodes=body.get_value("exact_nodes", bool),
            provenance=body.get_value("provenance", dict),
            file_access=artifact.file_access,
        )
        vars(policy).update(identity=artifact.identity, artifact=artifact.data)  # so that logging encodes nothing
        return policy
