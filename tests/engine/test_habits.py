"""Ways in which people write components that are easy for an engine to get wrong."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.engine.parts import Collect, block_until, collected
from waterspout import BatchBolt, Bolt, Failed, RunError, Spout, Topology, key_group
from waterspout.bolts import Dedupe, Filter
from waterspout.core.flow import Pace
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness


class Total(Bolt):
    def execute(self, tup):
        self.state["total"] = self.state.get("total", 0) + 1

    def cleanup(self):
        self.context.count("total", self.state.get("total", 0))


def counting(spout, **settings):
    topology = Topology("habit", **settings)
    topology.spout("spout", spout)
    topology.bolt("total", Total()).shuffle("spout")
    return topology


class Looping(Spout):
    outputs = ("n",)

    def __init__(self, nap_seconds):
        self.nap_seconds = nap_seconds

    def next_tuple(self):
        while self.nap_seconds:
            time.sleep(self.nap_seconds)
            self.context.count("emitted")
            self.emit(1, id=time.monotonic_ns())
        self.done()

    def ack(self, id):
        self.context.count("acked")

    def fail(self, id):
        self.context.count("failed")


@pytest.mark.parametrize("nap_seconds", [0.01, 0.7])
def test_a_stop_drains_a_spout_that_loops_with_ids(nap_seconds):
    first = counting(Looping(nap_seconds), checkpoint_seconds=0.2).run("n", seconds=1).counters
    assert first["emitted"] == first["acked"] == first["total"] and "failed" not in first
    assert counting(Looping(0)).run("n").counters == {"total": first["total"]}


def test_an_ack_may_emit_the_next_tuple_after_done():
    class Chain(Spout):
        outputs = ("n",)

        def next_tuple(self):
            self.emit(1, id=1)
            self.done()

        def ack(self, id):
            if id < 5:
                self.emit(id + 1, id=id + 1)

    run = TopologyHarness(counting(Chain()))
    run.finish()
    assert run.instances("total")[0].state == {"total": 5}


def test_a_spout_may_return_an_iterator_and_skip_records():
    class Sparse(Spout):
        outputs = ("n",)
        live = True

        def next_tuple(self):
            return iter([*[None] * 50, 1, *[None] * 50, 2])

    topology = counting(Sparse())
    topology.bolt("stop", Filter(lambda tup: 1 / (2 - tup.n))).shuffle("spout")
    with pytest.raises(RunError, match=r"\(n=2\)"):
        topology.run()


def test_a_blocked_hook_in_a_temporary_run_does_not_hold_up_other_senders(tmp_path):
    class Blocker(Bolt):
        outputs = ("n",)

        def execute(self, tup):
            block_until(tmp_path / "passed")

    class Late(Spout):
        outputs = ("n",)

        def next_tuple(self):
            if (tmp_path / "barrier").exists():
                self.emit(1)
                self.done()

    class Flushes(Total):
        def flush(self):
            (tmp_path / "barrier").touch()

    class Sink(Bolt):
        def execute(self, tup):
            (tmp_path / "passed").touch()

    topology = Topology("branches", checkpoint_seconds=0.2)
    topology.spout("one", ListSpout([1], ["n"]))
    topology.spout("late", Late())
    topology.bolt("blocker", Blocker()).shuffle("one")
    topology.bolt("flushes", Flushes()).shuffle("late")
    topology.bolt("sink", Sink()).shuffle("blocker").shuffle("late")
    errors = []
    topology.run(on_status=lambda status: errors.extend(status["last_errors"]))
    assert errors == []


@pytest.mark.parametrize(
    ("fixed_seconds", "row_seconds", "least", "most"), [(0, 0.004, 100, 500), (3, 1e-5, 10**5, 10**7)]
)
def test_frames_shrink_for_slow_rows_and_grow_for_slow_calls(fixed_seconds, row_seconds, least, most):
    pace, window_rows = Pace(0, [1], takes_frames=True), 4096
    for _ in range(60):
        rows = window_rows // 2
        pace.measure(rows, fixed_seconds + rows * row_seconds, 0)
        window_rows = getattr(pace.credit(1, rows, 0), "window_rows", window_rows)
    assert least <= window_rows <= most


def test_held_tuples_may_be_counted_by_key_in_flush_but_only_in_their_own_task():
    class Later(Bolt):
        auto_ack = False
        held = []

        def execute(self, tup):
            self.held.append(tup)

        def flush(self):
            while self.held:
                tup = self.held.pop()
                self.keyed[tup.counted] = self.keyed.get(tup.counted, 0) + 1
                self.ack(tup)

    topology = Topology("later")
    topology.spout("words", ListSpout([], ["word", "counted"]))
    topology.bolt("later", Later(), tasks=2).fields("words", "word")
    run = TopologyHarness(topology, {"words": [("a", "a")] * 2})
    run.checkpoint()
    assert [entry for bolt in run.instances("later") for entry in bolt.keyed.items()] == [("a", 2)]
    run.feed("words", [("a", next(key for key in range(99) if key_group(key) // 512 != key_group("a") // 512))])
    with pytest.raises(RunError, match="no key of a fields-grouped input of this task"):
        run.checkpoint()


def test_a_failure_behind_dedupe_is_a_dead_letter_and_not_a_dropped_replay():
    class Refuse(Bolt):
        def execute(self, tup):
            raise Failed

    topology = Topology("dedupe")
    topology.spout("ids", ListSpout([7], ["id"], tracked=True))
    topology.bolt("dedupe", Dedupe(60)).fields("ids", "id")
    topology.bolt("refuse", Refuse()).shuffle("dedupe")
    assert [letter["value"] for letter in TopologyHarness(topology).dead_letters] == [{"id": 7}]


def test_emits_from_a_thread_pool_keep_their_streams(capsys):
    class Pooled(Bolt):
        outputs = {"even": ("n",), "odd": ("n",)}

        def execute(self, tup):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda n: self.emit(n, stream=("even", "odd")[n % 2]), range(20_000)))

    topology = Topology("pool")
    topology.spout("go", ListSpout([1], ["n"]))
    topology.bolt("pooled", Pooled()).shuffle("go")
    topology.bolt("odd", Collect()).shuffle("pooled", stream="odd")
    topology.run()
    assert sorted(row[0] for row in collected(capsys)["odd"][0]["rows"]) == list(range(1, 20_000, 2))


def test_a_file_that_a_bolt_never_closes_is_written_when_its_worker_ends(tmp_path):
    class Careless(Bolt):
        def prepare(self):
            self.file = gzip.open(tmp_path / "out.gz", "wt")  # noqa: SIM115

        def execute(self, tup):
            self.file.write(tup.text)

    topology = Topology("careless", workers=2)
    topology.spout("texts", ListSpout(["a", "b"], ["text"]))
    topology.bolt("careless", Careless()).shuffle("texts")
    topology.run()
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"ab"


def test_an_emit_from_cleanup_is_an_error():
    class TooLate(Total):
        outputs = ("n",)

        def cleanup(self):
            self.emit(1)

    with pytest.raises(RunError, match="in `finish`"):
        BoltHarness(TooLate(), ["n"]).finish()


class Point:
    pass


def test_types_survive_filters_empty_columns_and_other_workers():
    class Relay(BatchBolt):
        outputs = ("_id", "text", "point")

        def execute(self, batch):
            self.keyed[tuple(batch["_id"][0])] = True
            self.emit_batch(batch.with_columns(pl.col("text").str.to_uppercase()))

    topology = Topology("types", workers=2)
    topology.spout("rows", ListSpout([], {"_id": None, "text": None, "point": Point}))
    topology.bolt("filter", Filter(lambda tup: tup._id)).shuffle("rows")
    topology.bolt("relay", Relay()).fields("filter", "_id")
    topology.bolt("show", Filter(lambda tup: isinstance(tup.point, Point))).shuffle("relay")
    run = TopologyHarness(topology, {"rows": [((1, 2), "a", Point())]})
    run.feed("rows", [((1, 2), None, Point())])
    assert [tup.text for tup in run.emitted("show")] == ["A", None]


def test_state_that_was_emptied_stays_empty():
    class Jobs(Bolt):
        def __init__(self):
            self.state["job"] = 1

        def execute(self, tup):
            del self.state["job"]

    jobs = BoltHarness(Jobs(), ["n"])
    jobs.feed(1)
    jobs.checkpoint()
    jobs.crash()
    assert jobs.bolt.state == {}
