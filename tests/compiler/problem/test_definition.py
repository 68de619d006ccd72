"""The problem's definition, and the stored forms that must not change."""

import json
from dataclasses import FrozenInstanceError, replace
from math import nan

import numpy as np
import pytest

from metaplan_compiler import Problem
from metaplan_compiler.problem.worlds import EpisodeTrace

OFFER = {"name": "x", "cost": 1.5, "features": {"load": 2.0}, "outcome": 1.0, "effort": 3.0}
INSTANCES = [{}, {"offers": [OFFER]}, {"offers": [OFFER, OFFER | {"name": "y"}]}]


@pytest.fixture
def problem():
    return Problem(subproblems=["a"], master="choice", worlds={"cost": [[2.0]] * 3, "situations": INSTANCES})


def test_definition_is_immutable(problem):
    with pytest.raises(FrozenInstanceError):
        problem.worlds = None


def test_fingerprint_is_stable(problem):
    assert problem.fingerprint == "1e63fac64d485845"


def test_stored_keys_of_query_instance_are_stable(problem):
    defaults = {"ends": None, "uses": None, "plans": None, "requires": [], "probe": False, "chance": None}
    stored = json.loads(json.dumps(problem.worlds.query_instances[1].to_dict()))
    assert stored == {"start": None, "goals": None, "offers": [OFFER | defaults]}


def test_mask_explored_hides_subproblems_and_offers(problem):
    traces = (None, *(EpisodeTrace(None, frozenset(), {index: 0.5}) for index in (0, 2)))
    masked = replace(problem.worlds, traces=traces).mask_explored()
    np.testing.assert_equal([masked.get_outcomes(row).tolist() for row in range(3)], [[2], [nan, 1], [2, 1, nan]])
