import sys
from importlib import import_module

import pytest


def pytest_addoption(parser):
    parser.addoption("--uncompiled", action="store_true", help="use the kernels' plain source")


def pytest_configure(config):
    if config.getoption("uncompiled"):
        import_module("uncompiled")
        assert not import_module("metaplan.kernels.arrays").COMPILED


@pytest.fixture
def bytecode_cache(tmp_path_factory, monkeypatch):
    """Let subprocesses share compiled modules. Where writing them is disabled, each would compile every library."""
    if sys.flags.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
