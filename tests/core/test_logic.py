"""Placement, alignment, credit, watermarks and fencing, each on its own."""

from datetime import datetime

import pytest

from waterspout import Bolt, StateError, Topology
from waterspout.core import messages as m
from waterspout.core.barriers import Aligned, Inbox
from waterspout.core.flow import CACHED_ROWS, Pace, Window
from waterspout.core.lifecycle import Lifecycle
from waterspout.core.manifest import TaskRecord
from waterspout.core.placement import Placement
from waterspout.runtime.checkpoints import Checkpoints, Superseded
from waterspout.runtime.gate import Gate
from waterspout.testing import ListSpout, TopologyHarness
from waterspout.testing.memory import MemoryDeadLetters, MemoryStorage


class Idle(Bolt):
    def execute(self, tup):
        pass


def plan_of(parallelism=1, tasks=None, **settings):
    topology = Topology("placed", **settings)
    topology.spout("z", ListSpout([], ["n"]))
    topology.bolt("a", Idle(), parallelism, tasks).shuffle("z")
    return topology.compile()[0]


@pytest.mark.parametrize(
    ("tasks", "parallelism", "sizes"), [(5, 3, [2, 2, 1]), (12, 8, [2, 2, 2, 2, 1, 1, 1, 1]), (2, 8, [1, 1])]
)
def test_tasks_are_placed_as_storm_places_them(tasks, parallelism, sizes):
    placement = Placement(plan_of(parallelism, tasks, workers=2))
    assert [len(seat.tasks) for seat in placement.seats] == [*sizes, 1]
    assert [task for seat in placement.seats for task in seat.tasks] == list(range(1, tasks + 2))
    assert [seat.worker for seat in placement.seats] == [index % 2 for index in range(len(sizes) + 1)]
    assert placement.tasks_of["z"] == range(tasks + 1, tasks + 2)


def test_max_task_parallelism_caps_tasks_and_executors():
    component = plan_of(8, 16, max_task_parallelism=3).components["a"]
    assert (component.executors, component.tasks) == (3, 3)


def test_a_sender_behind_its_barrier_waits_for_the_others_or_for_an_abandon():
    inbox = Inbox([1, 2])
    after, before = m.Parcel(1, [], 1, 0), m.Parcel(2, [], 1, 0)
    for sender, message in [(1, m.Barrier(1, 1)), (1, after), (2, before)]:
        inbox.put(sender, message)
    assert [inbox.take(9), inbox.take(9)] == [(2, [before]), None]
    inbox.put(2, m.Barrier(2, 1))
    assert [inbox.take(9), inbox.take(9)] == [Aligned(1), (1, [after])]

    inbox.put(1, m.Barrier(1, 2))
    inbox.put(1, after)
    assert inbox.take(9) is None
    inbox.abandon(2)
    inbox.put(2, m.Barrier(2, 2))
    assert [inbox.take(9), inbox.take(9)] == [(1, [after]), None]


@pytest.mark.parametrize(
    ("takes_frames", "blocked_seconds", "window_rows"), [(False, 0, 100), (True, 0, 1000), (True, 0.1, 300)]
)
def test_a_window_holds_a_tenth_of_a_second_and_for_slow_frames_a_second(takes_frames, blocked_seconds, window_rows):
    pace, credits = Pace(0, [1], takes_frames), []
    for _ in range(100):
        pace.measure(100, 0.1, blocked_seconds)
        credits.append(pace.credit(1, 100, 0))
    assert [credit for credit in credits if credit][-1].window_rows == pytest.approx(window_rows, rel=0.02)


@pytest.mark.parametrize(("fits_cache", "window_rows"), [(True, CACHED_ROWS), (False, 100_000)])
def test_a_window_can_be_held_to_the_cache(fits_cache, window_rows):
    pace, credits = Pace(0, [1], takes_frames=False), []
    for _ in range(100):
        pace.measure(1000, 0.001, 0)
        credits.append(pace.credit(1, 1000, 0, fits_cache))
    assert [credit for credit in credits if credit][-1].window_rows == pytest.approx(window_rows, rel=0.02)


