import math
import pickle
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import Grouping, Input, Topology, TopologyError, WaterspoutError
from waterspout.bolts import Aggregate, Count, Distinct, Filter, Max, MaxRepeats, Mean, Min, Sum
from waterspout.testing import ListSpout, TopologyHarness

FIELDS = ("key", "value")
NAN = float("nan")


def everything():
    return Aggregate(
        rows=Count(),
        count=Count("value"),
        sum=Sum("value"),
        mean=Mean("value"),
        min=Min("value"),
        max=Max("value"),
        distinct=Distinct("value"),
        repeats=MaxRepeats("value"),
    )


def by_hand(rows):
    groups = defaultdict(list)
    for key, value in rows:
        groups[key].append(value)
    answer = {}
    for key, values in groups.items():
        known = [value for value in values if value is not None]
        counts = Counter(known)
        mean = pytest.approx(sum(known) / len(known)) if known else None
        extremes = min(known, default=None), max(known, default=None)
        answer[key] = len(values), len(known), sum(known), mean, *extremes, len(counts), max(counts.values(), default=0)
    return answer


def build(aggregate, keys=("key",), tasks=1):
    topology = Topology("totals")
    topology.spout("input", ListSpout([], FIELDS))
    inputs = topology.bolt("totals", aggregate, parallelism=tasks)
    inputs.fields("input", *keys) if keys else inputs.global_("input")
    topology.bolt("live", Filter(bool)).shuffle("totals")
    topology.bolt("end", Filter(bool)).shuffle("totals", stream="final")
    return topology


def start(aggregate, seed=None, **options):
    return TopologyHarness(build(aggregate, **options), {"input": []}, seed=seed)


def final(run):
    run.finish()
    return {key: tuple(values) for key, *values in run.emitted("totals", "final")}


def totals_of(aggregate, *batches, copies=1):
    """The totals of one key, with a restart after every batch."""
    run = start(aggregate)
    for values in batches:
        run.feed("input", [pl.concat([pl.DataFrame({"key": "k", "value": values})] * copies)])
        run.checkpoint()
        run.crash()
    return final(run)["k"]


keys = st.sampled_from([None, "", "a", "b", "a key too long to be inlined", "鍵"])
batches = st.one_of(
    st.lists(st.tuples(keys, st.none() | st.integers(-5, 5)), min_size=1, max_size=8),
    st.lists(st.tuples(keys, st.none() | st.sampled_from([-1.5, 0.0, 2.0, 2.25])), min_size=1, max_size=8),
)
steps = st.tuples(batches, st.sampled_from(["rows", "frame", "large"]), st.sampled_from([0, 0, "save", 1, 2, 5]))


@given(st.lists(steps, min_size=1, max_size=6), st.integers(1, 3), st.integers(0, 99))
def test_totals_do_not_depend_on_batches_crashes_or_tasks(steps, tasks, seed):
    run, fed = start(everything(), seed, tasks=tasks), []
    for rows, form, afterwards in steps:
        rows = rows * 130 if form == "large" else rows
        fed += rows
        run.feed("input", rows if form == "rows" else [pl.DataFrame(rows, FIELDS, orient="row")])
        if afterwards == "save":
            run.checkpoint()
        elif afterwards:
            run.crash({"totals": afterwards})
    assert final(run) == by_hand(fed)
    assert {key: tuple(values) for key, *values in run.emitted("totals")} == by_hand(fed)


def test_many_keys_agree_with_polars():
    rng = np.random.default_rng(3)
    frame = pl.DataFrame({"key": rng.zipf(1.2, 300_000) % 90_000, "value": rng.integers(0, 9, 300_000)})
    run = start(Aggregate(sum=Sum("value"), max=Max("value"), distinct=Distinct("value")), tasks=2)
    for part in frame.iter_slices(70_000):
        run.feed("input", [part])
        run.checkpoint()
    run.crash({"totals": 3})
    value = pl.col("value")
    expected = frame.group_by("key").agg(a=value.sum(), b=value.max(), c=value.n_unique())
    assert final(run) == {key: tuple(values) for key, *values in expected.rows()}


