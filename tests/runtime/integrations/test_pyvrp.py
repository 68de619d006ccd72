import pickle

import pytest
import pyvrp
from pyvrp.stop import MaxIterations, MultipleCriteria

from domains import routing
from metaplan import UsageError
from metaplan.integrations.pyvrp import RecordRun


@pytest.fixture
def routing_data():
    return routing.generate_instance(99)


def test_criterion_resets_after_another_stopped_the_solve(routing_data):
    record = RecordRun(4)
    for iteration_limit in (0, 0, 3, 3):  # equal costs, so that only the solve's identity differs
        result = pyvrp.solve(routing_data, MultipleCriteria([record, MaxIterations(iteration_limit)]))
        assert result.num_iterations == record.iteration_count == iteration_limit
    assert pickle.loads(pickle.dumps(record)).steps == record.steps


def test_criterion_rejects_overlapping_solves(routing_data):
    record = RecordRun(4)
    with pytest.raises(UsageError, match="another running solve"):
        pyvrp.solve(routing_data, lambda cost: record(cost) or pyvrp.solve(routing_data, record))


def test_record_run_includes_last_iteration_and_resets():
    record = RecordRun(1000)
    for costs in ([2**63 - 1, 90, 90, 80, 80, 80], [95, 70, 70]):
        assert not any(map(record, costs))
        assert record.steps == ([(1, 90), (3, 80), (5, 80)] if len(costs) > 3 else [(0, 95), (1, 70), (2, 70)])
