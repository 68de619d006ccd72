import importlib
import sys

import pytest


@pytest.fixture
def import_user_module(tmp_path, monkeypatch):
    """A function that writes `files`, and imports `mine` from them as a new process would."""
    directory = tmp_path / "project"
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(directory)):
                del sys.modules[name]

    def import_files(files):
        unload_modules()
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module("mine")

    yield import_files
    unload_modules()
