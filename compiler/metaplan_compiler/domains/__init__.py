"""The example hosts that the docs import. The others are in the repository, under `examples/domains/`."""

from ..utils.errors import require_supported_python

require_supported_python()
