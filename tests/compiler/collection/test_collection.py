import json
import shutil

import msgpack
import numpy as np
import pytest
from support import ASSETS

from metaplan import Outcome
from metaplan_compiler import Problem, ProblemError, collect


def test_error_reports_seed_and_keeps_finished_worlds(tmp_path):
    calls = []

    def solve(instance, name):
        calls.append(instance)
        return 1 / (len(calls) - 3) ** 2

    with pytest.raises(ProblemError, match="seed 2, solving 'a': ZeroDivisionError"):
        collect(["a"], int, solve, 4, tmp_path / "w.npz", workers=1)
    worlds = Problem(
        subproblems=["a"], master="choice", worlds=collect(["a"], int, solve, 4, tmp_path / "w.npz", workers=1)
    ).worlds
    assert calls == [0, 1, 2, 3, 2] and np.all(worlds.effort > 0)
    with pytest.raises(ProblemError, match="exists"):
        collect(["a"], int, solve, 4, tmp_path / "w.npz")


def read_costs(path):
    with np.load(path) as arrays:
        return arrays["cost"][:, 0].tolist()


def test_worlds_of_other_seeds_are_kept(tmp_path):
    generated_seeds, failing_seeds, path = [], {5}, tmp_path / "w.npz"

    def generate(seed):
        generated_seeds.append(seed)
        return 1 / 0 if seed in failing_seeds else seed

    def collect_costs(count, **options):
        return read_costs(collect(["a"], generate, lambda seed, name: seed + 0.5, count, path, workers=1, **options))

    with pytest.raises(ProblemError, match=r"seed 5.*9 finished worlds are kept"):
        collect_costs(10)
    assert collect_costs(2, seed=20) == [20.5, 21.5]
    path.unlink()
    generated_seeds.clear()
    failing_seeds.clear()
    with pytest.raises(ProblemError, match=r"other code, data or settings \(generate\)"):
        collect_costs(10)
    assert collect_costs(10, reuse=True) == [seed + 0.5 for seed in range(10)] and generated_seeds == [5]


def test_problem_object_gives_the_names_and_context(tmp_path):
    functions, options = (
        (int, lambda seed, name: Outcome(2.0, effort=1)),
        {"context": lambda seed: [seed], "workers": 1},
    )
    (tmp_path / "p.toml").write_text('subproblems = ["a", "b"]\ncontext = ["x"]')
    expected = collect(tmp_path / "p.toml", *functions, 3, tmp_path / "file.npz", **options)
    problem = Problem(subproblems=["a", "b"], context=["x"], master="choice", worlds=expected)
    assert collect(problem, *functions, 3, tmp_path / "object.npz", **options).read_bytes() == expected.read_bytes()


def test_skip_failed_warns_and_omits_the_seed(tmp_path):
    with pytest.warns(UserWarning, match=r"skipped: seed 1, solving 'a': ZeroDivisionError.*test_collection.py, line"):
        path = collect(
            ["a"], int, lambda seed, name: 2 / (seed - 1), 3, tmp_path / "w.npz", workers=1, skip_failed=True
        )
    assert read_costs(path) == [-2, 2]


def test_worlds_with_other_prerequisites_are_not_mixed(tmp_path):
    arguments = int, lambda seed, name: 2 / seed, 2, tmp_path / "w.npz"
    with pytest.raises(ProblemError, match="seed 0"):
        collect(["a", "b"], *arguments, workers=1)
    with pytest.raises(ProblemError, match="prerequisites"):
        collect([{"name": "a"}, {"name": "b", "requires": ["a"]}], *arguments, workers=1)
    with pytest.raises(ProblemError, match="other columns"):
        collect(["b", "a"], *arguments, workers=1, reuse=True)


def test_format_1_journal_is_migrated(tmp_path):
    shutil.copy(ASSETS / "v1" / "worlds.npz.partial", tmp_path)
    arguments = ["a"], int, lambda seed, name: -1.0, 3, tmp_path / "worlds.npz"
    with pytest.raises(ProblemError, match=r"2 worlds.*not recorded"):
        collect(*arguments, workers=1)
    assert read_costs(collect(*arguments, workers=1, reuse=True)) == [0.5, 1.5, -1]


def test_format_2_journal_of_offers_is_migrated(tmp_path):
    journal = tmp_path / "worlds.npz.partial"
    journal.mkdir()
    (journal / "job.json").write_text(json.dumps({"columns": [["(none)"], [], False], "digests": []}))
    situation = {"offers": [{"name": "old", "cost": 1.0, "outcome": 1.0, "effort": 1.0}]}
    rows = dict.fromkeys(["cost", "effort", "valid_until"], bytes(8)) | {"situations": json.dumps(situation)}
    (journal / "0.world").write_bytes(msgpack.packb(rows))
    keywords = {"offers": lambda seed: [{"name": "new", "cost": 2.0}], "workers": 1, "reuse": True}
    arrays = np.load(collect([], int, lambda seed, name: 2.0, 2, tmp_path / "worlds.npz", **keywords))
    assert arrays["cost"].shape == (2, 0)
    assert [json.loads(text)["offers"][0]["name"] for text in arrays["situations"]] == ["old", "new"]


@pytest.mark.parametrize("subproblems", [["a"], [{"name": "a", "cost": 5}]])
def test_solver_returning_only_0_and_1_is_rejected(subproblems, tmp_path):
    with pytest.raises(ProblemError, match="may be meant as"):
        collect(subproblems, int, lambda seed, name: seed % 2, 4, tmp_path / "w.npz", workers=1)
