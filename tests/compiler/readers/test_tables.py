from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metaplan_compiler import ProblemError
from metaplan_compiler.readers.cells import parse_list, parse_number_list
from metaplan_compiler.readers.tables import read_table

KEYS = ("name", "cost", "outcomes")


def read_csv_text(directory, text):
    (directory / "table.csv").write_bytes(text.encode())
    return read_table("table.csv", directory, KEYS)


@pytest.mark.parametrize("items", [["a"], ["van Dijk", "O'Neil", 'a,"b"'], []])
@pytest.mark.parametrize("convert", [list, tuple, set, np.array, lambda items: list(np.array(items))])
def test_list_written_by_pandas_is_parsed(convert, items):
    assert sorted(parse_list(str(convert(items)))) == sorted(parse_list(convert(items))) == sorted(items)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, ["a", "b"]) for cell in ("a b", "a, b", "a,b", "a;b", "a | b", "[a, b]", '["a","b"]', "a, b,")),
        ("(1,2) slot[3,4]", ["(1,2)", "slot[3,4]"]),
        ("[['a', 'b'], ['c']]", [["a", "b"], ["c"]]),
        ("O'Neil D'Arcy", ["O'Neil", "D'Arcy"]),
    ],
)
def test_typed_list_is_parsed(cell, expected):
    assert parse_list(cell) == expected


def test_known_name_is_not_split():
    assert [parse_list(cell, {"a b", "c,d", "e"}) for cell in ("a b", "c,d e")] == [["a b"], ["c,d", "e"]]


@pytest.mark.parametrize(("cell", "message"), [("van Dijk, bo", "quote each"), (str(np.arange(2000)), "truncated")])
def test_ambiguous_list_is_rejected(cell, message):
    with pytest.raises(ValueError, match=message):
        parse_list(cell)


@pytest.mark.parametrize("cell", ["1,5 inf", "1,5; inf", "1.5,inf", "1.5, inf", "[1.5, inf]", "[1.5 inf]"])
def test_number_list_is_parsed(cell, tmp_path):
    table = read_csv_text(tmp_path, f"name\toutcomes\na\t{cell}\n")
    assert table.parse_cells("outcomes", lambda cell: parse_number_list(cell, table.raw.decimal_mark)) == [[1.5, inf]]


def test_headers_are_normalized_and_other_columns_are_listed(tmp_path):
    table = read_csv_text(tmp_path, ", Names ,Cost (EUR),cots\n0,007,2,x\n")
    assert (table.keys, table.other_columns, table.parse_cells("name", str)) == (["name", "cost"], ["cots"], ["007"])


def test_named_index_is_a_column():
    frame = pd.DataFrame({"cost": [2.0]}, index=pd.Index(["a"], name="Name"))
    assert read_table(frame, Path(), KEYS).parse_cells("name", str) == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,cost,Costs (EUR)\na,1,2\n", r"'cost' and 'Costs \(EUR\)'"),
        ("name,cost\na,1\nb", "line 3: it has 1 cells"),
        ("name,cost\na,1,5\nb\n", "line 2: it has 3 cells"),
        ("name,cost\nb\na,1,5\n", "line 2: it has 1 cells"),
        ('name,cost\n"a,b"\nc,1\n', "line 2: it has 1 cells"),
        ("name,cost\na,1\x002\n", "line 2: it contains a NUL"),
        ('name,cost\n"a\nb",1\n\nc,x\n', "line 5, column 'cost': 'x'"),
        ("\rname,cost\nc,x\nd,1\n", "line 3, column 'cost': 'x'"),
        ("title\nname,cost\n,\nc,x\n", "line 4, column 'cost': 'x'"),
    ],
)
def test_malformed_table_is_rejected(text, message, tmp_path):
    with pytest.raises(ProblemError, match=message):
        table = read_csv_text(tmp_path, text)
        table.parse_cells("cost", table.parse_value)
