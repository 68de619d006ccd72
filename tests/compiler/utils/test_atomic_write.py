import itertools
import os
import sys
import warnings
from functools import partial

import pytest

from metaplan_compiler import ProblemError, collect
from metaplan_compiler.utils.atomic_write import write_atomically


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    ("call", "failing_call"), [("fsync", n) for n in range(1, 7)] + [("replace", n) for n in (1, 2, 3)]
)
def test_a_failure_at_any_step_changes_no_file(call, failing_call, error, tmp_path, monkeypatch):
    for name in "acd":
        (tmp_path / name).write_text(f"old {name}")
    before, original, calls = read_files(tmp_path), getattr(os, call), []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise error
        original(*arguments)

    monkeypatch.setattr(os, call, fail_once)
    with pytest.raises((ProblemError, KeyboardInterrupt)):
        write_atomically({tmp_path / "a": b"new", tmp_path / "b": b"new", tmp_path / "c": None, tmp_path / "d": b"new"})
    assert read_files(tmp_path) == before


def test_special_file_is_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "report.html")
    with pytest.raises(ProblemError, match="not a regular file"):
        write_atomically({path: b"new"})
    assert path.is_fifo()


def run_until_killed(function, call_number):
    """Call `function` in a child process that dies at its `call_number`-th change to a directory."""
    with warnings.catch_warnings(action="ignore"):  # about threads of other tests
        child_id = os.fork()
    if child_id:
        return os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])
    counter = itertools.count(1)

    def exit_at_call(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and next(counter) == call_number:
            os._exit(9)

    sys.addaudithook(exit_at_call)
    try:
        function()
    except BaseException:
        os._exit(1)
    os._exit(0)


def write_pair(directory):
    write_atomically({directory / "a": b"new", directory / "b": b"new"})


def collect_world(directory):
    try:
        collect(["a", "b"], int, lambda instance, name: 2.5, 1, directory / "a.npz", workers=1)
    except ProblemError as error:
        assert "exists" in str(error)


@pytest.mark.parametrize(("write", "expected_names"), [(write_pair, ["a", "b"]), (collect_world, ["a.npz"])])
@pytest.mark.slow
def test_next_run_removes_temporary_files_after_a_kill(write, expected_names, tmp_path):
    for call_number in itertools.count(1):
        (directory := tmp_path / str(call_number)).mkdir()
        exit_status = run_until_killed(partial(write, directory), call_number)
        write(directory)
        assert sorted(os.listdir(directory)) == expected_names
        if exit_status != 9:
            break
    assert exit_status == 0 and call_number > 3
