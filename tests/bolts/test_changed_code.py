"""Stored tuples meet code that has changed since: they follow by name, or the run is refused."""

from collections import namedtuple

import pytest

from waterspout import BatchBolt, Bolt, RunError, Topology
from waterspout.bolts import Join, RollingTopN
from waterspout.runtime.bolt_task import BoltTask
from waterspout.testing import ListSpout, TopologyHarness

VIEW = {"key": "a", "time": 0, "user": "ann", "page": "/home"}
Total = namedtuple("Total", "count")


class Hold(Bolt):
    auto_ack = False
    outputs = ("values",)

    def execute(self, tup):
        self.emit(tup._asdict(), anchors=[])


class HoldBatch(BatchBolt):
    auto_ack = False
    outputs = ("values",)

    def execute(self, batch):
        self.emit(batch.row(0, named=True), anchors=[])


class Totals(Bolt):
    def execute(self, tup):
        self.keyed[tup.key] = Total(1)


def start(bolt, fields=tuple(VIEW), sources=("views",)):
    topology = Topology("changed")
    inputs = topology.bolt("bolt", bolt, parallelism=2)
    for source in sorted(sources):
        topology.spout(source, ListSpout([], fields))
    for source in sources:
        inputs.fields(source, "key")
    return TopologyHarness(topology, {source: [] for source in sources})


def stored(bolt, **options):
    run = start(bolt, **options)
    run.feed("views", [tuple(VIEW.values())])
    run.checkpoint()
    return run._simulation._storage.files


def resume(files, bolt, tasks=2, **options):
    run = start(bolt, **options)
    run._simulation._storage.files = files
    run.crash({"bolt": tasks})
    return run


@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize("sources", [("views", "clicks"), ("clicks", "views")])
@pytest.mark.parametrize("fields", [("page", "time", "user", "key"), ("key", "time", "page")])
def test_a_join_follows_fields_by_name(fields, sources, tasks):
    join = Join(60, time="time")
    run = resume(stored(join, sources=sources), join, tasks, fields=fields, sources=sources)
    run.checkpoint()
    run.crash()
    run.feed("clicks", [tuple(map(VIEW.get, fields))])
    assert run.emitted("bolt") == [(*map(VIEW.get, fields), *(VIEW[name] for name in fields if name != "key"))]


@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize(
    ("time", "change", "cause"),
    [
        ("time", {"fields": (*VIEW, "new")}, "left tuples with the fields"),
        ("time", {"sources": ("clicks", "views")}, "left tuples from 'views'"),
        (None, {}, "asks for left tuples by arrival time"),
    ],
)
def test_a_join_refuses_what_it_cannot_follow(time, change, cause, tasks):
    sides = {"sources": ("views", "clicks")}
    with pytest.raises(RunError, match=cause):
        resume(stored(Join(60, time="time"), **sides), Join(60, time=time), tasks, **sides | change)


@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize("bolt", [Hold(), HoldBatch()])
def test_held_inputs_follow_fields_by_name(bolt, tasks):
    run = resume(stored(bolt), bolt, tasks, fields=("page", "user", "key"))
    assert run.emitted("bolt") == [({"page": "/home", "user": "ann", "key": "a"},)]
    with pytest.raises(RunError, match="Put the old fields back"):
        resume(stored(bolt), bolt, tasks, fields=(*VIEW, "new"))


@pytest.mark.parametrize("tasks", [2, 3])
def test_held_inputs_that_were_stored_without_names_resume(tasks, monkeypatch):
    in_flight = BoltTask._in_flight
    monkeypatch.setattr(BoltTask, "_in_flight", lambda task: {"held": in_flight(task)["held"]})
    assert resume(stored(Hold()), Hold(), tasks).emitted("bolt") == [(VIEW,)]
    with pytest.raises(RunError, match="Put the old fields back"):
        resume(stored(Hold()), Hold(), tasks, fields=(*VIEW, "new"))


@pytest.mark.parametrize("tasks", [2, 3])
def test_top_n_refuses_another_weight(tasks):
    with pytest.raises(RunError, match="holds sums of 'time', but the code now asks for counts"):
        resume(stored(RollingTopN(3, 600, weight="time")), RollingTopN(3, 600), tasks)


def test_a_stored_object_that_no_longer_fits_its_class_is_explained(monkeypatch):
    files = stored(Totals())
    monkeypatch.setitem(globals(), "Total", namedtuple("Total", "count sum"))
    with pytest.raises(RunError, match=r"no longer fits its class .*Total.*'sum'") as raised:
        resume(files, Totals())
    assert "Traceback" not in str(raised.value)
