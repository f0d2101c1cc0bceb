"""Tuples that leave each spout in order are never late, whatever lies between."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import BatchBolt, Bolt, Topology
from waterspout.bolts import Count, Filter, Join, Map, Tumbling, WindowAggregate
from waterspout.core.watermarks import Watermarks
from waterspout.testing import ListSpout, TopologyHarness


class Frames(BatchBolt):
    outputs = ("time",)

    def execute(self, batch):
        self.emit_batch(batch)


class Awaiting(Bolt):
    outputs = ("time",)

    async def execute(self, tup):
        await asyncio.sleep(0)
        self.emit(tup.time)


class Buffering(Bolt):
    outputs = ("time",)

    def execute(self, tup):
        self.state.setdefault("times", []).append(tup.time)

    def flush(self):
        for time in self.state.pop("times", ()):
            self.emit(time)


def windows_behind(hops, **options):
    topology = Topology("trails", workers=2)
    parse = topology.bolt("hop0", Map(lambda tup: int(tup.line), ["time"]), parallelism=2)
    for spout in "ab":
        topology.spout(spout, ListSpout([], ["line"]))
        parse.shuffle(spout)
    for number, (bolt, tasks, grouping) in enumerate(hops):
        getattr(topology.bolt(f"hop{number + 1}", bolt, parallelism=tasks), grouping)(f"hop{number}")
    topology.bolt("windows", WindowAggregate(Tumbling(seconds=10, time="time"), n=Count())).global_(f"hop{len(hops)}")
    return TopologyHarness(topology, {"a": [], "b": []}, **options)


HOPS = st.tuples(
    st.sampled_from([Filter(len), Frames(), Awaiting()]),
    st.integers(1, 3),
    st.sampled_from(["shuffle", "local_or_shuffle", "global_"]),
)


@given(
    st.lists(HOPS, max_size=2),
    st.lists(st.tuples(st.sampled_from("ab!"), st.integers(1, 30)), max_size=8),
    st.integers(),
)
def test_a_spout_that_runs_ahead_makes_nothing_late(hops, steps, seed):
    with windows_behind(hops, seed=seed) as run:
        sent = {"a": 0, "b": 0}
        for spout, count in steps:
            if spout == "!":
                run.checkpoint()
                run.crash()
            else:
                run.feed(spout, map(str, range(sent[spout], sent[spout] + count)))
                sent[spout] += count
        run.finish()
        assert (sum(tup.n for tup in run.emitted("windows")), run.dead_letters) == (sum(sent.values()), [])


@pytest.mark.parametrize("grouping", ["local_or_shuffle", "global_"])
def test_windows_close_once_every_possible_trail_is_past_them_or_idle(grouping):
    run = windows_behind([(Filter(len), 2, grouping)])
    run.feed("a", ["1", "25", "25"])
    assert run.emitted("windows") == []
    run.feed("b", ["11", "11"])
    assert run.emitted("windows") == [(0, 10, 1)]
    run.checkpoint()
    run.crash()
    run.advance(10)
    assert run.emitted("windows") == [(0, 10, 1), (10, 20, 2)]


def test_a_bolt_that_emits_outside_execute_is_not_waited_for_on_its_inputs_trails():
    run = windows_behind([(Buffering(), 1, "shuffle")])
    run.feed("a", ["1", "25"])
    run.checkpoint()
    assert run.emitted("windows") == [(0, 10, 1)]


def test_a_backlog_keeps_a_silent_trail_from_idling_but_not_for_ever():
    watermarks = Watermarks({3: [(1, 3), (2, 3)]}, idle_seconds=10, now=0)
    moves = []
    for time in range(2000):
        watermarks.hear(3, None, {(1, 3): time}, now=60)
        moves.append(watermarks.advance(60, has_queued=bool))
    assert moves[:999] == [None] * 999 and moves[-1] == 1999


def test_an_early_result_of_a_left_join_makes_no_later_one_late():
    class Watching(Bolt):
        event_time = "time"

        def execute(self, tup):
            pass

        def on_watermark(self, time):
            self.state.setdefault("times", []).append(time)

    topology = Topology("join")
    join = topology.bolt("join", Join(60, how="left", time="time"))
    for side in "left", "right":
        topology.spout(side, ListSpout([], ["key", "time"]))
        join.fields(side, "key")
    topology.bolt("watch", Watching()).global_("join")
    run = TopologyHarness(topology, {"left": [("a", 0), (None, 100)], "right": []})
    run.feed("right", [("z", 100)])
    assert run.instances("watch")[0].state["times"] == [40]
