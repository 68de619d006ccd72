"""The errors for invalid input, and for an old Python, on which only the runtime and `inspect-policy` run."""

import sys

from metaplan import MetaplanError

MIN_VERSION = (3, 12)


class ProblemError(MetaplanError, ValueError):
    """A problem definition, its data or a compiler argument is invalid. The message is one line."""


def require_supported_python() -> None:
    """Raise `ImportError` if this Python is older than `MIN_VERSION`."""
    if sys.version_info[:2] < MIN_VERSION:
        required, actual = (".".join(map(str, version[:2])) for version in (MIN_VERSION, sys.version_info))
        raise ImportError(f"metaplan's compiler requires Python {required} or later, but this is Python {actual}")
