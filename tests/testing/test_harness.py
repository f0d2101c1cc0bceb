import threading

import polars as pl
import pytest

from waterspout import BatchBolt, Bolt, Failed, RunError, Spout, StateError, Topology, WaterspoutError
from waterspout.bolts import Aggregate, Sum
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness


class Split(Bolt):
    outputs = ("word",)

    def execute(self, tup):
        if not tup.line:
            raise Failed("empty")
        for word in tup.line.split():
            self.emit(word)


class Count(Bolt):
    outputs = ("word", "count")

    def execute(self, tup):
        count = self.keyed[tup.word] = self.keyed.get(tup.word, 0) + 1
        self.emit(tup.word, count)


def word_count(count=None):
    topology = Topology("words", workers=2)
    topology.spout("lines", ListSpout(["replaced by the harness"], ["line"]))
    topology.bolt("split", Split(), parallelism=2).shuffle("lines")
    topology.bolt("count", count or Count(), parallelism=2).fields("split", "word")
    return topology


def test_one_bolt_shows_what_it_emitted_acked_and_failed():
    split = BoltHarness(Split(), ["line"])
    assert split.feed("a b", "") == [("a",), ("b",)]
    assert split.feed({"line": "c"})[0].word == "c"
    assert (split.acked, split.failed) == (["a b", {"line": "c"}], [""])


def test_a_stateful_bolt_acks_without_waiting_for_a_checkpoint():
    count = BoltHarness(Count(), ["word"], key="word")
    count.feed("a", "a")
    assert count.acked == ["a", "a"]
    assert count.bolt.keyed == {"a": 2}


def test_the_fake_clock_drives_ticks_and_timeouts():
    class Holder(Bolt):
        outputs = ("time",)
        auto_ack = False
        tick_seconds = 0.1

        def execute(self, tup):
            pass

        def tick(self):
            self.emit(self.context.now())

    holder = BoltHarness(Holder(), ["x"], start_time=100, message_timeout=5)
    holder.feed(1)
    holder.advance(0.3)
    assert holder.emitted() == [(100.1,), (100.2,), (100.3,)]
    assert holder.failed == []
    holder.advance(4.7)
    assert holder.failed == [1]


def test_a_crash_takes_back_what_it_replays():
    run = TopologyHarness(word_count(), {"lines": ["a b"]})
    run.checkpoint()
    run.feed("lines", ["a c"])
    run.crash(tasks={"count": 5})
    run.finish()
    assert sorted(run.emitted("count")) == [("a", 1), ("a", 2), ("b", 1), ("c", 1)]
    assert len(run.instances("count")) == 5


def test_state_in_an_attribute_is_found():
    class Forgetful(Bolt):
        total = 0

        def execute(self, tup):
            self.total += 1

    run = TopologyHarness(word_count(Forgetful()), {"lines": ["a"]})
    with pytest.raises(RunError, match=r"changes self\.total"):
        run.checkpoint()
    TopologyHarness(word_count(Forgetful()), {"lines": ["a"]}, named=False).finish()


def test_a_crash_shows_state_hidden_in_an_object():
    class Tally:
        total = 0

    class Hidden(Bolt):
        outputs = ("total",)

        def prepare(self):
            self.tally = Tally()

        def execute(self, tup):
            self.tally.total += 1
            self.emit(self.tally.total)

    hidden = BoltHarness(Hidden(), ["x"])
    hidden.feed(1, 2)
    hidden.checkpoint()
    hidden.crash()
    assert hidden.feed(3) == [(1,)]


def test_hooks_run_on_the_calling_thread_and_errors_keep_their_cause():
    class Probe(BatchBolt):
        def execute(self, batch):
            assert threading.current_thread() is threading.main_thread()
            raise KeyError(batch["x"].sum())

    with pytest.raises(RunError) as caught:
        BoltHarness(Probe(), ["x"]).feed(pl.DataFrame({"x": [1, 2]}))
    assert caught.value.__cause__.args == (3,)


def test_a_seed_repeats_its_interleaving_and_others_differ():
    def order(seed):
        run = TopologyHarness(word_count(), {"lines": [f"w{n} x" for n in range(60)]}, seed=seed)
        run.finish()
        return run.emitted("count")

    assert order(1) == order(1)
    assert order(1) != order(2)


def test_mistakes_in_a_test_are_named():
    with pytest.raises(WaterspoutError, match="Did you mean 'lines'"):
        TopologyHarness(word_count(), {"line": []})

    class Silent(Spout):
        outputs = ("x",)

        def next_tuple(self):
            pass

    topology = Topology("endless", message_timeout=0.03, checkpoint_seconds=0.001)
    topology.spout("silent", Silent())
    with pytest.raises(RunError, match="never calls done"):
        TopologyHarness(topology).finish()


def test_a_task_count_that_would_lose_state_is_refused():
    topology = Topology("own-state")
    topology.spout("numbers", ListSpout(range(3), ["n"]))
    run = TopologyHarness(topology)
    with pytest.raises(StateError, match="can't go from 1 to 2"):
        run.crash(tasks={"numbers": 2})


def test_an_aggregate_that_no_bolt_reads_shows_its_totals():
    totals = BoltHarness(Aggregate(views=Sum("views")), ["page", "views"], key="page")
    totals.feed(("a", 1), ("a", 1))
    totals.finish()
    assert totals.emitted() == totals.emitted("final") == [("a", 2)]
    with pytest.raises(WaterspoutError, match="nothing more can be fed"):
        totals.feed(("a", 1))


def test_a_tick_without_a_period_is_pointed_out():
    class Ticking(Bolt):
        def execute(self, tup):
            pass

        def tick(self):
            pass

    assert BoltHarness(Ticking(), ["page"]).logs == ["`tick` never runs, since Ticking sets no tick_seconds."]
    assert BoltHarness(type("Set", (Ticking,), {"tick_seconds": 1})(), ["page"]).logs == []
