"""Every grouping across two worker processes, from rows and from columns, into rows and into columns."""

from collections import defaultdict
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.parts import Collect, CollectFrames, collected
from waterspout import BatchBolt, Bolt, Spout, Topology
from waterspout.testing import ListSpout, TopologyHarness


class Fifty(Spout):
    outputs = {"default": ("n", "key"), "chosen": ("n", "key")}

    def __init__(self, as_frame):
        self.as_frame = as_frame

    def next_tuple(self):
        rows = [(n, "hot" if n < 40 else f"k{n % 5}") for n in range(50)]
        for stream, to in (("default", None), ("chosen", self.context.tasks_of("direct")[1])):
            if self.as_frame:
                self.emit_batch(pl.DataFrame(rows, ["n", "key"], orient="row"), stream=stream, to=to)
            else:
                for row in rows:
                    self.emit(*row, stream=stream, to=to)
        self.done()


@pytest.mark.parametrize("receiver", [Collect, CollectFrames])
@pytest.mark.parametrize("as_frame", [False, True])
def test_fifty_tuples_into_two_tasks(capsys, as_frame, receiver):
    topology = Topology("groupings", workers=2)
    topology.spout("spout", Fifty(as_frame))

    def bolt(name):
        return topology.bolt(name, receiver(), parallelism=2)

    bolt("shuffle").shuffle("spout")
    bolt("none").none("spout")
    bolt("all").all("spout")
    bolt("global").global_("spout")
    bolt("direct").direct("spout", stream="chosen")
    bolt("local").local_or_shuffle("spout")
    bolt("fields").fields("spout", "key")
    bolt("partial").partial_key("spout", "key")
    bolt("custom").custom("spout", lambda tup, tasks: tasks if tup.n < 10 else tasks[1])
    topology.run()

    reports = collected(capsys)
    numbers = {name: [[row[0] for row in task["rows"]] for task in tasks] for name, tasks in reports.items()}
    counts = {name: [len(task) for task in tasks] for name, tasks in numbers.items()}
    assert counts["shuffle"] == counts["none"] == counts["partial"] == [25, 25]
    assert (counts["all"], counts["global"], counts["direct"], counts["custom"]) == (
        [50, 50],
        [50, 0],
        [0, 50],
        [10, 50],
    )
    # The spout's name sorts last, so its executor is the nineteenth and lands in worker 0.
    assert {task["worker"]: len(task["rows"]) for task in reports["local"]} == {0: 50, 1: 0}
    first, second = ({row[1] for row in task["rows"]} for task in reports["fields"])
    assert not first & second and sum(counts["fields"]) == 50
    assert all(task == sorted(task) for tasks in numbers.values() for task in tasks)


def test_equal_keys_meet_whatever_their_form(capsys):
    class Keys(Spout):
        outputs = ("number", "text", "day")

        def next_tuple(self):
            rows = [(n, f"käy{n}", date(2020, 1, n + 1)) for n in range(20)] + [(None, None, None)]
            for number, text, day in rows:
                self.emit(number, text, day)
                self.emit(number and float(number), text, day)
            for number, text in ((pl.Int32, pl.String), (pl.Float64, pl.Categorical), (pl.UInt8, pl.String)):
                self.emit_batch(pl.DataFrame(rows, {"number": number, "text": text, "day": pl.Date}, orient="row"))
            self.done()

    topology = Topology("keys", workers=2)
    topology.spout("keys", Keys())
    for name, fields in {"number": ["number"], "text": ["text"], "all": ["day", "number", "text"]}.items():
        topology.bolt(name, Collect(), parallelism=2, tasks=7).fields("keys", *fields)
    topology.run()
    for tasks in collected(capsys).values():
        homes = defaultdict(list)
        for task in tasks:
            for row in task["rows"]:
                homes[row[1]].append(task["index"])
        assert len(homes) == 21 and all(indexes == indexes[:1] * 5 for indexes in homes.values())
        assert len({indexes[0] for indexes in homes.values()}) > 3


def test_order_between_two_tasks_holds_across_streams_and_forms(capsys):
    class Mixed(Spout):
        outputs = {"a": ("n",), "b": ("n",)}

        def next_tuple(self):
            for n in range(3000):
                if n % 100:
                    self.emit(n, stream="ab"[n % 3 == 0], id=n if n % 7 == 0 else None)
                else:
                    self.emit_batch(pl.DataFrame({"n": [n]}), stream="a")
            self.done()

    topology = Topology("order", workers=2)
    topology.spout("mixed", Mixed())
    topology.bolt("collect", Collect()).shuffle("mixed", stream="a").shuffle("mixed", stream="b")
    topology.run()
    assert [row[0] for row in collected(capsys)["collect"][0]["rows"]] == list(range(3000))


