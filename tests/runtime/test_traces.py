import json

import pytest
from traces import POLICY_PATHS, TRACES_PATH, record_trace


@pytest.mark.parametrize("path", POLICY_PATHS)
def test_decisions_match_the_recorded_trace(path):
    assert record_trace(path) == json.loads(TRACES_PATH.read_text())[path]
