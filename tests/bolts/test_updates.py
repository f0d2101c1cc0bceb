"""Totals that come again are never added up."""

import sqlite3
from contextlib import closing

import pytest

from waterspout import Topology, TopologyError, WaterspoutError
from waterspout.bolts import Aggregate, Count, Filter, Join, RollingTopN, Sum, Tumbling, WindowAggregate
from waterspout.connectors import RedisCounter, SqlLookup, SqlSink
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
def test_running_totals_are_refused_and_so_are_final_ones_in_a_named_run(adder, tmp_path):
    bolt = ADDERS[adder](tmp_path / "db")
    with pytest.raises(TopologyError, match=f"so {adder} would count a key again at each update"):
        totals_into(bolt, "default").compile()
    with pytest.raises(WaterspoutError, match=f"so {adder} would count a key again in each rerun"):
        TopologyHarness(totals_into(bolt, "final"))


@pytest.mark.parametrize("relay", [Filter(bool), Join(1), SqlLookup("db", "pages", "page", "title")], ids=type)
def test_totals_stay_totals_behind_a_bolt_that_passes_them_on(relay):
    topology = totals_into(relay, "default")
    topology.bolt("sum", Aggregate(all=Sum("views"))).global_("next")
    with pytest.raises(TopologyError, match="Stream 'default' of 'next' carries totals"):
        topology.compile()


def test_filtered_final_totals_may_be_added_in_a_temporary_run_only(tmp_path):
    topology = totals_into(Filter(lambda tup: tup.views > 1), "final")
    topology.bolt("store", ADDERS["SqlSink"](tmp_path / "db")).shuffle("next")
    with pytest.raises(WaterspoutError, match="again in each rerun"):
        TopologyHarness(topology)
    topology.run()
    with closing(sqlite3.connect(tmp_path / "db")) as sql:
        assert sql.execute("SELECT * FROM totals").fetchall() == [("a", 2)]
