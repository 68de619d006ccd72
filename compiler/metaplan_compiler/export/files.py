"""Writing a policy directory, which has a `.msgpack` and an `.onnx` file for each epsilon."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from metaplan import ArtifactError, Policy
from metaplan.compiler_api import Loaded, read_policy

from ..readers.problem_file import Problem
from ..utils.atomic_write import FileContent, write_atomically
from ..utils.errors import ProblemError
from ..utils.time_limit import limit_fraction
from .cost_predictor import collect_predictor_data
from .onnx_model import export_policy_model

SUPERSEDED_DIRECTORY = "superseded"  # the subdirectory for the policies that newer regimes replaced


def save(policies: Sequence[Policy], problem: Problem, folder: str | Path) -> list[Path]:
    """Write each policy's `.msgpack` and `.onnx` files to `folder`, all or none, and return the `.msgpack` paths."""
    models: dict[Loaded, bytes] = {}
    for index, policy in enumerate(policies):
        with limit_fraction(1 / (len(policies) - index + 1)):
            predictor_data = collect_predictor_data(policy, problem)
        models[policy] = export_policy_model(policy, predictor_data)
    return write_artifacts(folder, models)


def write_artifacts(directory: str | Path, models: Mapping[Loaded, bytes]) -> list[Path]:
    """Atomically write artifacts and their ONNX `models`, and archive the files that they supersede."""
    directory = Path(directory)
    superseded = _find_superseded_files(list(models), directory)
    archive = next(path for number in count(1) if not (path := directory / SUPERSEDED_DIRECTORY / str(number)).exists())
    files: dict[Path, FileContent] = {archive / path.name: path for path in superseded}
    paths = [directory / _format_file_name(artifact.epsilon) for artifact in models]
    for path, (artifact, model) in zip(paths, models.items()):
        files |= {path.with_suffix(".onnx"): model, path: artifact.to_bytes()}
    write_atomically(files | {path: None for path in superseded if path not in files})
    if superseded:
        warnings.warn(f"the older policies for that range of epsilon were moved to {archive}", stacklevel=1)
    return paths


def _format_file_name(epsilon: float) -> str:
    number = np.format_float_positional(epsilon, trim="-") if 1e-12 < epsilon < 1e16 else f"{epsilon:.17g}"
    return f"eps-{number}.msgpack"


def _find_superseded_files(artifacts: Sequence[Loaded], directory: Path) -> list[Path]:
    """Return the existing files whose epsilon is in a new regime, since `load` could prefer them to `artifacts`."""
    regimes = [artifact.provenance["regime"] for artifact in artifacts if "regime" in artifact.provenance]
    replacements = {_format_file_name(artifact.epsilon): artifact for artifact in artifacts}
    superseded: list[Path] = []
    for path in sorted(directory.glob("eps-*.msgpack")):
        try:
            existing, replacement = read_policy(str(path)), replacements.get(path.name)
        except ArtifactError:
            continue
        if not replacement and not artifacts[0].is_compatible(existing):
            raise ProblemError(f"{path} is for a different problem; remove it, or write to another directory")
        if any(low <= existing.epsilon <= high for low, high in regimes):
            if not replacement or replacement.to_bytes() != existing.to_bytes():
                superseded += filter(Path.exists, (path, path.with_suffix(".onnx")))
        elif not replacement and existing.provenance.get("problem") != artifacts[0].provenance.get("problem"):
            warnings.warn(f"{path} was trained on other data, and load will select it near its epsilon", stacklevel=1)
    return superseded
