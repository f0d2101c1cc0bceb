"""Totals that come again are never added up."""

import sqlite3
from contextlib import closing

import pytest

from waterspout import RunError, Topology, TopologyError, WaterspoutError
from waterspout.bolts import (
    Aggregate,
    Count,
    Filter,
    Join,
    Map,
    RollingTopN,
    Session,
    Sliding,
    Sum,
    Tumbling,
    WindowAggregate,
    WindowBolt,
)
from waterspout.connectors import FileSpout, RedisCounter, SqlLookup, SqlSink
from waterspout.testing import ListSpout, TopologyHarness

ADDERS = {
    "Aggregate": lambda path: Aggregate(all=Sum("views")),
    "WindowAggregate": lambda path: WindowAggregate(Tumbling(seconds=1), all=Sum("views")),
    "RollingTopN": lambda path: RollingTopN(3, 60, weight="views"),
    "SqlSink": lambda path: SqlSink(path, "totals", key="page", add="views"),
    "RedisCounter": lambda path: RedisCounter("redis://127.0.0.1:1", "{page}", amount="views"),
}


def totals_into(bolt, stream):
    topology = Topology("updates")
    topology.spout("views", ListSpout([("a",), ("b",), ("a",)], ["page"]))
    topology.bolt("totals", Aggregate(views=Count())).fields("views", "page")
    subscriptions = topology.bolt("next", bolt).fields("totals", "page", stream=stream)
    if isinstance(bolt, Join):
        subscriptions.fields("views", "page")
    return topology


@pytest.mark.parametrize("adder", ADDERS)
def test_running_totals_are_refused_unless_that_is_waived(adder, tmp_path):
    bolt = ADDERS[adder](tmp_path / "db")
    with pytest.raises(TopologyError, match="so 'next' would count a key again at each update"):
        totals_into(bolt, "default").compile()
    bolt.adds_up = False
    assert "next" in totals_into(bolt, "default").compile()[0].components


@pytest.mark.parametrize(
    "relay", [Filter(bool), Map(tuple, ("page", "views")), Join(1), SqlLookup("db", "pages", "page", "title")], ids=type
)
def test_totals_stay_totals_behind_a_bolt_that_passes_them_on(relay):
    topology = totals_into(relay, "default")
    topology.bolt("sum", Aggregate(all=Sum("views"))).global_("next")
    with pytest.raises(TopologyError, match="Stream 'default' of 'totals' carries totals, so 'sum'"):
        topology.compile()


def test_filtered_final_totals_may_be_added_in_a_temporary_run_only(tmp_path):
    topology = totals_into(Filter(lambda tup: tup.views > 1), "final")
    topology.bolt("store", ADDERS["SqlSink"](tmp_path / "db")).shuffle("next")
    with pytest.raises(WaterspoutError, match="again in each rerun"):
        TopologyHarness(topology)
    topology.run()
    with closing(sqlite3.connect(tmp_path / "db")) as sql:
        assert sql.execute("SELECT * FROM totals").fetchall() == [("a", 2)]


class Sizes(WindowBolt):
    outputs = ("views",)

    def __init__(self, window):
        self.window = window

    def on_window(self, window):
        self.emit(len(window))


@pytest.mark.parametrize(
    "form", [Sizes, lambda window: WindowAggregate(window, views=Count())], ids=["rows", "columns"]
)
@pytest.mark.parametrize(
    ("window", "more", "total"),
    [
        (Tumbling(seconds=60, time="time"), [], 2),
        (Tumbling(seconds=60, time="time"), [60], 3),
        (Tumbling(seconds=60, time="time"), [3], None),
        (Tumbling(seconds=60, time="time"), [3, 500], None),
        (Sliding(seconds=60, every=30, time="time"), [31], None),
        (Sliding(seconds=60, every=30, time="time"), [61], 6),
        (Session(10, time="time"), [13], 3),
        (Session(10, time="time"), [12], None),
        (Tumbling(count=2), [3], 3),
        (Tumbling(count=3), [3], None),
    ],
)
def test_a_rerun_stops_before_a_window_that_has_grown_is_added_again(form, window, more, total, tmp_path):
    def run(times):
        with (tmp_path / "times").open("a") as file:
            file.writelines(f"{time}\n" for time in times)
        topology = Topology("reruns")
        topology.spout("lines", FileSpout(tmp_path / "times"))
        topology.bolt("times", Map(lambda tup: int(tup.line), ["time"])).shuffle("lines")
        topology.bolt("windows", form(window)).global_("times")
        topology.bolt("sum", Aggregate(views=Sum("views"))).global_("windows")
        return topology

    harness = TopologyHarness(run([1, 2]))
    harness.finish()
    run(more)
    if total is None:
        with pytest.raises(RunError, match="have grown since, and 'sum' would count them again"):
            harness.crash()
            harness.finish()
    else:
        harness.crash()
        harness.finish()
        assert harness.emitted("sum", "final")[-1] == (total,)


@pytest.mark.parametrize(
    "form", [Sizes, lambda window: WindowAggregate(window, views=Count())], ids=["rows", "columns"]
)
@pytest.mark.parametrize("window", [Tumbling(seconds=60, time="time"), Session(10, time="time"), Tumbling(count=3)])
def test_a_rerun_may_add_the_same_window_of_another_key_on_any_number_of_tasks(form, window, tmp_path):
    (lines := tmp_path / "lines").write_text("a\n")
    topology = Topology("reruns")
    topology.spout("lines", FileSpout(lines))
    topology.bolt("views", Map(lambda tup: (tup.line, 1), ["page", "time"])).shuffle("lines")
    topology.bolt("windows", form(window)).fields("views", "page")
    topology.bolt("sum", Aggregate(views=Sum("views"))).global_("windows")
    harness = TopologyHarness(topology)
    harness.finish()
    lines.write_text("a\nb\nb\n")
    harness.crash(tasks={"windows": 3})
    harness.finish()
    assert harness.emitted("sum", "final")[-1] == (3,)
    lines.write_text("a\nb\nb\na\n")
    with pytest.raises(RunError, match="would count them again"):
        harness.crash(tasks={"windows": 2})
        harness.finish()
