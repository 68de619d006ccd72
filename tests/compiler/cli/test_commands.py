import json
import shutil
import signal
import subprocess
import sys

import pytest
from browser_support import open_report
from support import POLICIES

import metaplan
from metaplan_compiler.cli import collect_worlds, compile_policy, evaluate_policy, inspect_policy
from metaplan_compiler.cli.command_parser import CommandParser

UNSAFE_NAMES = ['=cmd|"<script>document.title="hacked"</script>', '"]; x [label="\\N &amp; $x^$\x1b[2J']


def run_command(command, *arguments):
    return command.main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path, (first, second) = tmp_path_factory.mktemp("policies"), map(json.dumps, UNSAFE_NAMES)
    fields = 'from = "S", to = "G", outcomes = [1, 5], probabilities = [0.5, 0.5]'
    (path / "nodes.csv").write_text("name,x,y\nS,0,0\nG,1,1\n")
    (path / "p.toml").write_text(
        f"name = {first}\nsubproblems = [{{name = {first}, {fields}}}, {{name = {second}, {fields}}}]\n"
        'master = {kind = "path", start = "S", goal = "G", directed = true}'
    )
    assert run_command(compile_policy, path / "p.toml", "--epsilon", 0.1, "--epsilon", 3, "-o", path) == 0
    return path


@pytest.mark.parametrize("command", [compile_policy, evaluate_policy, inspect_policy, collect_worlds])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_command(command, "--help")
    assert "example:" in capsys.readouterr().out


@pytest.mark.slow
def test_compile_for_a_mean_effort_prints_the_verdict_first(directory, tmp_path, capsys):
    run_command(compile_policy, directory / "p.toml", "--mean-effort", 1.5, "-o", tmp_path)
    assert "use this policy" in capsys.readouterr().out.splitlines()[2].lower()
    assert metaplan.load(tmp_path).expected_effort == 1.5


def test_evaluate_prints_json(directory, capsys):
    run_command(evaluate_policy, directory, directory / "p.toml", "--json")
    low, high = json.loads(capsys.readouterr().out)
    assert (low["policy"]["total"], high["policy"]["total"]) == pytest.approx((2.15, 6))
    expected_baselines = {"PLAN ALL", "COMMIT", "RANDOM-DIRECTED", "LazySP", "fallback alone", "OMNISCIENT"}
    assert expected_baselines <= set(low["baselines"])


@pytest.mark.parametrize(
    ("problem", "epsilon", "message"),
    [("arcs4", -1, "at least 0"), ("arcs4", "nan", "NaN"), ("arcs4", 7, "different problem"), ("none", 1, "No such")],
)
def test_invalid_input_gives_one_line_and_changes_no_file(problem, epsilon, message, directory, capsys):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    problem_path = POLICIES / problem / "problem.toml"
    with pytest.raises(SystemExit, match="2"):
        run_command(compile_policy, problem_path, "--epsilon", 0.1, "--epsilon", epsilon, "-o", directory)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and before == {path: path.read_bytes() for path in directory.iterdir()}


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['numpy'] = None; from metaplan_compiler.cli.compile_policy import main; main()"
    command = [sys.executable, "-c", code, "p.toml", "--epsilon=1", "-oout"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and '".[compiler]"' in result.stderr


def test_names_are_escaped_in_rules_and_dot(directory, capsys):
    run_command(inspect_policy, directory / "eps-0.1.msgpack")
    rules = capsys.readouterr().out
    assert f"solve {UNSAFE_NAMES[0]}" in rules and "\x1b" not in rules and "worst-case solves: 2" in rules
    run_command(inspect_policy, directory / "eps-0.1.onnx", "--dot")
    dot = capsys.readouterr().out
    assert '[label="\\"]; x [label=\\"\\\\N &amp;amp; $x^$\\\\x1b[2J"];' in dot
    if shutil.which("dot"):
        graph = json.loads(subprocess.check_output(["dot", "-Tjson0"], input=dot.encode()))
        assert len(graph["objects"]) == 5


@pytest.mark.slow
def test_report_renders_in_a_browser(directory):
    run_command(evaluate_policy, directory, directory / "p.toml", "--report", directory / "report.html")
    with open_report(directory / "report.html", image_count=5) as page:
        assert page.inner_text("h1") == f"Policies for {UNSAFE_NAMES[0]}" and "baseline" in page.inner_text(".verdicts")


@pytest.mark.slow
def test_kill_during_write_preserves_the_old_policy(tmp_path):
    old = (POLICIES / "arcs4" / "eps-2.msgpack").read_bytes()
    (tmp_path / "eps-0.1.msgpack").write_bytes(old)
    code = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    code += "from metaplan_compiler.cli.compile_policy import main; main()"
    command = [sys.executable, "-c", code, POLICIES / "arcs4" / "problem.toml", "--epsilon=0.1", "-o", tmp_path]
    assert subprocess.run(command).returncode == -9 and metaplan.load(tmp_path).epsilon == 2


@pytest.mark.parametrize("arguments", [["--help"], [POLICIES / "arcs4"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_full_disk_on_standard_output_gives_one_line(arguments, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    code = "import sys; from metaplan_compiler.cli.inspect_policy import main; sys.exit(main())"
    with open("/dev/full", "w") as stdout:
        result = subprocess.run([sys.executable, "-c", code, *arguments], stdout=stdout, stderr=subprocess.PIPE)
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 2 and "No space left" in line


def test_sigterm_gives_one_line(capsys):
    assert CommandParser("command", "", "").run_command(lambda _: signal.raise_signal(signal.SIGTERM), []) == 143
    assert capsys.readouterr().err == "command: interrupted\n"


def test_old_python_gives_one_line(capsys, monkeypatch):
    monkeypatch.setattr("metaplan_compiler.utils.errors.MIN_VERSION", (9, 1))
    with pytest.raises(SystemExit, match="2"):
        run_command(compile_policy, "problem.toml", "--epsilon", 1, "-o", "build")
    (line,) = capsys.readouterr().err.splitlines()
    assert "requires Python 9.1 or later" in line
