"""Makes this process use the runtime's plain source, even where it is compiled. Import it before metaplan."""

import sys
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path

assert "metaplan" not in sys.modules
for _package in Path(find_spec("metaplan").origin).parent.rglob("__init__.py"):
    _directory = str(_package.parent)
    sys.path_importer_cache[_directory] = FileFinder(_directory, (SourceFileLoader, [".py"]))