@pytest.mark.parametrize("needs_order", [True, False])
def test_alternating_streams_come_in_whole_frames_only_where_their_order_is_waived(needs_order):
    class Fork(Bolt):
        outputs = {"even": ("n",), "odd": ("n",)}

        def execute(self, tup):
            for n in range(4):
                self.emit(n, stream="odd" if n % 2 else "even")

    class Frames(BatchBolt):
        needs_order_across_streams = needs_order

        def execute(self, batch):
            self.state.setdefault("frames", []).append(batch["n"].to_list())

    topology = Topology("waived")
    topology.spout("start", ListSpout([0], ["n"]))
    topology.bolt("fork", Fork()).shuffle("start")
    topology.bolt("frames", Frames()).shuffle("fork", stream="even").shuffle("fork", stream="odd")
    [frames] = TopologyHarness(topology).instances("frames")
    assert frames.state["frames"] == ([[0], [1], [2], [3]] if needs_order else [[0, 2], [1, 3]])


def test_return_tasks_names_the_receivers():
    class Ask(Bolt):
        outputs = {"default": ("n",), "answers": ("n", "tasks")}

        def execute(self, tup):
            self.emit(tup.n, self.emit(tup.n, return_tasks=True), stream="answers")

    topology = Topology("tasks")
    topology.spout("numbers", ListSpout(range(9), ["n"]))
    topology.bolt("ask", Ask()).shuffle("numbers")
    topology.bolt("collect", Collect(), tasks=3).fields("ask", "n")
    run = TopologyHarness(topology)
    homes = {row[0]: [bolt.context.task] for bolt in run.instances("collect") for row in bolt.state.get("rows", ())}
    assert dict(run.emitted("ask", "answers")) == homes and len(homes) == 9


@given(st.lists(st.tuples(st.sampled_from(["a", "b", "alone", "direct0", "direct1"]), st.booleans()), max_size=60))
def test_every_task_sees_its_tuples_in_order_however_streams_alternate(emits):
    class Alternate(Spout):
        outputs = dict.fromkeys(["a", "b", "alone", "direct"], ("number",))
        live = True

        def next_tuple(self):
            for number, (way, tracked) in enumerate(emits):
                to = self.context.tasks_of("direct")[int(way[-1])] if way.startswith("direct") else None
                self.emit(number, stream=way.rstrip("01"), to=to, id=number if tracked else None)
            self.done()

        def ack(self, id):
            self.state.setdefault("acked", []).append(id)

    class Keep(Bolt):
        def execute(self, tup):
            self.state.setdefault("seen", []).append(tup.number)

    topology = Topology("alternating")
    topology.spout("source", Alternate())
    topology.bolt("both", Keep()).shuffle("source", stream="a").shuffle("source", stream="b")
    topology.bolt("one", Keep()).shuffle("source", stream="a")
    topology.bolt("alone", Keep()).shuffle("source", stream="alone")
    topology.bolt("direct", Keep(), tasks=2).direct("source", stream="direct")
    run = TopologyHarness(topology)
    run.finish()
    seen = [bolt.state.get("seen", []) for name in ("both", "one", "alone", "direct") for bolt in run.instances(name)]
    ways = [["a", "b"], ["a"], ["alone"], ["direct0"], ["direct1"]]
    assert seen == [[number for number, (way, _) in enumerate(emits) if way in wanted] for wanted in ways]
    acked = run.instances("source")[0].state.get("acked", [])
    assert sorted(acked) == [number for number, (_, tracked) in enumerate(emits) if tracked]


def test_rows_cross_workers_whether_plain_or_holding_themselves():
    class Keep(Bolt):
        def execute(self, tup):
            self.state.setdefault("seen", []).append(tup.value)

    topology = Topology("values", workers=2)
    topology.spout("values", ListSpout([], ["value"]))
    topology.bolt("keep", Keep()).shuffle("values")
    run, plain, loop = TopologyHarness(topology, {"values": []}), [None, True, 2**70, 0.5, "\ud800", b"x"], []
    loop.append(loop)
    run.feed("values", [(value,) for value in plain])
    run.feed("values", [(loop,)])
    *seen, copy = run.instances("keep")[0].state["seen"]
    assert list(map(repr, seen)) == list(map(repr, plain))
    assert copy is not loop and copy[0] is copy
