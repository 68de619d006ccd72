import io
import subprocess
import sys
import tracemalloc
import zipfile
from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from support import POLICIES, load_shipped_problem

from metaplan_compiler import Problem, ProblemError, load_problem

TOML = 'subproblems = "edges.csv"\nworlds = "worlds.csv"\n'
TOML += '[master]\nkind = "path"\nstart = "01"\ngoal = "1e3"\ndirected = true\n'
EDGES = "name,from,to,cost\n007,01,1,1.5\nNA,1,1e3,2.25\nc,01,1e3,4\n"
WIDE = "world,007,NA,c\n1,TRUE,2.5,inf\n2,FALSE,,4.5\n"
LONG = "world,name,cost,feasible\n1,007,,TRUE\n1,NA,2.5,\n1,c,inf,\n2,007,,FALSE\n2,c,4.5,\n"
COSTS = [[1.5, 2.5, inf], [inf, nan, 4.5]]


def load_files(directory, toml=TOML, edges=EDGES, worlds=WIDE):
    for name, text in (("problem.toml", toml), ("edges.csv", edges), ("worlds.csv", worlds)):
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_problem(directory / "problem.toml")


def transform_header(transform):
    return lambda text: transform(text.split("\n")[0]) + "\n" + text.split("\n", 1)[1]


DIALECTS = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "capitals and spaces": transform_header(lambda line: line.upper().replace(",", " , ")),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "a title": lambda text: "Roadmap, name and all\n\n" + text,
    "a separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "a margin": lambda text: "".join(f",{line},\n" for line in text.splitlines()),
    "other spellings": lambda text: text.replace("TRUE", "yes").replace("FALSE", "False").replace("inf", "Infinity"),
    "a column of remarks": lambda text: text.replace("\n", ",remarks\n"),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
}


@pytest.mark.parametrize("worlds", [WIDE, LONG])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_csv_dialects_give_the_same_fingerprint(dialect, worlds, tmp_path):
    expected = load_files(tmp_path)
    np.testing.assert_array_equal(expected.worlds.cost, COSTS)
    actual = load_files(tmp_path, DIALECTS["BOM and CRLF"](TOML), DIALECTS[dialect](EDGES), DIALECTS[dialect](worlds))
    assert actual.fingerprint == expected.fingerprint


def test_data_frames_are_read_as_tables(tmp_path):
    frame = pd.DataFrame({"007": [True, False], "NA": [2.5, None], "c": [inf, 4.5]})
    edges = pd.read_csv(io.StringIO(EDGES), dtype=str, keep_default_na=False)
    problem = Problem(
        subproblems=edges, worlds=frame, master={"kind": "path", "start": "01", "goal": "1e3", "directed": True}
    )
    np.testing.assert_array_equal(problem.worlds.cost, COSTS)
    np.testing.assert_array_equal(
        problem.read_worlds(pd.read_csv(io.StringIO(LONG), keep_default_na=False)).cost, COSTS
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("toml", "worlds", "wolrds", "unknown key 'wolrds'; did you mean 'worlds'"),
        ("toml", '"path"', '"pth"', "did you mean 'path'"),
        ("toml", "directed = true", "", "'directed' is missing"),
        ("toml", 'start = "01"\ngoal = "1e3"', 'start = "1e3"\ngoal = "01"', "unreachable"),
        ("toml", "[master]", "[master", "not valid TOML.*line 3"),
        ("toml", "edges.csv", "gone.csv", "gone.csv: No such file"),
        ("toml", "[master]", 'objective = {kind = "deadline", deadline = 3}\n[master]', "must set failure_cost"),
        ("edges", "c,01", "NA,01", "line 4.*duplicate of.*line 3"),
        ("edges", "2.25", "-2", "line 3.*negative"),
        ("edges", "2.25", "2,25", "line 3: it has 5 cells"),
        ("edges", "2.25", "far", "line 3, column 'cost': 'far' is not a number"),
        ("edges", "1.5", '"1,500"', "decimals or thousands"),
        ("edges", EDGES, "name;from;to;cost\na;01;1e3;1.500", "decimals or thousands"),
        ("edges", "2.25", '"2,25"', "line 3.*decimals or thousands"),
        ("edges", ",cost", ",cots", "'007'.* needs a fixed cost"),
        ("worlds", "TRUE,2.5,inf\n2,FALSE", "1,2.5,inf\n2,0", "costs or booleans"),
        ("worlds", "4.5", "-1", "world '2', sub-problem 'c'.*negative"),
        ("worlds", ",c\n", ",d\n", "no column for 'c'"),
    ],
)
def test_error_is_one_line_with_file_location_and_cause(file, old, new, message, tmp_path):
    texts = {"toml": TOML, "edges": EDGES, "worlds": WIDE}
    with pytest.raises(ProblemError, match=f"problem.toml: .*{message}") as caught:
        load_files(tmp_path, **texts | {file: texts[file].replace(old, new, 1)})
    assert "\n" not in str(caught.value)


def test_non_utf8_file_is_rejected(tmp_path):
    with pytest.raises(ProblemError, match="save the file as UTF-8"):
        load_files(tmp_path, edges=EDGES.encode("utf-16"))


def test_probabilities_must_sum_to_one():
    with pytest.raises(ProblemError, match=r"'a'.*sum to 0\.9"):
        Problem(subproblems=[{"name": "a", "outcomes": [1, 2], "probabilities": [0.5, 0.4]}], master="choice")


