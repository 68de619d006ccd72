"""Pairs the scene and request files of a directory that MotionBenchMaker wrote."""

import re
from pathlib import Path

from ..utils.errors import ProblemError

FILE_NAME = re.compile(r"(scene|request)[-_]?(\d+)\.ya?ml", re.IGNORECASE)


def list_scene_files(directory: Path) -> list[tuple[Path, Path]]:
    """Return each `sceneN.yaml` in `directory` with its `requestN.yaml`, by N. Raise `ProblemError` if one is alone."""
    files: dict[int, dict[str, Path]] = {}
    if not directory.is_dir():
        raise ProblemError(f"{directory} must be a directory of scene0001.yaml, request0001.yaml and so on")
    for path in sorted(directory.iterdir()):
        match = FILE_NAME.fullmatch(path.name)
        if match and (other := files.setdefault(int(match[2]), {}).setdefault(match[1].lower(), path)) != path:
            raise ProblemError(f"{other} and {path.name} have the same number")
    if not files:
        raise ProblemError(f"{directory} has no files named like scene0001.yaml and request0001.yaml")
    for paths in files.values():
        for kind in {"scene", "request"} - paths.keys():
            raise ProblemError(f"{next(iter(paths.values()))} has no {kind} file with the same number")
    return [(paths["scene"], paths["request"]) for _, paths in sorted(files.items())]
