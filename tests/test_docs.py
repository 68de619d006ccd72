"""Runs the docs' examples as written. A block marked `file=NAME` is saved; other Python and shell blocks are run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import POLICIES, ROOT

import metaplan
from metaplan_compiler import evaluate, load_problem

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_page(page, directory):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(
        r"^```(python|sh|toml|csv|xml)(?: file=(\S+))?\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M
    )
    for language, name, code in blocks:
        if name:
            (directory / name).write_text(code)
        elif language == "python":
            subprocess.run([sys.executable, "-c", code], cwd=directory, check=True)
        elif language == "sh":
            subprocess.run(["sh", "-ec", re.sub("^pip .*", "", code)], cwd=directory, env=environment, check=True)
    return len(blocks)


@pytest.mark.slow
def test_tutorial_policy_from_logs_outperforms_fallback(tmp_path):
    run_page(ROOT / "docs" / "tutorial.md", tmp_path)
    problem, policy = load_problem(tmp_path / "from-logs.toml"), metaplan.load(tmp_path / "from-logs")
    baseline = evaluate(policy, problem, tmp_path / "test.npz", baselines=["fallback alone"]).rows["fallback alone"]
    assert problem.worlds.has_missing_outcomes and baseline.difference > baseline.difference_half_width


EXAMPLE_PAGES = "recipes", "search", "targets", "motion", "checkers", "trajectories", "tutorial-arm"


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in EXAMPLE_PAGES)])
@pytest.mark.slow
def test_examples_run(page, tmp_path):
    (tmp_path / "policies").symlink_to(POLICIES)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert run_page(ROOT / page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
