from math import inf

import pytest
from support import load_shipped_policy

from metaplan.kernels.inference.costs import NO_SAMPLE_COLUMN
from metaplan.state import episode_state


def test_offered_rows_follow_shared_rows_and_belong_to_one_episode():
    policy = load_shipped_policy("arcs4", 1)
    episode, other = policy.start(), policy.start()
    episode.offer("shortcut", 0.5, ends=("S", "G"), requires="SA", effort=3.0)
    table = episode.state.table
    assert [table.get_name(index) for index in range(table.row_count)] == [*policy.subproblems, "shortcut"]
    index = table.get_index("shortcut")
    assert (table.get_mean_cost(index), table.get_mean_effort(index)) == (0.5, 3.0)
    assert table.get_prerequisites(index) == (table.get_index("SA"),)
    columns = list(map(table.get_sample_column, range(table.row_count)))
    assert columns == list(table.list_sample_columns()) == [0, 1, 2, 3, NO_SAMPLE_COLUMN]
    assert not other.state.table.has_name("shortcut") and other.state.table.shared is table.shared
    episode.query("S", "G")
    assert table.row_count == 4 and not table.has_name("shortcut")


@pytest.mark.parametrize("history_size", [2000, -14])  # the second evicts the first offer's event
def test_explain_names_the_offers_of_earlier_queries(history_size, monkeypatch):
    monkeypatch.setattr(episode_state, "MAX_EVENT_HISTORY", history_size)
    episode = load_shipped_policy("arcs4", 0.1).start()
    for name in ("first", "second"):
        episode.query("S", "G")
        episode.offer(name, 0.0, ends=("S", "G"), chance=1.0)
        episode.tell(episode.ask(), inf)
    assert [decision.name for decision in episode.explain()] == ["first", "second"]
