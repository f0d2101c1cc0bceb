from collections import Counter
from datetime import datetime, timedelta
from math import nan

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import Topology, TopologyError
from waterspout.bolts import Join, Map
from waterspout.testing import ListSpout, TopologyHarness

LAG = 5
EVENTS = st.lists(
    st.tuples(
        st.sampled_from(["left", "right"]), st.none() | st.integers(0, 3), st.integers(0, 40), st.integers(0, LAG)
    ),
    max_size=40,
)


def harness(join, reads_late=False, **options):
    topology = Topology("join", workers=2)
    topology.spout("left", ListSpout([], ["key", "time", "id"]))
    topology.spout("right", ListSpout([], ["key", "time", "id"]))
    topology.bolt("join", join, parallelism=2).fields("left", "key").fields("right", "key")
    if reads_late:
        topology.bolt("late", Map(len)).shuffle("join", stream="late")
    return TopologyHarness(topology, {"left": [], "right": []}, **options)


@given(
    EVENTS, st.sampled_from(["inner", "left"]), st.integers(0, 8), st.integers(0, 40), st.integers(1, 4), st.integers()
)
def test_a_join_equals_the_batch_answer_with_shuffled_arrival_and_a_crash(events, how, within, crash_at, tasks, seed):
    run = harness(Join(within, how=how, time="time", lag=LAG), seed=seed)
    arrivals = sorted(enumerate(events), key=lambda event: event[1][2] + event[1][3])
    for position, (id, (side, key, time, _)) in enumerate(arrivals):
        if position == crash_at // 2:
            run.checkpoint()
        run.feed(side, [(key, time, id)])
        if position == crash_at:
            run.crash(tasks={"join": tasks})
    run.finish()

    schema = {"key": pl.Int64, "time": pl.Int64, "id": pl.Int64}
    left, right = (
        pl.DataFrame([(key, time, id) for id, (of, key, time, _) in arrivals if of == side], schema, orient="row")
        for side in ("left", "right")
    )
    expected = left.join(right, on="key").filter((pl.col("time") - pl.col("time_right")).abs() <= within)
    if how == "left":
        expected = pl.concat([expected, left.join(expected, on="id", how="anti")], how="diagonal")
    assert Counter(run.emitted("join")) == Counter(expected.rows()) and not run.dead_letters


@pytest.mark.parametrize("reads_late", [True, False])
def test_an_unmatched_left_leaves_on_time_its_memory_is_freed_and_a_late_tuple_is_kept_apart(reads_late):
    run = harness(Join(10, how="left", time="time"), reads_late)
    run.feed("left", [("a", 0, 1), ("b", 11, 2)])
    assert run.emitted("join") == []
    run.feed("right", [("c", 11, 3)])
    assert run.emitted("join") == [("a", 0, 1, None, None)]
    assert not any("a" in bolt.keyed for bolt in run.instances("join"))
    run.checkpoint()
    run.crash()
    run.feed("right", [("a", 5, 4)])
    late = {"key": "a", "time": 5, "id": 4}
    assert run.emitted("join", "late") == [("right", late)] * reads_late
    assert [letter["value"] for letter in run.dead_letters] == [late] * (not reads_late)


def test_without_a_time_field_arrival_counts():
    run = harness(Join(10, how="left"))
    run.feed("left", [("a", None, 1), ("b", None, 2)])
    run.advance(9)
    run.feed("right", [("a", None, 3)])
    run.advance(2)
    run.feed("right", [("b", None, 4)])
    assert run.emitted("join") == [("a", None, 1, None, 3), ("b", None, 2, None, None)]


def test_a_join_needs_two_inputs():
    topology = Topology("join")
    topology.spout("left", ListSpout([], ["key"]))
    topology.bolt("join", Join(1)).fields("left", "key")
    with pytest.raises(TopologyError, match="two inputs"):
        topology.compile()


@pytest.mark.parametrize("reads", [lambda moment: moment, datetime.timestamp])
def test_times_that_lie_exactly_on_a_bound_are_within_it(reads):
    run = harness(Join(0.1, time="time", lag=0.3))
    for id in range(20):
        times = [
            reads(datetime(2024, 5, 1) + timedelta(seconds=id * 1.013 + pause)) for pause in (0.3, 0, 0.1, 0.100001)
        ]
        run.feed("left", [("other", times[0], id)])
        run.feed("right", [("another", times[0], id)])
        run.feed("left", [(id, times[1], id)])
        run.feed("right", [(id, times[2], id), (id, times[3], -1)])
    assert [row.id_right for row in run.emitted("join")] == list(range(20)) and not run.dead_letters


def test_a_nan_key_matches_nothing_and_a_tuple_without_a_time_is_a_dead_letter():
    run = harness(Join(10, how="left", time="time"))
    run.feed("left", [(nan, 0, 1), ((nan, "a"), 0, 2), ("a", None, 3), ("a", nan, 4)])
    run.feed("right", [(nan, 0, 5), ((nan, "a"), 0, 6)])
    run.finish()
    assert sorted((row.id, row.id_right) for row in run.emitted("join")) == [(1, None), (2, None)]
    assert [letter["value"]["id"] for letter in run.dead_letters] == [3, 4]


@pytest.mark.parametrize("within", [0, 0.5, 30])
def test_an_inner_join_frees_its_memory(within):
    run = harness(Join(within, time="time"))
    for time in range(1_700_000_000, 1_700_000_100):
        run.feed("left", [(time, time + 0.1, 0)])
        run.feed("right", [(time, time + 0.1, 0)])
    assert len(run.emitted("join")) == 100
    assert sum(len(bolt.keyed) for bolt in run.instances("join")) <= within * 1.125 + 2


@pytest.mark.parametrize(
    ("left", "right"), [(["key", "n", "n_right"], ["key", "n"]), (["key", "n"], ["key", "n_right", "n"])]
)
def test_two_fields_of_one_name_are_refused(left, right):
    topology = Topology("join")
    topology.spout("left", ListSpout([], left))
    topology.spout("right", ListSpout([], right))
    topology.bolt("join", Join(1)).fields("left", "key").fields("right", "key")
    with pytest.raises(TopologyError, match="two fields 'n_right'"):
        topology.compile()


def test_a_bound_that_is_no_number_of_seconds_is_refused():
    with pytest.raises(TopologyError, match="within of Join must be a number of seconds"):
        Join(timedelta(seconds=5))


@pytest.mark.parametrize(("right_key", "warns"), [("1", True), (2.5, False), (None, False)])
def test_text_keys_on_one_side_only_get_a_warning(right_key, warns, capfd):
    topology = Topology("join")
    topology.spout("left", ListSpout([(1, 0)], ["key", "time"]))
    topology.spout("right", ListSpout([(right_key, 0)], ["key", "time"]))
    topology.bolt("join", Join(5, time="time")).fields("left", "key").fields("right", "key")
    topology.run()
    assert ("keys are like 1 and the right ones like '1'" in capfd.readouterr().err) == warns