class Clock(Bolt):
    outputs = ("time",)
    event_time = "time"

    def execute(self, tup):
        pass

    def on_watermark(self, time):
        self.emit(time)


def test_the_watermark_is_the_least_over_senders_that_are_not_idle_and_reaches_every_task():
    topology = Topology("time")
    topology.spout("left", ListSpout([], ["time", "key"]))
    topology.spout("right", ListSpout([], ["time", "key"]))
    topology.bolt("clock", Clock(), parallelism=3).fields("left", "key").fields("right", "key")
    run = TopologyHarness(topology, {"left": [(50, "a")], "right": []})
    assert run.emitted("clock") == []
    run.feed("right", [(datetime(1970, 1, 1, 0, 0, 20), "a"), (None, "a")])
    assert run.emitted("clock") == [(20,)] * 3
    run.checkpoint()
    run.crash()
    run.advance(10)
    assert run.emitted("clock")[3:] == [(20,)] * 3 + [(50,)] * 3


def test_a_promised_watermark_passes_through_other_bolts():
    class Promise(Bolt):
        outputs = ("time",)

        def execute(self, tup):
            self.emit_watermark(tup.time)

    class Drop(Idle):
        outputs = ("time",)

    topology = Topology("time")
    topology.spout("times", ListSpout([], ["time"]))
    topology.bolt("promise", Promise()).shuffle("times")
    topology.bolt("drop", Drop(), parallelism=2).shuffle("promise")
    topology.bolt("clock", Clock()).shuffle("drop")
    assert TopologyHarness(topology, {"times": [7]}).emitted("clock") == [(7,)]


@pytest.mark.parametrize("successor_checkpoints", [0, 3])
def test_a_superseded_coordinator_can_store_nothing(successor_checkpoints):
    plan, storage = plan_of(), MemoryStorage()

    def store(checkpoints, epoch):
        saved = [m.Saved(executor, epoch, [TaskRecord(has_state=epoch % 2 == 0)], []) for executor in (0, 1)]
        checkpoints.store(Placement(plan), epoch, saved)

    old, new = (Checkpoints("n", storage, MemoryDeadLetters()) for _ in range(2))
    old.claim(plan)
    assert new.claim(plan).incarnation == 2
    for epoch in range(1, successor_checkpoints + 1):
        store(new, epoch)
    with pytest.raises(Superseded):
        store(old, 9)
    assert Checkpoints("n", storage, MemoryDeadLetters()).claim(plan).epoch == successor_checkpoints


def test_a_newer_format_is_refused_by_name():
    storage = MemoryStorage()
    Checkpoints("n", storage, MemoryDeadLetters()).claim(plan_of())
    storage.files = {name: data[:4] + b"\x02" + data[5:] for name, data in storage.files.items()}
    with pytest.raises(StateError, match="format version 2"):
        Checkpoints("n", storage, MemoryDeadLetters()).claim(plan_of())


def test_the_batch_hint_follows_each_receivers_share():
    gate = Gate(None, {executor: Window(1000, 2**30) for executor in range(11)})
    assert gate.batch_rows() == 500
    gate.spend(10_000, {executor: m.Parcel(1, [], 1000, 0) for executor in range(10)})
    assert gate.batch_rows() == pytest.approx(5000, rel=0.01)


def test_after_an_abandoned_checkpoint_the_next_waits_for_the_stuck_executor():
    class Effects(list):
        broadcast = list.append

        def stuck(self, laggards, seconds, abandoned):
            self.append(laggards)

    effects = Effects()
    lifecycle = Lifecycle(Placement(plan_of()), effects, restored_epoch=0)
    for report, now in [
        (m.Prepared(0), 0),
        (m.Prepared(1), 0),
        (None, 1),
        (m.Saved(1, 1, [], []), 2),
        (None, 11),
        (None, 99),
    ]:
        lifecycle.hear(report, now) if report else lifecycle.advance(now)
    assert effects == [m.Begin(True), m.Checkpoint(1), [0], m.Abandon(1)]
    lifecycle.hear(m.Responsive(0), 100)
    assert effects[-1] == m.Checkpoint(2)
