"""Loading artifacts, and selecting one from a directory by epsilon."""

import os
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

from .arguments import validate_number
from .errors import ArtifactError, UsageError
from .masters.host import HostMaster, MasterFunction
from .motion.planner import MotionPlanner
from .numerics import MAX_MAGNITUDE, round_significant
from .policy import Policy
from .search.controller import Controller
from .serialization import container
from .serialization.container import FilePath
from .serialization.fields import Fields

Loaded = Policy | Controller | MotionPlanner

UNPACKERS: dict[str, Callable[[Fields], Loaded]] = {
    "controller": Controller.unpack,
    "motion_planner": MotionPlanner.unpack,
}


def load(path: FilePath, epsilon: float | None = None, *, master: MasterFunction | None = None) -> Any:
    """Return the `Policy`, `Controller` or `MotionPlanner` in a file or a directory. Loading never runs code.

    Args:
        path: A `.msgpack` file, an `.onnx` file (with the `onnx` extra), or a directory of them.
        epsilon: Selects a directory's best artifact for this price of effort. It is required if there are several.
        master: Your own host master: see docs/problem-files.md#master.

    Raises:
        ArtifactError: A file is missing or invalid, or two files are for different problems.
    """
    selected = select_policy(list(load_all(path, master).values()), epsilon)
    if isinstance(selected, Policy):
        selected.structure.master.require_ready(selected.structure.name)
        selected.prepare()
    return selected


def load_all(path: FilePath, master: MasterFunction | None = None) -> dict[str, Any]:
    """Return every artifact in the file or directory `path`, by file path."""
    path = _validate_path(path)
    loaded = {file: read_policy(file, master) for file in (_list_artifacts(path) if os.path.isdir(path) else [path])}
    for (first_file, first), (file, other) in combinations(loaded.items(), 2):  # format 1 matches any labels
        if not first.is_compatible(other):
            raise ArtifactError(f"{first_file} and {file} are for different problems; use one directory per problem")
    return loaded


def read_policy(path: str, master: MasterFunction | None = None) -> Loaded:
    """Return the artifact in the file `path`, with the host's `master`; raise `ArtifactError` if it is invalid."""
    try:
        artifact = container.read_artifact(path)
        body = artifact.body
        kind = body.get_value("kind", str)
        body.require_valid(kind in ("policy", *UNPACKERS), "kind", f"{kind!r} is unknown to this release")
        loaded = Policy.unpack(artifact, master) if kind == "policy" else UNPACKERS[kind](body)
    except ArtifactError as error:
        raise ArtifactError(f"{path}: {error}") from None
    except MemoryError:
        raise ArtifactError(f"{path}: there is not enough memory to load it") from None
    if master is not None and (not isinstance(loaded, Policy) or loaded.structure.master.kind != HostMaster.kind):
        raise UsageError(f"{path} has a built-in master, so master= cannot be used")
    return loaded


def select_policy(candidates: Sequence[Loaded], epsilon: float | None) -> Loaded:
    """Return the candidate of lowest expected cost at `epsilon`, or of nearest epsilon for a nonlinear objective."""
    if epsilon is None:
        if len(candidates) > 1:
            compiled = ", ".join(f"{value:g}" for value in sorted(item.epsilon for item in candidates))
            raise UsageError(f"there are policies for several values of epsilon ({compiled}): pass epsilon=")
        return candidates[0]
    price = validate_number(epsilon, "epsilon", 0, MAX_MAGNITUDE)
    candidates = sorted(candidates, key=lambda item: (abs(item.epsilon - price), item.epsilon))
    policies = [item for item in candidates if isinstance(item, Policy) and item.objective.kind == "linear"]
    if len(policies) < len(candidates):
        return candidates[0]
    # Expected costs are comparable only on the same training data: that of the nearest epsilon.
    problem_hash = policies[0].provenance.get("problem")
    policies = [policy for policy in policies if policy.provenance.get("problem") == problem_hash]
    return min(policies, key=lambda policy: _compute_rank(policy, price))


def _compute_rank(policy: Policy, epsilon: float) -> tuple[float, float]:
    cost = policy.expected_plan_cost + epsilon * policy.expected_effort
    return round_significant(cost), round_significant(policy.expected_effort)


def _validate_path(path: FilePath) -> str:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"path must be a str or os.PathLike, not a {type(path).__name__}")
    return os.fspath(path)


def _list_artifacts(directory: str) -> list[str]:
    try:
        names = sorted(name for name in os.listdir(directory) if not name.startswith("."))
    except OSError as error:
        raise ArtifactError(f"{directory}: {error.strerror}") from None
    for suffix in (".msgpack", ".onnx"):
        if paths := [os.path.join(directory, name) for name in names if name.lower().endswith(suffix)]:
            return paths
    raise ArtifactError(f"{directory}: there is no .msgpack or .onnx file in it")


class PolicyFolder:
    """A directory of policies that may be rewritten while the host runs. `get` is thread-safe.

    Attributes:
        errors: An `ArtifactError` for each file that the last `reload` rejected as damaged, half copied or for another
            problem. The old policies then stay in use.
    """

    def __init__(self, path: FilePath, *, master: MasterFunction | None = None) -> None:
        self.path = _validate_path(path)
        self.errors: list[ArtifactError] = []  # of the files that the last `reload` rejected
        self._master = master
        self._signatures = {file: _get_file_signature(file) for file in _list_artifacts(self.path)}
        self._loaded = load_all(self.path, master)

    def get(self, epsilon: float | None = None) -> Any:
        """Return what `load` would select, without reading any file."""
        return select_policy(list(self._loaded.values()), epsilon)

    def reload(self) -> bool:
        """Read the changed files, and return whether any policy changed. If there are `errors`, none is removed."""
        old, errors = self._loaded, []
        current: dict[str, Any] = {}
        try:
            files = _list_artifacts(self.path)
        except ArtifactError as error:
            files, errors = [], [error]
        for file in files:
            signature = _get_file_signature(file)
            try:
                is_unchanged = file in old and signature == self._signatures.get(file)
                loaded = old[file] if is_unchanged else read_policy(file, self._master)
                if not all(other.is_compatible(loaded) for other in (*old.values(), *current.values())):
                    raise ArtifactError(f"{file}: it is for a different problem")
                current[file], self._signatures[file] = loaded, signature
            except (ArtifactError, UsageError) as error:
                errors.append(ArtifactError(str(error)))
        self.errors = errors
        self._loaded = old | current if errors else current
        return self._loaded != old


def _get_file_signature(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
