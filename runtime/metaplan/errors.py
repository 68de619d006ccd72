"""The errors that metaplan raises on purpose."""


class MetaplanError(Exception):
    """The base of `ArtifactError`, `UsageError` and the compiler's `ProblemError`."""


class ArtifactError(MetaplanError):
    """A policy file or a log is missing, damaged, or from a newer release."""


class UsageError(MetaplanError, ValueError):
    """The caller made a mistake. The object that raised it is unchanged."""
