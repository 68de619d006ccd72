import numpy as np

from metaplan_compiler.problem.query_instances import Offer, QueryInstance
from metaplan_compiler.problem.worlds import Worlds
from metaplan_compiler.simulation.simulator import SimulatedHost


def test_columns_include_offers_and_are_views_without_them():
    instances = QueryInstance(offers=(Offer("offer", outcome=3.0, effort=4.0),)), QueryInstance()
    worlds = Worlds(*np.ones((3, 2, 1)), query_instances=instances)
    host = SimulatedHost(worlds, 0)
    assert (host.solve_subproblem(1), host.effort, host.observations[1][1]) == (3, 4, np.inf)
    assert np.shares_memory(SimulatedHost(worlds, 1).costs, worlds.cost)
