"""Builds C++ programs against the installed package, as docs/cpp.md describes."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@cache
def build_program(source, program, *options):
    """Build the CMake target `program` of the project in `source`, and return its path."""
    package_directory = subprocess.check_output([sys.executable, "-m", "metaplan.cpp"], text=True).strip()
    build_directory = ROOT / "build" / "cpp" / Path(source).name
    definitions = [
        f"-Dmetaplan_DIR={package_directory}",
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-DCMAKE_BUILD_TYPE={os.environ.get('CMAKE_BUILD_TYPE', 'Release')}",
    ]
    subprocess.run(
        ["cmake", "-S", ROOT / source, "-B", build_directory, *definitions, *options],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    subprocess.run(["cmake", "--build", build_directory, "--target", program], check=True, stdout=subprocess.DEVNULL)
    return build_directory / program


def get_command(name):
    """Return the command that runs the test program `name` of main.cpp."""
    return [build_program("tests/cpp", "programs"), name]


def get_plugin_command(mode, function, artifact, plugins):
    """Return the command that calls `function` in each of `plugins`, as loader.cpp describes."""
    loader = build_program("tests/cpp", "loader")
    return [loader, mode, function, artifact, *(loader.with_name(f"lib{plugin}.so") for plugin in plugins)]
