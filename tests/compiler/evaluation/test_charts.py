import pytest

from metaplan_compiler import Problem, ProblemError
from metaplan_compiler.evaluation.charts import read_node_coordinates


def create_problem(directory, table, **keys):
    (directory / "nodes.csv").write_text(table)
    arcs = [{"name": "a", "from": "S", "to": "G", "cost": 1.0}]
    master = {"kind": "path", "directed": True}
    return Problem(subproblems=arcs, master=master, worlds={"feasible": [[True]]}, folder=directory, **keys)


def test_node_table_is_matched_by_normalized_names(tmp_path):
    problem = create_problem(tmp_path, "Name;X (m);Y (m)\ns;0;0,5\nG;1;2\n")
    assert read_node_coordinates(problem) == {"S": [0, 0.5], "G": [1, 2]}


@pytest.mark.parametrize("table", ["id,lat,lon\nS,52.5,13.4\n", "name,x,y\nS,0,0\nG,left,top\n"])
def test_invalid_node_table_is_an_error_only_if_the_problem_names_it(table, tmp_path):
    assert read_node_coordinates(create_problem(tmp_path, table)) is None
    with pytest.raises(ProblemError, match=r"nodes\.csv"):
        read_node_coordinates(create_problem(tmp_path, table, nodes="nodes.csv"))
