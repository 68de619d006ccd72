import pytest
from support import load_shipped_problem

import metaplan
from metaplan_compiler import compile_policy, compile_range, save


def test_new_regimes_supersede_the_policies_in_their_range(tmp_path):
    for epsilon in (0.5, 0.7, 9):
        compile_policy(load_shipped_problem("arcs4"), epsilon, "fallback", output=tmp_path)
    expected = {path.name: path.read_bytes() for path in tmp_path.glob("eps-0.*")}
    with pytest.warns(UserWarning, match="superseded"):
        save(compile_range(load_shipped_problem("arcs4"), 0.01, 2), load_shipped_problem("arcs4"), tmp_path)
    assert sorted(path.stem for path in tmp_path.glob("*.onnx")) == ["eps-0.2", "eps-0.7", "eps-1.5", "eps-9"]
    assert {path.name: path.read_bytes() for path in tmp_path.glob("superseded/1/*")} == expected
    assert metaplan.load(tmp_path, 0.5).provenance["method"] == "exact"


def test_replaced_and_superseded_files_keep_their_mode(tmp_path):
    problem = load_shipped_problem("arcs4")
    for epsilon in (0.5, 0.7):
        compile_policy(problem, epsilon, "fallback", output=tmp_path)
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    with pytest.warns(UserWarning, match="superseded"):
        save(compile_range(problem, 0.01, 2), problem, tmp_path)
    paths = [*tmp_path.glob("eps-0.7.*"), *tmp_path.glob("superseded/1/*")]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600] * 6