def test_npz_headers_are_checked_before_loading(tmp_path):
    problem, path = load_files(tmp_path), tmp_path / "w.npz"
    np.savez(path, cost=np.zeros((3, 5)))
    with pytest.raises(ProblemError, match=r"shape \(3, 5\), but must be \(worlds, 3\)"):
        problem.read_worlds(path)
    np.savez(path, cost=np.array([[None] * 3]))
    with pytest.raises(ProblemError, match="pickled"):
        problem.read_worlds(path)
    with zipfile.ZipFile(path, "w") as archive, archive.open("cost.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 3)})
    with pytest.raises(ProblemError, match="over the limit"):
        problem.read_worlds(path)


def test_maximising_problem_converts_values_to_costs():
    subproblems = [{"name": "a", "outcomes": [5, -inf], "probabilities": [0.5, 0.5]}]
    problem = Problem(subproblems=subproblems, master="choice", maximise=True, failure_value=1)
    assert [cost for cost, _, _ in problem.declared_outcomes[0]] == [-5, inf]
    assert problem.objective_spec.failure_cost == -1


def create_choice_problem(worlds, subproblems=("a", "b"), **keys):
    return Problem(subproblems=list(subproblems), master="choice", worlds=worlds, **keys)


@pytest.mark.parametrize(
    "text",
    [
        "run,a,b\n1,1.5,2\n2,3,4\nTotal,4.5,6\n",
        ",a,b\n1,1.5,2\n2,3,4\n\nAverage,2.25,3\n",
        "day,note,a,b\n1,,1.5,2\nSubtotal,,1.5,2\n2,,3,4\n",
        "a,b,note\n1.5,2,\n3,4,\n4.5,6,SUM\n",
        "a,b\n1.5,2\n3,4\n1,1\n5.5,7\n",
        "world,name,cost\n1,a,2\n2,a,3\nGrand Total,a,5\n",
    ],
)
def test_summary_row_is_rejected(text, tmp_path):
    (tmp_path / "w.csv").write_text(text)
    with pytest.raises(ProblemError, match=r"line \d: this row is a summary"):
        create_choice_problem(tmp_path / "w.csv")


def test_summary_rows_are_rejected_in_frames_and_subproblems_but_repeated_labels_are_data(tmp_path):
    with pytest.raises(ProblemError, match="summary"):
        create_choice_problem(pd.DataFrame({"a": [1, 2, 3.0], "b": [2, 2, 4.0]}, index=["x", "y", "Total"]))
    (tmp_path / "s.csv").write_text("name,outcomes,probabilities,effort\na,1 2,.5 .5,2\nb,1 3,.5 .5,3\nTotal,,,5\n")
    with pytest.raises(ProblemError, match="line 4: this row is a summary"):
        Problem(subproblems=tmp_path / "s.csv", master="choice")
    (tmp_path / "w.csv").write_text("traffic,a,b\naverage,1,2\nheavy,3,4\naverage,5,7\n")
    assert len(create_choice_problem(tmp_path / "w.csv").worlds) == 3


def test_large_cell_in_unknown_column_is_ignored(tmp_path):
    edges = "name,from,to,cost,geometry\n" + EDGES.split("\n", 1)[1].replace("\n", f',"{"1 2, " * 100_000}"\n')
    assert load_files(tmp_path, edges=edges).fingerprint == load_files(tmp_path).fingerprint


@pytest.mark.parametrize("is_long", [False, True])
def test_peak_memory_is_proportional_to_the_parsed_arrays(is_long, tmp_path):
    costs, names = np.random.default_rng(0).random((1500, 40)), [f"e{index}" for index in range(40)]
    frame = pd.DataFrame(costs, columns=names).rename_axis("world").reset_index()
    (frame.melt("world", var_name="name", value_name="cost") if is_long else frame).to_csv(
        tmp_path / "w.csv", index=False
    )
    tracemalloc.start()
    problem = create_choice_problem(tmp_path / "w.csv", names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (problem.worlds.cost == costs).all() and peak < (10 if is_long else 4) * costs.nbytes


def test_array_columns_are_matched_by_name():
    worlds = {"cost": [[2.0, 3]], "effort": [[4, 5]], "names": ["b", "a"]}
    worlds |= {"context": [[7, 8]], "context_names": ["y", "x"]}
    actual = create_choice_problem(worlds, context=["x", "y"]).worlds
    assert [actual.cost.tolist(), actual.effort.tolist(), actual.context.tolist()] == [[[3, 2]], [[5, 4]], [[8, 7]]]
    with pytest.raises(ProblemError, match="no column is named 'a'"):
        create_choice_problem({"cost": [[2.0, 3]], "names": ["b", "c"]})


@pytest.mark.parametrize("path", sorted(POLICIES.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_shipped_worlds_name_their_columns(path):
    assert tuple(np.load(path)["names"]) == load_shipped_problem(path.parent.name).structure.names


@pytest.mark.parametrize("cost", [[[0, 1]], [[True, 2.5]], np.array([[True, False]])])
def test_booleans_are_not_read_as_costs(cost):
    with pytest.raises(ProblemError, match=r"could be costs or booleans|must contain numbers"):
        create_choice_problem({"cost": cost}, [{"name": name, "cost": 5} for name in "ab"])


def test_problem_with_no_table_of_worlds_imports_neither_pandas_nor_networkx(tmp_path):
    np.savez(tmp_path / "w.npz", cost=COSTS)
    load_files(tmp_path, TOML.replace("worlds.csv", "w.npz"))
    code = "import sys, metaplan_compiler as m; m.load_problem('problem.toml'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"pandas", "networkx"}.intersection(modules)
