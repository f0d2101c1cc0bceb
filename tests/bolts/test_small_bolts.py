"""Functions, async calls, dedupe and the rolling top N."""

import asyncio
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import Bolt, Failed, RunError, Topology, TopologyError
from waterspout.bolts import Dedupe, Filter, FlatMap, Map, MergeRankings, RollingTopN
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness


def test_functions_run_in_workers(capsys):
    topology = Topology("functions", workers=2)
    topology.spout("lines", ListSpout(["a bb", "ccc 4"], ["line"]))
    topology.bolt("split", FlatMap(lambda tup: tup.line.split(), ["word"])).shuffle("lines")
    topology.bolt("letters", Filter(lambda tup: tup.word.isalpha())).shuffle("split")
    topology.bolt("pairs", Map(lambda tup: (tup.word, len(tup.word)), ["word", "size"])).shuffle("letters")
    topology.bolt("swap", Map(lambda tup: tup._asdict(), ["size", "word"])).shuffle("pairs")
    topology.bolt("print", Map(print)).shuffle("swap")
    topology.run()
    assert capsys.readouterr().out == "(size=1, word='a')\n(size=2, word='bb')\n(size=3, word='ccc')\n"


def test_a_function_that_returns_the_wrong_shape_is_told_so():
    with pytest.raises(RunError, match="letter by letter"):
        BoltHarness(FlatMap(lambda tup: tup.line, ["word"]), ["line"]).feed("ab")
    with pytest.raises(RunError, match="a tuple or dict of"):
        BoltHarness(Map(lambda tup: tup.line, ["a", "b"]), ["line"]).feed("ab")
    skipping = BoltHarness(Map(lambda tup: int(tup.text), ["n"], on_error="skip"), ["text"])
    assert (skipping.feed("1", "x"), len(skipping.dead_letters)) == ([(1,)], 1)


class Fetch(Bolt):
    outputs = ("n", "seen")
    max_in_flight = 5
    transient = ("in_flight", "peak")

    async def prepare(self):
        self.in_flight = self.peak = 0
        self.full = asyncio.Event()

    async def execute(self, tup):
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        if self.in_flight == 5:
            self.full.set()
        await self.full.wait()
        await asyncio.sleep(0.001 * (tup.n % 3))
        self.in_flight -= 1
        if tup.n == 7:
            raise Failed
        self.keyed[tup.n] = 1 // (tup.n - 99)
        await asyncio.gather(self.report(tup))

    async def report(self, tup):
        self.emit(tup.n, len(self.keyed))


def test_async_calls_overlap_up_to_their_bound_and_keep_their_own_anchors():
    class FailEleven(Bolt):
        def execute(self, tup):
            if tup.n == 11:
                raise Failed

    spout = ListSpout(range(40), ["n"], tracked=True, replay=False)
    topology = Topology("async")
    topology.spout("numbers", spout)
    topology.bolt("fetch", Fetch()).fields("numbers", "n")
    topology.bolt("fail", FailEleven()).shuffle("fetch")
    run = TopologyHarness(topology)
    assert run.instances("fetch")[0].peak == 5
    assert sorted(tup.seen for tup in run.emitted("fetch"))[-1] == 39
    assert (sorted(spout.source.failed), len(spout.source.acked)) == ([7, 11], 38)


def test_async_calls_are_complete_at_a_checkpoint_in_real_workers_and_errors_name_their_tuple():
    class Total(Fetch):
        async def finish(self):
            self.context.count("keys", len(self.keyed))

    def topology(numbers):
        topology = Topology("async", checkpoint_seconds=0.01)
        topology.spout("numbers", ListSpout(numbers, ["n"]))
        topology.bolt("fetch", Total()).fields("numbers", "n")
        return topology

    assert topology(range(100, 600)).run("n").counters == {"keys": 500}
    with pytest.raises(RunError, match=r"(?s)on the tuple \(n=99\).*ZeroDivisionError"):
        topology(range(90, 110)).run()


def test_dedupe_forgets_a_key_after_its_time_and_remembers_through_a_crash():
    dedupe = BoltHarness(Dedupe(10), ["id", "value"], key="id")
    assert dedupe.feed(("a", 1), ("a", 2), ("b", 3)) == [("a", 1), ("b", 3)]
    dedupe.advance(6)
    dedupe.checkpoint()
    dedupe.crash()
    assert dedupe.feed(("a", 4), ("c", 5)) == [("c", 5)]
    dedupe.advance(6)
    assert dedupe.feed(("a", 6), ("c", 7)) == [("a", 6)]
    assert set(dedupe.bolt.keyed) == {"a", "c"}
    with pytest.raises(TopologyError, match=r"\.fields\('input', 'id'\)"):
        BoltHarness(Dedupe(10), ["id"])


@given(st.lists(st.tuples(st.text("abcdef", max_size=6), st.none() | st.integers(1, 4)), min_size=1, max_size=10))
def test_the_rolling_top_matches_a_count_of_the_last_seconds_through_rescales(seconds):
    topology = Topology("top")
    topology.spout("words", ListSpout([], ["word"]))
    topology.bolt("top", RollingTopN(3, seconds=3), parallelism=2).fields("words", "word")
    topology.bolt("merged", MergeRankings(3)).global_("top")
    run = TopologyHarness(topology, {"words": []})
    for second, (words, tasks) in enumerate(seconds):
        run.feed("words", words)
        if tasks:
            run.checkpoint()
            run.crash(tasks={"top": tasks})
        run.advance(1)
        counts = Counter("".join(words for words, _ in seconds[max(0, second - 2) : second + 1]))
        assert run.emitted("merged")[-1].ranking == sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:3]
    run.advance(4)
    assert not any(bolt.keyed for bolt in run.instances("top"))


def test_a_missing_weight_does_not_spoil_the_ranking():
    top = BoltHarness(RollingTopN(2, seconds=60, weight="size"), ["key", "size"], key="key")
    top.feed(("a", float("nan")), ("a", 2), ("b", None), ("b", 3), ("c", 1))
    top.advance(1)
    assert top.emitted()[-1].ranking == [("b", 3), ("a", 2)]


def test_nan_is_one_key():
    top = BoltHarness(RollingTopN(2, seconds=5), ["key"], key="key")
    top.feed(float("nan"))
    top.checkpoint()
    top.crash()
    top.feed(float("nan"), float("nan"))
    top.advance(10)
    assert [str(tup.ranking) for tup in top.emitted()] == ["[(nan, 3)]", "[]"]
    assert len(BoltHarness(Dedupe(5), ["key"], key="key").feed(float("nan"), float("nan"))) == 1
