"""Tuples that leave each spout in order are never late, whatever lies between."""

import asyncio
from time import monotonic

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wait_for
from waterspout import BatchBolt, Bolt, Topology
from waterspout.bolts import Count, Filter, Join, Map, Sum, Tumbling, WindowAggregate
from waterspout.control import Run
from waterspout.core.watermarks import Upstream, Watermarks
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


def own_spout(task):
    return Upstream(frozenset(), frozenset([str(task)]))


def test_a_backlog_keeps_a_silent_trail_from_idling_but_not_for_ever():
    watermarks = Watermarks({3: [(1, 3), (2, 3)]}, own_spout, idle_seconds=10, now=0)
    moves = []
    for time in range(2000):
        watermarks.hear(3, {(1, 3): time}, {}, now=60)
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


def test_a_stall_stops_the_idle_clock_of_the_trails_through_it_and_no_others():
    watermarks = Watermarks({3: [(1, 3), (2, 3)], 4: [(4,)], 5: [(5,)]}, own_spout, idle_seconds=10, now=0)
    for task, trail, time in (3, (1, 3), 20), (3, (2, 3), 30), (4, (4,), 10), (5, (5,), 40):
        watermarks.hear(task, {trail: time}, {}, now=0)
    for now in range(3, 61):
        # Stalls that overlap count once.
        watermarks.excuse(range(1, 2), 2, now)
        watermarks.excuse(range(3, 4), 2, now)
    nothing_queued = [].__contains__
    assert watermarks.advance(60, nothing_queued) == 20
    assert watermarks.next_idle_at == 68
    assert watermarks.advance(68, nothing_queued) == 40


def windows_of_windows(first, *, side_input=False, **options):
    topology = Topology("chain")
    topology.spout("views", ListSpout([], ["page", "time"]))
    topology.spout("side", ListSpout([], ["page", "start", "end", "n"]))
    topology.bolt("pages", WindowAggregate(first, n=Count()), parallelism=3).fields("views", "page")
    between = topology.bolt("between", Filter(len), parallelism=2).shuffle("pages")
    if side_input:
        between.shuffle("side")
    topology.bolt("all", WindowAggregate(Tumbling(seconds=60, time="start"), n=Sum("n"))).global_("between")
    return TopologyHarness(topology, {"views": [], "side": []}, **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pause", [1, 30])
@pytest.mark.parametrize("time", ["time", None])
def test_windows_that_are_longer_than_the_idle_time_feed_further_ones(time, pause, seed):
    run = windows_of_windows(Tumbling(seconds=60, time=time), seed=seed)
    while run.now < 190:
        run.feed("views", [(page, run.now) for page in "abcdef"])
        run.advance(pause)
    assert ([tup.n for tup in run.emitted("all")], run.dead_letters) == ([360 // pause] * 3, [])


def test_a_raw_input_beside_window_results_holds_time_back_only_while_it_is_behind():
    run = windows_of_windows(Tumbling(seconds=60, time="time"), side_input=True)
    for second in range(0, 250, 5):
        run.feed("views", [("a", second)])
        if second > 100:
            run.feed("side", [("b", second, second, 0)] * 2)
        run.advance(5)
    assert ([tup.n for tup in run.emitted("all")], run.dead_letters) == ([12] * 4, [])


def test_a_promise_that_was_stored_does_not_outlive_the_code_that_made_it():
    class Promising(Bolt):
        outputs = ("time",)

        def execute(self, tup):
            self.emit(tup.time)
            if tup.time < 10:
                self.emit_watermark(tup.time)

    topology = Topology("promise")
    topology.spout("times", ListSpout([], ["time"]))
    topology.bolt("promise", Promising()).shuffle("times")
    topology.bolt("windows", WindowAggregate(Tumbling(seconds=10, time="time"), n=Count())).global_("promise")
    run = TopologyHarness(topology, {"times": [1]})
    run.checkpoint()
    run.crash()
    run.feed("times", [25])
    assert run.emitted("windows") == [(0, 10, 1)]


APP = """
    import sys, time
    from pathlib import Path
    from waterspout import Bolt, Spout, Topology
    from waterspout.bolts import Count, Tumbling, WindowAggregate

    class Times(Spout):
        outputs = ("time",)

        def next_tuple(self):
            # One task stays far behind the other.
            self.state["n"] = n = self.state.get("n", 0) + 1
            self.emit(n + 10**9 * self.context.task_index)
            if Path("enough").exists():
                self.done()

    class Parse(Bolt):
        outputs = ("time",)

        def execute(self, tup):
            if tup.time == 1000 and sys.argv[1] == "slow call":
                time.sleep(4)
                Path("enough").touch()
            self.emit(tup.time)

    windows = WindowAggregate(Tumbling(seconds=10_000, time="time"), n=Count())
    windows.idle_seconds = 3
    topology = Topology("stalls", workers=2)
    topology.spout("times", Times(), parallelism=2)
    topology.bolt("parse", Parse(), parallelism=2).shuffle("times")
    topology.bolt("windows", windows).global_("parse")
"""


@pytest.mark.usefixtures("ends_background_runs")
@pytest.mark.parametrize("cause", ["slow call", "pause"])
def test_a_stall_for_longer_than_the_idle_time_makes_nothing_late(cli, cause):
    cli("submit", cli.write("app.py", APP), "stalls", "--", cause)
    run = Run("stalls")
    if cause == "pause":
        wait_for(lambda: run.status()["checkpoint"])
        run.deactivate()
        paused_at = monotonic()
        wait_for(lambda: monotonic() > paused_at + 4)
        run.activate()
        cli.write("enough", "")
    wait_for(lambda: run.status()["status"] == "finished")
    assert not list(run.dead_letters())
