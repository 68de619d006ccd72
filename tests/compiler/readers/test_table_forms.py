"""Random problems give the same result as CSV files in several dialects, as data frames and as lists of dicts."""

import csv
import random
from math import inf

import numpy as np
import pandas as pd
import pytest

from metaplan_compiler import Problem

WORLD_COUNT = 4
WORDS = ("007", "NA", "null", "1e3", "café", "x-y", "TRUE", "o'k", "12")
SPACED_WORDS = ("van Dijk", "Smith, J", 'the "dock"', "a;b")
# delimiter, decimal mark, list separator, encoding, header style, rows above the header
DIALECTS = {
    "excel": (",", ".", " ", "utf-8-sig", str.title, []),
    "european": (";", ",", "; ", "utf-8-sig", str.upper, [["Depot report"], []]),
    "tabs": ("\t", ".", ", ", "utf-8", " {} ".format, [[]]),
}
HEADERS = {"cost": "cost (EUR)", "value": "values", "effort": "effort [s]", "valid_until": "valid until", "uses": "use"}


def generate_problem(rng, kind):
    """Return the keys of a problem, and its tables as lists of dicts."""
    names, labels = rng.sample(WORDS + SPACED_WORDS, rng.randint(3, 6)), rng.sample(WORDS + SPACED_WORDS, 4)
    maximise = kind != "path" and rng.random() < 0.5
    cost_key, sign = ("value", -1) if maximise else ("cost", 1)

    def generate_number():
        return rng.choice([rng.randint(2, 2000), rng.randint(200, 9999) / 100, rng.uniform(2, 9)])

    def generate_row(name, earlier_names):
        row = {"name": name, cost_key: sign * generate_number(), "effort": generate_number()}
        if kind == "path":
            row["from"], row["to"] = rng.sample(labels, 2)
        elif kind != "plans":
            row["uses"] = rng.sample(labels, rng.randint(1, 3))
        if earlier_names and rng.random() < 0.4:
            row["requires"] = rng.sample(earlier_names, rng.randint(1, len(earlier_names)))
        return row

    subproblems = [generate_row(name, names[:index]) for index, name in enumerate(names)]
    masters = {"path": {"kind": kind, "directed": False}, "plans": {"kind": kind, "plans": [[name] for name in names]}}
    keys, tables = {"maximise": maximise, "master": masters.get(kind, "packing")}, {"subproblems": subproblems}
    if kind == "declared":
        for row in subproblems[1:]:
            row |= {"outcomes": [row.pop(cost_key), sign * inf], "probabilities": [0.25, 0.75]}
            row |= rng.choice([{}, {"effort": [generate_number(), 1.5]}, {"valid_until": [generate_number(), inf]}])
        return keys | {f"failure_{cost_key}": 5}, tables
    tables["offers"] = []
    for world in range(WORLD_COUNT):
        for number in range(rng.randint(1, 3)):
            row = {"world": world, **generate_row(f"offer {number}", names)}
            row |= rng.choice([{"feasible": True}, {"feasible": False}, {"outcome": sign * generate_number()}])
            row |= rng.choice([{"load": generate_number()}, {"load": -0.5, "urgent": True, "chance": 0.25}])
            tables["offers"].append(row | ({"plans": [rng.choice(names), row["name"]]} if kind == "plans" else {}))
    if kind == "path":
        nodes = sorted({row[key] for row in subproblems for key in ("from", "to")})
        worlds = [*range(WORLD_COUNT), *rng.choices(range(WORLD_COUNT), k=3)]
        tables["queries"] = [
            {"world": world, "start": rng.choice(nodes), "goal": rng.sample(nodes, rng.randint(1, 2))}
            for world in worlds
        ]
    return keys | {"worlds": {"feasible": np.ones((WORLD_COUNT, len(names)), bool)}}, tables


def write_spreadsheet(rows, path, dialect):
    delimiter, decimal_mark, separator, encoding, format_header, leading_rows = DIALECTS[dialect]

    def format_cell(value):
        if isinstance(value, list):
            return (
                str(value)
                if any(" " in str(x) or x == "a;b" for x in value)
                else separator.join(map(format_cell, value))
            )
        if isinstance(value, bool):
            return str(value).upper()
        return str(value).replace(".", decimal_mark) if isinstance(value, float) else str(value)

    keys = list(dict.fromkeys(key for row in rows for key in row))
    header = [key if key in ("load", "urgent") else format_header(HEADERS.get(key, key)) for key in keys]
    lines = [[*(format_cell(row.get(key, "")) for key in keys), "checked, by hand"] for row in rows]
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([*leading_rows, [*header, "user"], *lines, [""] * len(header)])
    return path


def convert_table(rows, form, path):
    if form in DIALECTS:
        return write_spreadsheet(rows, path, form)
    frame = pd.DataFrame(rows)
    if form == "arrays":
        return frame.map(lambda cell: np.array(cell) if isinstance(cell, list) else cell)
    if form == "to_csv":
        frame.to_csv(path)
        return path
    return frame.to_dict("records") if form == "records" else frame


@pytest.mark.parametrize("kind", ["path", "packing", "plans", "declared"])
@pytest.mark.parametrize("seed", range(3))
def test_every_form_gives_the_same_problem(seed, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("metaplan_compiler.readers.problem_file.SAMPLED_WORLD_COUNT", 20)
    keys, tables = generate_problem(random.Random(f"{kind} {seed}"), kind)
    expected = Problem(**keys, **tables)
    for row, subproblem in zip(tables["subproblems"], expected.subproblems, strict=True):
        assert (subproblem.name, list(subproblem.uses or ())) == (row["name"], row.get("uses", []))
    for row, offer in zip(
        tables.get("offers", ()), expected.worlds.iter_offers() if expected.worlds else (), strict=True
    ):
        assert offer.cost == row.get("cost", -row.get("value", 0)) and offer.features["load"] == row["load"]
    for form in ("frame", "arrays", "records", "to_csv", *DIALECTS):
        sources = {key: convert_table(rows, form, tmp_path / f"{key}.csv") for key, rows in tables.items()}
        actual = Problem(**keys, **sources)
        assert actual.fingerprint == expected.fingerprint, form
        for first, second in zip(actual.subproblems, expected.subproblems, strict=True):
            assert repr(vars(first) | {"location": ""}) == repr(vars(second) | {"location": ""}), form
