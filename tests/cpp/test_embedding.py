"""The header in plugins, beside the host's signal handlers, and after a restart of Python."""

import math
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from cpp.building import get_command, get_plugin_command
from support import POLICIES

POLICY = POLICIES / "arcs4" / "eps-0.1.msgpack"


@pytest.fixture(scope="module")
def lifecycle():
    return get_command("lifecycle")


def run_program(*command, **variables):
    variables["SITE_PACKAGES"] = sysconfig.get_path("purelib")
    variables["LIB_DYNLOAD"] = str(Path(getattr(math, "__file__", ".")).parent)
    return subprocess.check_output(command, text=True, env=os.environ | variables, timeout=60).splitlines()


@pytest.mark.parametrize(
    ("mode", "plugins"),
    [
        ("serial", ["first", "first"]),
        ("serial", ["first", "second", "first"]),
        ("concurrent", ["first", "second"]),
    ],
)
def test_plugins_plan_without_rtld_global(mode, plugins):
    assert run_program(*get_plugin_command(mode, "run_policy", POLICY, plugins)) == ["planned"] * len(plugins)


@pytest.mark.parametrize(
    "scenario",
    ["default_handler", "custom_handler", "host_with_handlers", "host_without_handlers", "host_worker_thread"],
)
def test_loading_onnx_changes_no_signal_handler(scenario, lifecycle):
    assert run_program(*lifecycle, scenario, POLICY.with_suffix(".onnx")) == ["unchanged"]


def test_python_startup_changes_no_signal_handler(lifecycle, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import signal")
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    output = run_program(*lifecycle, "default_handler", POLICY, PYTHONFAULTHANDLER="1", PYTHONPATH=search_path)
    assert output == ["unchanged"]


@pytest.mark.parametrize(("scenario", "call_count"), [("restart_after_load", 3), ("restart_after_import", 1)])
def test_calls_after_restart_throw_error_naming_cause(scenario, call_count, lifecycle):
    errors = run_program(*lifecycle, scenario, POLICY)
    assert len(errors) == call_count and all("restarted interpreter" in error for error in errors)


def test_restart_before_first_use_succeeds(lifecycle):
    assert run_program(*lifecycle, "restart_before_use", POLICY) == ["no error"]
