"""Values that Python, NumPy or Polars would merge, wrap or round."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from waterspout import Bolt, Topology, WaterspoutError
from waterspout.bolts import Aggregate, Count, Dedupe, Max, Mean, Min, Sum, Tumbling, WindowBolt
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness

TWICE = datetime(2020, 11, 1, 1, tzinfo=ZoneInfo("America/New_York"))
NANOSECONDS = pl.Series([datetime(2020, 1, 1)]).dt.cast_time_unit("ns")
THIRD = Decimal(1) / 3


@pytest.mark.parametrize("key", ["t", ("site", "t")])
def test_dedupe_tells_the_passes_of_a_repeated_hour_apart(key):
    dedupe = BoltHarness(Dedupe(10), ["site", "t", "n"], key=key)

    def passed():
        return [row.n for row in dedupe.feed(("a", TWICE, 0), ("a", TWICE.replace(fold=1), 1))]

    dedupe.feed(("a", TWICE, 0))
    dedupe.advance(6)
    assert passed() == [1]
    dedupe.checkpoint()
    dedupe.crash()
    assert passed() == []
    dedupe.advance(6)
    assert passed() == [0]


class Totals(Bolt):
    outputs = ("t", "n")

    def execute(self, tup):
        self.keyed[tup.t] = self.keyed.get(tup.t, 0) + 1

    def finish(self):
        for time, count in self.keyed.items():
            self.emit(time, count)


class Sizes(WindowBolt):
    outputs = ("t", "n")
    window = Tumbling(seconds=60)

    def on_window(self, window):
        self.emit(window.key, len(window))


@pytest.mark.parametrize("tasks", [1, 8])
@pytest.mark.parametrize("bolt", [Totals(), Sizes()], ids=type)
def test_a_key_in_a_repeated_hour_is_its_instant_on_any_number_of_tasks(bolt, tasks):
    times = [TWICE - timedelta(hours=1), TWICE, TWICE.replace(fold=1), TWICE.replace(fold=1).astimezone(UTC)]
    topology = Topology("hours")
    topology.spout("times", ListSpout([], ["t"]))
    topology.bolt("count", bolt, parallelism=tasks).fields("times", "t")
    topology.bolt("columns", Aggregate(n=Sum("n"))).fields("count", "t")
    run = TopologyHarness(topology, {"times": times})
    run.checkpoint()
    run.crash()
    run.feed("times", times)
    run.finish()
    counts = sorted((time.timestamp() - TWICE.timestamp(), n) for time, n in run.emitted("columns", "final"))
    assert counts == [(-3600, 2), (0, 2), (3600, 4)]


def aggregate(batches, *, key=(), **measures):
    harness = BoltHarness(Aggregate(**measures), ["v"], key=key)
    for batch in batches:
        harness.feed(*([batch.to_frame("v")] if isinstance(batch, pl.Series) else [(value,) for value in batch]))
    harness.finish()
    return harness.emitted("final")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("batches", "arguments"),
    [
        ([NANOSECONDS, [datetime(9999, 1, 1)]], {"low": Min("v")}),
        ([pl.Series([1], dtype=pl.Duration("ns")), [timedelta(days=10**6)]], {"high": Max("v")}),
        ([NANOSECONDS, [datetime(9999, 1, 1)]], {"key": "v", "n": Count()}),
        ([[2**53, 2**53 + 1], [1.5]], {"key": "v", "n": Count()}),
        ([[Decimal("NaN")], [Decimal(1)]], {"sum": Sum("v")}),
        ([[THIRD], [Decimal(10**12)]], {"sum": Sum("v")}),
        ([[THIRD], [Decimal(10**12)]], {"high": Max("v")}),
        ([[THIRD] + [Decimal(10**9)] * 200], {"sum": Sum("v")}),
    ],
)
def test_values_that_no_one_type_holds_are_named(batches, arguments, order):
    with pytest.raises(WaterspoutError, match=r"(Field|of) 'v' (holds|is) ") as raised:
        aggregate(batches[::order], **arguments)
    assert "Traceback" not in str(raised.value)


def test_values_that_fit_a_common_type_are_kept():
    late = datetime(2200, 1, 1)
    assert aggregate([NANOSECONDS, [late]], low=Min("v"), high=Max("v")) == [(datetime(2020, 1, 1), late)]
    assert aggregate([[2**53], [1.5]], key="v", n=Count()) == [(2**53, 1), (1.5, 1)]
    assert aggregate([[THIRD], [Decimal(10**12)]], mean=Mean("v")) == [(float(THIRD + 10**12) / 2,)]
