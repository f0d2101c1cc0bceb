"""At least once: anchoring, acking, failing and timing out."""

import ctypes
from collections import Counter

import polars as pl
import pytest

from tests.engine.parts import block_until
from waterspout import BatchBolt, Bolt, Failed, RunError, Spout, Topology
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness


class Fan(Bolt):
    outputs = ("n", "part")

    def execute(self, tup):
        for part in range(3):
            self.emit(tup.n, part)


class Judge(Bolt):
    auto_ack = False

    def __init__(self, fails=(), holds=()):
        self.fails, self.holds = fails, holds

    def execute(self, tup):
        if tuple(tup) in self.fails:
            self.fail(tup, "judged")
        # After a fail, this ack must count for nothing.
        if tuple(tup) not in self.holds:
            self.ack(tup)


def run_chain(items, *bolts, **settings):
    spout = ListSpout(items, ["n"], tracked=True, replay=False)
    spout.source.is_closed = False
    topology = Topology("chain", workers=2, **settings)
    topology.spout("bolt0", spout)
    for index, bolt in enumerate(bolts):
        topology.bolt(f"bolt{index + 1}", bolt, parallelism=2).shuffle(f"bolt{index}")
    return TopologyHarness(topology), spout.source


def test_one_tuple_failed_or_held_leaves_its_batch_mates_alone():
    run, source = run_chain(range(100), Fan(), Judge(fails=[(3, 1)], holds=[(5, 2)]))
    assert (sorted(source.acked), source.failed) == ([n for n in range(100) if n not in (3, 5)], [3])
    run.advance(30)
    assert (len(source.acked), source.failed) == (98, [3, 5])
    assert run.logs == ["Id 3 failed in 'bolt2': judged", "Id 5 timed out after 30 s, still held by 'bolt2'"]


def test_a_frame_with_an_id_is_one_tree():
    frames = [pl.DataFrame({"n": numbers}, {"n": pl.Int64}) for numbers in ([1, 2, 3], [4, 5, 6], [], [7, 8])]
    _, source = run_chain(frames, Fan(), Judge(fails=[(5, 0)], holds=[(8, 2)]))
    assert (sorted(source.acked), source.failed) == ([0, 2], [1])


def test_the_output_of_a_batch_bolt_anchors_to_its_whole_input():
    class Pass(BatchBolt):
        outputs = ("n",)

        def execute(self, batch):
            vars(self).setdefault("first_batch", batch["n"].to_list())
            self.emit_batch(batch)

    run, source = run_chain(range(8), Pass(), Judge(fails=[(0,)]))
    (mates,) = [bolt.first_batch for bolt in run.instances("bolt1") if 0 in bolt.first_batch]
    assert len(mates) > 1 and (sorted(source.failed), len(source.acked)) == (mates, 8 - len(mates))


def test_a_tuple_with_several_anchors_fails_all_their_trees():
    class Pair(Bolt):
        outputs = ("n",)
        auto_ack = False
        first = None

        def execute(self, tup):
            if self.first is None:
                self.first = tup
                return
            self.emit(self.first.n, anchors=[self.first, tup, tup])
            self.ack(self.first)
            self.ack(tup)
            self.first = None

    _, source = run_chain(range(8), Pair(), Judge(fails=[(2,)]))
    assert (sorted(source.failed), sorted(source.acked)) == ([2, 3], [0, 1, 4, 5, 6, 7])


def test_an_unanchored_tuple_is_outside_the_tree():
    class Loose(Bolt):
        outputs = ("n",)

        def execute(self, tup):
            self.emit(tup.n)
            self.emit(-1, anchors=[])
            self.emit(tup.n + 10)

    run, source = run_chain(range(4), Loose(), Judge(fails=[(-1,), (12,)]))
    run.checkpoint()
    assert (sorted(source.acked), source.failed, len(run.dead_letters)) == ([0, 1, 3], [2], 4)


