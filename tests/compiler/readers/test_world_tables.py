from math import inf, nan

import numpy as np
import pandas as pd
import pytest

from metaplan_compiler import Problem, ProblemError

SUBPROBLEMS = [{"name": "a", "cost": 5}, {"name": "b", "cost": 7}]
CSV_DIALECTS = [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ",", "lineterminator": "\r"}, {"quoting": 1}]


def create_problem(worlds, **keys):
    return Problem(**{"subproblems": SUBPROBLEMS} | keys, master="choice", worlds=worlds)


def write_files(directory, *texts):
    paths = [directory / f"{index}.csv" for index in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text, "utf-8")
    return paths


def get_offer_rows(paths, *labels):
    problem = create_problem(
        paths, offers=[{"world": label, "name": "o", "cost": 2.5, "feasible": True} for label in labels]
    )
    return [row for row, instance in enumerate(problem.worlds.query_instances) if instance.offers]


@pytest.mark.parametrize("seed", range(4))
def test_every_form_of_a_table_gives_the_same_worlds(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "worlds.csv"
    costs, context = rng.choice([inf, nan, *rng.random(4) * 2000], (12, 2)), rng.normal(size=(12, 1))
    wide = (
        pd.DataFrame(np.c_[costs, context], columns=["a", "b", "x"])
        .rename_axis("world")
        .sample(frac=1, axis=1, random_state=seed)
    )
    long = wide.reset_index().melt("world", var_name="name", value_name="cost").set_index("world")
    for frame in (wide, long):
        frame.to_csv(path, **CSV_DIALECTS[seed])
        for source in (path, frame, frame.convert_dtypes(), frame.reset_index().to_dict("records")):
            worlds = create_problem(source, context=["x"]).worlds
            np.testing.assert_array_equal(np.c_[worlds.cost, worlds.context], np.c_[costs, context])


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.rename(columns=str.upper).convert_dtypes(),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_records(index=False),
    ],
)
def test_named_columns_in_a_dict_of_worlds_are_matched_by_name(convert):
    arrays = {"feasible": {"b": [True], "a": [False]}, "effort": {"b": [2], "a": [3]}, "context": {"y": [1], "x": [4]}}
    arrays = {key: convert(pd.DataFrame(columns)) for key, columns in arrays.items()}
    worlds = create_problem(arrays, context=["x", "y"]).worlds
    assert np.r_[worlds.cost, worlds.effort, worlds.context].tolist() == [[inf, 7], [3, 2], [4, 1]]


def test_columns_are_positional_if_the_frame_or_the_problem_has_no_names():
    worlds = create_problem({"cost": pd.DataFrame([[2.5, 3]]), "context": pd.DataFrame({"x": [4]})}, context=1).worlds
    assert np.c_[worlds.cost, worlds.context].tolist() == [[2.5, 3, 4]]


def test_frames_with_rows_in_different_orders_are_rejected():
    frame = pd.DataFrame({"a": [2.5, 3], "b": [4, 5.5]})
    with pytest.raises(ProblemError, match="differ in their rows"):
        create_problem({"cost": frame, "effort": frame[::-1]})


def test_masked_outcome_is_unsolved():
    worlds = create_problem({"cost": np.ma.array([[2.5, 3]], mask=[[True, False]])}).worlds
    np.testing.assert_array_equal(worlds.cost, [[nan, 3]])


def test_brackets_in_a_subproblem_name_are_not_a_unit():
    frame = pd.DataFrame({"Door (back)": [2.5], "DOOR (FRONT)": [3.5], "Ramp (m)": [4.5]})
    assert create_problem(frame, subproblems=["door (front)", "ramp"]).worlds.cost.tolist() == [[3.5, 4.5]]


@pytest.mark.parametrize("ending", ["", "\n\n", "\n,,\n"])
def test_long_table_of_booleans_is_read(ending, tmp_path):
    paths = write_files(tmp_path, "world,name,feasible\n2,b,True\n1,a,False\n2,a,True" + ending)
    np.testing.assert_array_equal(create_problem(paths).worlds.cost, [[5, 7], [inf, nan]])


def test_boolean_context_row_is_one_or_zero(tmp_path):
    paths = write_files(tmp_path, "world,name,feasible\n1,a,yes\n1,wet,yes\n2,b,no\n2,wet,no\n")
    assert create_problem(paths, context=["wet"]).worlds.context.tolist() == [[1], [0]]


@pytest.mark.parametrize("text", ["world,name,cost\n01,007,2.5\n1,7,3.5\n", "world,007,7\n01,2.5,\n1,,3.5\n"])
def test_labels_that_look_like_numbers_stay_text(text, tmp_path):
    offers = [{"world": "01", "name": "o", "cost": 2.5, "feasible": True}]
    worlds = create_problem(write_files(tmp_path, text), subproblems=["007", "7"], offers=offers).worlds
    np.testing.assert_array_equal(worlds.cost, [[2.5, nan], [nan, 3.5]])
    assert [len(instance.offers) for instance in worlds.query_instances] == [1, 0]


