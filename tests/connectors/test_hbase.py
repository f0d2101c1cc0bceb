"""These run against a stand-in gateway, so they test the connector's own logic and not HBase."""

import pytest

from tests.connectors.drills import (
    FAULTS,
    by_hand,
    drill,
    dying_at_commits,
    feeding,
    gather,
    key_of,
    numbers_into,
    transaction,
)
from tests.support import EXAMPLES
from waterspout import Bolt, RunError, TopologyError
from waterspout.connectors import HBaseDistinct, HBaseLookup, HBaseSink


class Visitors(Bolt):
    """Each visitor comes back over many checkpoints."""

    outputs = ("visitor",)

    def execute(self, tup):
        self.emit(tup.number // 2)
        self.emit(tup.number // 3)


class Count(Bolt):
    def execute(self, tup):
        self.state["count"] = self.state.get("count", 0) + 1

    def finish(self):
        with open("distinct", "w") as file:
            file.write(str(self.state["count"]))


@FAULTS
def test_distinct_keys_and_newest_values_are_exact_through_a_fault(cli, hbase, fault):
    topology = numbers_into(HBaseSink(hbase.address, "visitors", "last:{key}", "seen", "number"))
    distinct = dying_at_commits(HBaseDistinct)(hbase.address, "visitors", "{visitor}", "seen")
    topology.bolt("visitors", Visitors()).shuffle("numbers")
    topology.bolt("first", distinct, parallelism=2).fields("visitors", "visitor")
    topology.bolt("count", Count()).global_("first")
    total = drill(cli, topology, fault, hbase, lambda: len(hbase.tables.rows))
    assert int((cli.folder / "distinct").read_text()) == total // 2
    newest = {f"last:{key_of(number)}".encode(): {b"seen:number": b"%d" % number} for number in range(total)}
    assert {row: cells for row, cells in hbase.values().items() if row.startswith(b"last:")} == newest


def test_the_lookup_reads_what_the_sink_wrote(hbase):
    rows = [("a", "Oslo", 30), ("a", None, 31), ("", "Rome", 1), (None, "Rome", 1), ("b", "Bern", None)]
    sink = HBaseSink(hbase.address, "visitors", "{id}", "seen")
    assert feeding(sink, ("id", "city", "age"), rows).run().dead_letters == 2
    lookup = HBaseLookup(hbase.address, "visitors", "{id}", "seen", {"city": str, "age": int})
    found, _ = gather(feeding(lookup, ("id",), [("b",), ("c",), ("",), ("a",)]), "bolt")
    assert found == [("b", "Bern", None), ("c", None, None), ("", None, None), ("a", "Oslo", 31)]


def test_a_late_put_does_not_hide_a_newer_one(hbase):
    sink = by_hand(HBaseSink(hbase.address, "visitors", "{id}", "seen"), now=lambda: 1)
    prepared = []
    for value in b"old", b"new":
        sink._rows = {b"a": {b"seen:x": value}}
        prepared.append(sink.precommit(transaction(1)))
    for each in reversed(prepared):
        sink.commit(transaction(1), each)
    assert hbase.values() == {b"a": {b"seen:x": b"new"}}


@pytest.mark.parametrize(("table", "family", "meant"), [("visitor", "seen", "visitors"), ("visitors", "sen", "seen")])
def test_an_unknown_table_or_family_is_named(hbase, table, family, meant):
    with pytest.raises(RunError, match=f"Did you mean '{meant}'"):
        feeding(HBaseSink(hbase.address, table, "{id}", family), ("id",), []).run()


def test_distinct_refuses_a_grouping_that_parts_equal_keys():
    topology = numbers_into(HBaseDistinct("127.0.0.1:1", "visitors", "{number}", "seen"))
    with pytest.raises(TopologyError, match="Equal row keys must meet in one task"):
        topology.run()


def test_the_example_counts_each_fresh_run_in_full(cli, hbase):
    cli.write("log", "".join(f"example.com\ts{index % 7}\t2024-01-0{index % 2 + 1} 03:04:05\n" for index in range(99)))
    for _ in range(2):
        result = cli("run", EXAMPLES / "hbase_visitors.py", "--", hbase.address, "log")
        assert result.stdout == "2024-01-01 7\n2024-01-02 7\n"
