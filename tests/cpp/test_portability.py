"""The compiled runtime on a baseline processor, and frozen by PyInstaller."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import metaplan

PROGRAM = """
import metaplan
for name, epsilon, query in [("arcs4", 0.1, {}), ("roadmap", 0.01, {"start": "n40", "goal": "n9"})]:
    episode = metaplan.load(f"policies/{name}", epsilon).start(**query)
    print(metaplan.run(episode, lambda name: float("inf") if name.endswith("7") else 1.0), episode.outcomes)
"""


def run_program(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True, timeout=120)


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs x86-64 and QEMU")
def test_baseline_x86_64_makes_same_decisions():
    emulator = ["qemu-x86_64", "-cpu", "qemu64", "-0", sys.executable, os.path.realpath(sys.executable)]
    assert run_program(*emulator, "-c", PROGRAM) == run_program(sys.executable, "-c", PROGRAM)


def test_frozen_program_makes_same_decisions(tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    # PyInstaller cannot follow an editable install. Excluding the optional dependency only shortens the build.
    options = [f"--paths={Path(metaplan.__file__).parents[1]}", "--exclude-module=onnx", "--exclude-module=google"]
    command = [sys.executable, "-m", "PyInstaller", "--log-level=ERROR", *options, "app.py"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert run_program(tmp_path / "dist" / "app" / "app") == run_program(sys.executable, "-c", PROGRAM)