def test_changes_are_live_and_a_rerun_repeats_only_the_final_stream():
    run = start(Aggregate(views=Count()))
    run.feed("input", [("a", 1), ("b", 1)])
    run.advance(0.5)
    run.feed("input", [("a", 1)])
    run.advance(5)
    assert sorted(run.emitted("totals")) == [("a", 1), ("a", 2), ("b", 1)]
    assert final(run) == {"a": (2,), "b": (1,)}
    run.crash()
    run.finish()
    assert len(run.emitted("totals")) == 3
    assert len(run.emitted("totals", "final")) == 4


def test_it_combines_before_the_shuffle():
    aggregate, source = everything(), Input("input", "default", Grouping.FIELDS, ("key",), FIELDS)
    aggregate.bind_inputs([source])
    assert len(aggregate.combine_before_shuffle(pl.DataFrame({"key": ["a", "b"] * 5000, "value": 1}), source)) == 2


def test_a_checkpoint_holds_only_what_changed():
    run = start(Aggregate(distinct=Distinct("value")))
    run.feed("input", [pl.DataFrame({"key": range(20_000), "value": 1})])
    run.checkpoint()
    run.feed("input", [(7, 2)])
    assert len(pickle.dumps(run.instances("totals")[0]._totals.snapshot(full=False))) < 2000


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize(
    "batches",
    [
        [[2**62], [2**62], [2**62, 1]],
        [[-(2**63), -(2**63)], [5]],
        [pl.Series([127, 127], dtype=pl.Int8), pl.Series([2**64 - 1], dtype=pl.UInt64)],
        [[2**53 + 1], [2]],
        [[1], [2.5], [None], [3]],
        [[True, False, True]],
        [[Decimal("0.10"), Decimal("12345678901234567.21")], [Decimal("0.001")], [1]],
    ],
)
def test_sums_are_exact(batches, copies):
    expected = sum(value for batch in batches for value in batch if value is not None) * copies
    assert totals_of(Aggregate(sum=Sum("value")), *batches, copies=copies) == (expected,)


PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize(
    "batches",
    [
        [["pear", None], ["Zoo", "é"], pl.Series(["apple"], dtype=pl.Categorical)],
        [[b"b"], [b"", b"\xff"]],
        [[date(2020, 1, 2)], [None], [date(1960, 1, 1)]],
        [pl.Series([datetime(2020, 1, 2)], dtype=pl.Datetime("ms")), [datetime(2019, 1, 1, 0, 0, 0, 7), None]],
        [[datetime(2020, 1, 2, tzinfo=PARIS)], [datetime(2020, 7, 2, tzinfo=PARIS)]],
        [[timedelta(days=1)], [timedelta(seconds=-1)]],
        [[time(9)], [time(8, 30)]],
        [[True], [False]],
        [[-3], [-2.5], [-4]],
        [[2**63 - 1], pl.Series([2**64 - 1], dtype=pl.UInt64)],
    ],
)
def test_min_and_max_keep_their_type(batches, copies):
    values = [value for batch in batches for value in batch if value is not None]
    assert totals_of(Aggregate(a=Min("value"), b=Max("value")), *batches, copies=copies) == (min(values), max(values))


@pytest.mark.parametrize("copies", [1, 200])
def test_nan_spoils_sums_but_not_extremes(copies):
    _, _, total, mean, *rest, _ = totals_of(everything(), [NAN], [1.0, NAN, -0.0], [0], copies=copies)
    assert math.isnan(total) and math.isnan(mean)
    assert rest == [0, 1, 3]
    assert math.isnan(totals_of(Aggregate(max=Max("value")), [NAN, None], copies=copies)[0])


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([[0.0, 1e300, 2e300, 2.0**64, math.inf], pl.Series([2**64], dtype=pl.Int128)], 5),
        ([[-1], pl.Series([2**64 - 1, 5], dtype=pl.UInt64), [5.0]], 3),
        ([pl.Series([1000, 1001, 1002], dtype=pl.Datetime("ns")), pl.Series([1], dtype=pl.Datetime("us"))], 3),
    ],
)
def test_distinct_tells_apart_values_that_are_routed_alike(batches, expected):
    assert totals_of(Aggregate(distinct=Distinct("value")), *batches) == (expected,)


