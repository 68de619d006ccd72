"""Migrations of files of worlds from earlier formats."""

from metaplan.compiler_api import V2_PLACEHOLDER

from ..utils.arrays import Array


def migrate_arrays(arrays: dict[str, Array]) -> dict[str, Array]:
    """Return `arrays` without the placeholder sub-problem that format 2 stored for a problem with only offers."""
    is_placeholder = "names" in arrays and arrays["names"].tolist() == [V2_PLACEHOLDER]
    keys = ("names", "cost", "value", "effort", "valid_until", "estimates") if is_placeholder else ()
    return {key: array[..., 1:] if key in keys and array.ndim else array for key, array in arrays.items()}