class Keep(Bolt):
    outputs = ("n",)
    auto_ack = False
    transient = ("held",)
    held = []

    def execute(self, tup):
        if tup.n == "extend":
            self.extend_timeout(self.held[0])
        elif tup.n == "release":
            for held in self.held:
                self.ack(held)
        elif tup.n == "late anchor":
            self.emit(1, anchors=self.held)
        else:
            return self.held.append(tup)
        return self.ack(tup)


def test_a_timeout_can_be_extended_and_a_late_ack_is_ignored():
    keep = BoltHarness(Keep(), ["n"], message_timeout=10)
    keep.feed(1, 2)
    keep.advance(8)
    keep.feed("extend")
    keep.advance(8)
    keep.feed("release")
    assert (keep.failed, keep.acked) == ([2], ["extend", 1, "release"])
    with pytest.raises(RunError, match="no input that this task still holds"):
        keep.feed("late anchor")


def test_max_pending_gates_next_tuple():
    run, source = run_chain(range(100), Keep(), max_pending=5, message_timeout=10)
    assert len(run.emitted("bolt0")) == 5
    run.advance(10)
    assert (len(run.emitted("bolt0")), len(source.failed)) == (10, 5)


def test_an_ack_waits_for_the_checkpoint_but_its_slot_and_timeout_do_not():
    class Total(Bolt):
        def execute(self, tup):
            self.state["total"] = self.state.get("total", 0) + tup.n

    run, source = run_chain(range(20), Total(), max_pending=2)
    run.advance(100)
    assert (len(run.emitted("bolt0")), source.acked, source.failed) == (20, [], [])
    run.checkpoint()
    assert sorted(source.acked) == list(range(20))


def test_ids_open_at_the_restored_checkpoint_hear_fail():
    keep = BoltHarness(Keep(), ["n"])
    keep.feed(1, 2)
    keep.checkpoint()
    keep.crash()
    assert keep.failed == [1, 2]


class Counted(Spout):
    outputs = ("n",)
    transient = ("heard",)

    def __init__(self, count):
        self.count, self.heard = count, Counter()

    def next_tuple(self):
        for n in range(self.count):
            self.emit(n, id=("first", n))
            yield
        self.done()

    def ack(self, id):
        self.heard[id] += 1
        self.context.count("acked")

    def fail(self, id):
        self.heard[id] += 1
        self.context.count("failed")
        if id[0] == "first":
            self.emit(-1, id=("again", id[1]))

    def close(self):
        assert set(self.heard.values()) == {1}


def test_real_workers_tell_each_id_once_and_a_done_spout_replays():
    class FailSome(Bolt):
        def execute(self, tup):
            if tup.n % 100 == 0:
                raise Failed

    topology = Topology("replay", workers=2)
    topology.spout("counted", Counted(20_000), parallelism=2)
    topology.bolt("fan", Fan(), parallelism=2).shuffle("counted")
    topology.bolt("fail", FailSome(), parallelism=3).fields("fan", "part")
    assert topology.run().counters == {"acked": 40_000, "failed": 400}


def test_tuples_before_a_slow_one_are_acked_while_it_runs(tmp_path):
    class Waiting(Counted):
        def ack(self, id):
            super().ack(id)
            if id[1] == 4998:
                (tmp_path / "acked").touch()

    class Stall(Bolt):
        def execute(self, tup):
            if tup.n == 4999:
                block_until(tmp_path / "acked")

    topology = Topology("stall", message_timeout=120)
    topology.spout("counted", Waiting(5000))
    topology.bolt("stall", Stall()).shuffle("counted")
    assert topology.run().counters == {"acked": 5000}


def test_a_hook_that_holds_the_gil_is_no_dead_worker():
    class Hog(Bolt):
        def execute(self, tup):
            ctypes.PyDLL(None).sleep(4)

    topology = Topology("hog", workers=2, message_timeout=120)
    topology.spout("counted", Counted(1))
    topology.bolt("hog", Hog()).shuffle("counted")
    assert topology.run().counters == {"acked": 1}