@pytest.mark.parametrize(
    "last_label", ["day 199", "DAY 0 ", "D\xe4y", "a label that is longer than any of the first ones"]
)
def test_labels_of_a_table_with_many_rows_are_whole(last_label, tmp_path):
    rows = "".join(f"Day {world},a,{world + 2}\n" for world in range(400))
    paths = write_files(tmp_path, f"world,name,cost\n{rows}{last_label},B,0.5\n,,\n")
    row = {"day 199": 199, "DAY 0 ": 0}.get(last_label, 400)
    costs = create_problem(paths).worlds.cost
    assert costs[:400, 0].tolist() == list(range(2, 402)) and np.flatnonzero(costs[:, 1] == 0.5).tolist() == [row]
    assert get_offer_rows(paths, last_label.upper()) == [row]


def test_other_booleans_are_ignored_if_a_long_table_states_infeasibility(tmp_path):
    problem = create_problem(write_files(tmp_path, "world,name,cost,cached\n1,a,2,yes\n1,b,inf,no\n"))
    assert list(problem.ignored_columns.values()) == [["cached"]]


def test_offers_join_by_label_across_files(tmp_path):
    paths = write_files(tmp_path, "world,a,b\n1,2,3\nÉté,2,3\n", "world,name,cost\n0,a,2\nday,a,2\nDAY ,b,3\n")
    assert get_offer_rows(paths, 1, "e\u0301te\u0301", "Day") == [0, 1, 3]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["world,a,b\n1,2,3\n", "world,a,b\n1,2,3\n"], r"\[0, 1\].* are both '1'"),
        (["a,b\n2,3\n2,3\n", "world,a,b\n1,2,3\n"], r"\[1, 2\].* are both '1'"),
        (["world,a,b\nx,2,3\nx,2,3\n"], "there is no world '1'"),
    ],
)
def test_ambiguous_world_label_is_rejected(texts, message, tmp_path):
    with pytest.raises(ProblemError, match=message):
        get_offer_rows(write_files(tmp_path, *texts), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,A\n2,3,4\n", "'a' and 'A'"),
        ('a,b\n1.000,"2,5"\n', "line 2, column 'a'.*decimals or thousands"),
        ("a,b\nTRUE,2\n2.5,3\n", "world 2, sub-problem 'a': it must be TRUE or FALSE"),
        ("world,name,cost\nx,a,2\nX,A,3\n", "line 3: its name appears twice"),
        ("world,name,value,feasible\n1,a,2,yes\n", "so write 'cost'"),
        ("world,name,cost,feasable\n1,a,2,yes\n1,b,3,no\n", "column 'feasable': it has booleans"),
        ("world,name,cost,ok\n1,a,2,1\n1,b,3,0\n", "column 'ok': it has booleans"),
        ("a,b\n2,3\n4\n", "line 3: it has 1 cells"),
        ('note,a,b\nx,2,3\n"y,z",4\n', "line 3: it has 2 cells"),
    ],
)
def test_ambiguous_table_is_rejected(text, message, tmp_path):
    with pytest.raises(ProblemError, match=message):
        create_problem(write_files(tmp_path, text))


def test_size_is_checked_before_the_cells_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("metaplan_compiler.problem.worlds.MAX_CELLS", 5)
    frame = pd.DataFrame({"a": ["not a number"] * 3, "b": 1.5})
    for source in (frame, write_files(tmp_path, frame.to_csv()), {"cost": frame}, {"cost": frame.to_numpy()}):
        with pytest.raises(ProblemError, match="6 values are over the limit of 5"):
            create_problem(source)


def test_integer_world_label_is_one_world_with_or_without_a_decimal_point(tmp_path):
    paths = write_files(tmp_path, "world,name,cost\n1,a,2\n1.0,b,3\nv1,a,4\nv1.0,b,5\n")
    np.testing.assert_equal(create_problem(paths).worlds.cost, [[2, 3], [4, nan], [nan, 5]])


def test_set_of_queries_is_read_in_sorted_order():
    arcs = [{"name": node, "from": "hub", "to": node, "cost": 2} for node in "abcdefgh"]
    keys = {"master": {"kind": "path", "directed": False}, "worlds": {"feasible": [[True] * 8]}}
    problem = Problem(subproblems=arcs, queries={(node, "hub") for node in "abcdefgh"}, **keys)
    assert [query.start for query in problem.query_assigner.training_queries] == list("abcdefgh")