def test_a_global_aggregate_has_one_row_even_without_input():
    for rows, expected in ([], (0, 0, 0, None, None, None, 0, 0)), ([("a", 2), ("b", 2)], (2, 2, 4, 2, 2, 2, 1, 2)):
        run = start(everything(), keys=(), tasks=2)
        run.feed("input", rows)
        run.checkpoint()
        run.crash({"totals": 3})
        run.finish()
        assert run.emitted("totals", "final") == [expected]


def test_inputs_may_name_their_keys_differently():
    topology = Topology("two")
    topology.spout("a", ListSpout([(1, "x"), (2, "x")], ("day", "user")))
    topology.spout("b", ListSpout([("x", 1)], ("name", "date")))
    topology.bolt("totals", Aggregate(n=Count()), 3).fields("a", "day", "user").fields("b", "date", "name")
    topology.bolt("end", Filter(bool)).shuffle("totals", stream="final")
    run = TopologyHarness(topology)
    run.finish()
    assert sorted((row.day, row.user, row.n) for row in run.emitted("totals", "final")) == [(1, "x", 2), (2, "x", 1)]


@pytest.mark.parametrize(
    ("aggregate", "message"),
    [
        (Aggregate(), "nothing to compute"),
        (Aggregate(n=Count), "is no measure"),
        (Aggregate(n=Sum("Value")), "Did you mean 'value'"),
        (Aggregate(key=Count()), "already emits a field 'key'"),
    ],
)
def test_mistakes_are_refused_when_the_topology_is_built(aggregate, message):
    with pytest.raises(TopologyError, match=message):
        build(aggregate).compile()


def test_final_totals_can_be_aggregated_only_where_no_rerun_repeats_them():
    topology = build(Aggregate(depth=Count()))
    topology.bolt("depths", Aggregate(keys=Count())).fields("totals", "depth", stream="final")
    with pytest.raises(WaterspoutError, match="again in each rerun"):
        TopologyHarness(topology)
    run = TopologyHarness(topology, {"input": [(key, 0) for key in "abcab"]}, named=False)
    run.finish()
    assert sorted(run.emitted("depths", "final")) == [(1, 1), (2, 2)]


def test_a_shuffle_over_several_tasks_is_refused():
    topology = Topology("split")
    topology.spout("input", ListSpout([], FIELDS))
    topology.bolt("totals", Aggregate(n=Count()), parallelism=2).shuffle("input")
    with pytest.raises(WaterspoutError, match="a result of its own"):
        TopologyHarness(topology)


@pytest.mark.parametrize(
    ("aggregate", "batches", "message"),
    [
        (Aggregate(n=Sum("value")), [["1"]], "can't be summed"),
        (Aggregate(n=Max("value")), [[1], ["1"]], "held Int64 values and now holds String"),
        (Aggregate(n=Max("value")), [[datetime(2020, 1, 1)], [datetime(2020, 1, 1, tzinfo=UTC)]], "now holds"),
        (Aggregate(n=Max("value")), [[[1]]], "have no max"),
    ],
)
def test_values_that_cannot_be_measured_name_their_field(aggregate, batches, message):
    with pytest.raises(WaterspoutError, match=f"'value' .*{message}"):
        totals_of(aggregate, *batches)


def test_a_changed_definition_is_refused_on_resume_but_a_new_name_is_not(cli):
    app = cli.write(
        "app.py",
        """
        import sys
        from waterspout import Topology, bolts
        from waterspout.testing import ListSpout

        topology = Topology("totals")
        topology.spout("input", ListSpout([1, 2], ("value",)))
        topology.bolt("totals", bolts.Aggregate(**{sys.argv[1]: getattr(bolts, sys.argv[2])("value")})).global_("input")
        """,
    )
    cli("run", app, "--name", "n", "--", "a", "Sum")
    refusal = cli("run", app, "--name", "n", "--", "a", "Max", code=1).stderr
    assert "holds Sum('value') by (), but the code now asks for Max('value')" in refusal
    assert "Traceback" not in refusal
    cli("run", app, "--name", "n", "--", "b", "Sum")


def test_building_loads_no_polars():
    code = """
import sys
from waterspout import Topology
from waterspout.bolts import Aggregate, Count
from waterspout.connectors import FileSpout
topology = Topology("t")
topology.spout("lines", FileSpout("-"))
topology.bolt("totals", Aggregate(n=Count())).fields("lines", "line")
topology.compile()
sys.exit("polars" in sys.modules or "numpy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
