from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waterspout import Topology, TopologyError, WaterspoutError
from waterspout.bolts import (
    Count,
    Distinct,
    Filter,
    Max,
    MaxRepeats,
    Session,
    Sliding,
    Sum,
    Tumbling,
    WindowAggregate,
    WindowBolt,
)
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness

FIELDS = ("key", "time", "value")
LAG = 6


def on_columns(window):
    measures = Count(), Sum("value"), Max("value"), Distinct("value"), MaxRepeats("value")
    return WindowAggregate(window, **dict(zip(("count", "sum", "max", "distinct", "repeats"), measures, strict=True)))


class OnRows(WindowBolt):
    outputs = ("key", "start", "end", "count", "sum", "max", "distinct", "repeats")

    def __init__(self, window):
        self.window = window

    def on_window(self, window):
        values = [tup.value for tup in window]
        counts = Counter(values).values()
        self.emit(window.key, window.start, window.end, len(values), sum(values), max(values), len(counts), max(counts))


both_forms = pytest.mark.parametrize("form", [on_columns, OnRows])


def start(bolt, *, keyed=True, tasks=1, spouts=("input",), late=True, **options):
    topology = Topology("windows")
    inputs = topology.bolt("windows", bolt, parallelism=tasks)
    for spout in spouts:
        topology.spout(spout, ListSpout([], FIELDS))
        inputs.fields(spout, "key") if keyed else inputs.global_(spout)
    if late:
        topology.bolt("late", Filter(bool)).shuffle("windows", stream="late")
    return TopologyHarness(topology, {spout: [] for spout in spouts}, **options)


def counts(run):
    return [(row.key, row.start, row.end, row.count) for row in run.emitted("windows")]


def by_polars(rows, window, keyed):
    """The batch answer. `window` is a kind, a length and a step."""
    kind, length, step = window
    frame = pl.DataFrame(rows, dict.fromkeys(FIELDS, pl.Int64), orient="row")
    frame, time, value = frame if keyed else frame.with_columns(key=0), pl.col("time"), pl.col("value")
    if kind == "session":
        number = (time.diff().fill_null(0) > length).cum_sum().over("key")
        frame = frame.sort("time").with_columns(number=number)
        frame = frame.with_columns(start=time.min().over("key", "number"), end=time.max().over("key", "number"))
    else:
        starts = pl.DataFrame({"start": range(-40 * step, 1000, step)})
        if kind == "count":
            frame, starts = frame.with_columns(time=pl.int_range(pl.len()).over("key")), starts - length
        frame = frame.join(starts.with_columns(end=pl.col("start") + length), how="cross")
        frame = frame.filter(time.is_between("start", "end", closed="left"))
        if kind == "count":
            frame = frame.with_columns(pl.col("start").clip(0))
    measures = pl.len(), value.sum(), value.max(), value.n_unique(), value.unique_counts().max()
    answer = frame.group_by("key", "start", "end").agg(measure.alias(str(n)) for n, measure in enumerate(measures))
    return sorted((answer if keyed else answer.drop("key")).rows())


def shape_of(window):
    kind, length, step = window
    if kind == "session":
        return Session(length, time="time", lag=LAG)
    return Sliding(count=length, every=step) if kind == "count" else Sliding(length, every=step, time="time", lag=LAG)


@st.composite
def histories(draw):
    """Batches of tuples, mostly within the lag of their order but some far out of it, and what happens after each."""
    kind, length = draw(st.sampled_from(["time", "session", "count"])), draw(st.integers(1, 7))
    window = kind, length, draw(st.just(length) | st.integers(1, length))
    jitter = st.integers(0, LAG) | st.sampled_from([0, 0, 20])
    event = st.tuples(st.integers(0, 2), st.integers(0, 4), jitter, st.integers(0, 3))
    time, batches = -8, []
    for events in draw(st.lists(st.lists(event, min_size=1, max_size=8), min_size=2, max_size=7)):
        rows = [(key, (time := time + pause) - delay, value) for key, pause, delay, value in events]
        batches.append((rows, draw(st.sampled_from([0, "save", "save", 1, 2, 3]))))
    return window, batches


@both_forms
@settings(max_examples=100)
@given(histories(), st.booleans(), st.integers(0, 99))
def test_windows_agree_with_polars_through_disorder_crashes_and_rescaling(form, history, keyed, seed):
    window, batches = history
    run, fed = start(form(shape_of(window)), keyed=keyed, tasks=2, seed=seed), []
    for number, (rows, afterwards) in enumerate(batches):
        run.feed("input", rows if number % 2 else [pl.DataFrame(rows, FIELDS, orient="row")])
        fed += rows
        if afterwards == "save":
            run.checkpoint()
        elif afterwards:
            run.crash({"windows": afterwards})
    run.finish()
    late = Counter(map(tuple, run.emitted("windows", "late")))
    assert all(time < max(row[1] for row in fed) - LAG for _, time, _ in late)
    on_time = list((Counter(fed) - late).elements()) if late else fed
    assert len(on_time) + late.total() == len(fed)
    assert sorted(tuple(row)[-7 - keyed :] for row in run.emitted("windows")) == by_polars(on_time, window, keyed)


@pytest.mark.parametrize("window", [("time", 10, 10), ("time", 10, 3), ("count", 30, 20), ("session", 2, 2)])
def test_large_batches_agree_with_polars(window):
    rows = [(number * 7 % 3, number // 100 + number // 900 * 3, number % 5) for number in range(2700)]
    run = start(on_columns(shape_of(window)))
    run.feed("input", pl.DataFrame(rows, FIELDS, orient="row").iter_slices(1000))
    run.finish()
    assert sorted(run.emitted("windows")) == by_polars(rows, window, keyed=True)


@both_forms
def test_a_window_closes_when_another_key_moves_time_on_and_stays_closed_after_a_restart(form):
    run = start(form(Tumbling(10, time="time", lag=2)), tasks=4)
    run.feed("input", [("a", 1, 0), ("b", 11, 0)])
    run.checkpoint()
    run.crash()
    assert counts(run) == []
    run.feed("input", [("c", 12, 0)])
    assert counts(run) == [("a", 0, 10, 1)]
    run.checkpoint()
    run.crash({"windows": 3})
    run.feed("input", [("a", 9, 7)])
    assert run.emitted("windows", "late") == [("a", 9, 7)]


@both_forms
@pytest.mark.parametrize("restarts", [False, True])
def test_an_idle_input_holds_windows_back_only_for_a_while(form, restarts):
    run = start(form(Tumbling(10, time="time")), spouts=("busy", "idle"))
    run.feed("idle", [("a", 1, 0)])
    run.feed("busy", [("a", 25, 0)])
    if restarts:
        run.checkpoint()
        run.crash()
    run.advance(9)
    assert counts(run) == []
    run.advance(2)
    assert counts(run) == [("a", 0, 10, 1)]


@both_forms
@pytest.mark.parametrize(
    ("window", "expected"),
    [
        (Tumbling(10), [("a", 100, 110, 2)]),
        (Sliding(10, every=5), [("a", 95, 105, 1), ("a", 100, 110, 2), ("a", 105, 115, 1)]),
        (Session(6), [("a", 101, 106, 2)]),
    ],
)
def test_windows_by_the_clock_close_without_input_and_after_a_restart(form, window, expected):
    run = start(form(window), start_time=101)
    run.feed("input", [("a", None, 0)])
    run.advance(5)
    run.feed("input", [("a", None, 0)])
    run.checkpoint()
    run.crash()
    run.advance(3.5)
    assert expected[-1] not in counts(run)
    run.advance(6)
    assert counts(run) == expected


@both_forms
def test_a_window_by_count_closes_with_its_last_tuple(form):
    run = start(form(Sliding(count=3, every=2)))
    run.feed("input", [("a", None, 0)] * 5 + [("b", None, 0)])
    assert counts(run) == [("a", 0, 2, 2), ("a", 1, 4, 3)]


@both_forms
def test_late_and_timeless_tuples_become_dead_letters_where_nobody_subscribes(form):
    run = start(form(Tumbling(10, time="time")), late=False)
    for time in 15.0, 3.0, None, float("nan"):
        run.feed("input", [("a", time, 0)])
    run.finish()
    assert counts(run) == [("a", 10, 20, 1)]
    assert run.dead_letters[0]["value"] == {"key": "a", "time": 3, "value": 0}
    assert [letter["reason"][:9] for letter in run.dead_letters] == ["late for ", "it has no", "it has no"]


@both_forms
@pytest.mark.parametrize(
    ("window", "first", "second"),
    [
        (Tumbling(10, time="time", lag=9), [("a", 0, 10, 2), ("b", 0, 10, 1)], [("a", 0, 10, 3), ("c", 90, 100, 1)]),
        (Session(3, time="time", lag=9), [("a", 1, 4, 2), ("b", 2, 2, 1)], [("a", 1, 4, 3), ("c", 99, 99, 1)]),
        (
            Sliding(8, every=4, time="time", lag=9),
            [("a", -4, 4, 1), ("a", 0, 8, 2), ("a", 4, 12, 1), ("b", -4, 4, 1), ("b", 0, 8, 1)],
            [("a", -4, 4, 2), ("a", 0, 8, 3), ("c", 92, 100, 1), ("c", 96, 104, 1)],
        ),
        (
            Sliding(count=4, every=2),
            [("a", 0, 2, 2), ("a", 0, 4, 2), ("b", 0, 2, 1), ("b", 0, 4, 1)],
            [("a", 0, 4, 3), ("a", 2, 6, 1), ("c", 0, 2, 1), ("c", 0, 4, 1)],
        ),
    ],
)
def test_a_rerun_with_more_input_emits_only_the_windows_that_grew_and_emits_them_whole(form, window, first, second):
    run = start(form(window))
    run.feed("input", [("a", 1, 0), ("b", 2, 0), ("a", 4, 0)])
    run.finish()
    assert sorted(counts(run)) == first
    run.crash()
    assert sorted(counts(run)) == first
    run._lists["input"].source.items += [("default", ("a", 2, 0)), ("default", ("c", 99, 0))]
    run.crash()
    run.finish()
    assert sorted(counts(run)[len(first) :]) == second


@both_forms
@pytest.mark.parametrize("zone", [None, UTC, ZoneInfo("Asia/Tokyo")])
def test_bounds_are_datetimes_where_the_times_are(form, zone):
    noon = datetime(2024, 5, 1, 12, tzinfo=zone)
    run = start(form(Tumbling(3600, time="time")))
    run.feed("input", [("a", noon + timedelta(minutes=59, microseconds=1), 0)])
    run.checkpoint()
    run.crash({"windows": 2})
    run.finish()
    assert counts(run) == [("a", noon, noon + timedelta(hours=1), 1)]
    assert counts(run)[0][1].utcoffset() == noon.utcoffset()


@both_forms
def test_dates_are_event_times(form):
    run = start(form(Tumbling(86_400, time="time")))
    run.feed("input", [(float("nan"), date(1969, 12, 31), 0), (float("nan"), date(1969, 12, 31), 0)])
    run.finish()
    assert [row[1:] for row in counts(run)] == [(datetime(1969, 12, 31), datetime(1970, 1, 1), 2)]


@both_forms
def test_milliseconds_are_refused(form):
    with pytest.raises(WaterspoutError, match="divide it by 1000"):
        start(form(Tumbling(10, time="time"))).feed("input", [("a", 1_700_000_000_000, 0)])


@both_forms
def test_windows_feed_longer_windows(form):
    topology = Topology("rollup")
    topology.spout("input", ListSpout([], FIELDS))
    topology.bolt("short", form(Tumbling(10, time="time")), parallelism=3).fields("input", "key")
    topology.bolt("long", WindowAggregate(Tumbling(30, time="start"), total=Sum("count"))).global_("short")
    run = TopologyHarness(topology, {"input": []}, seed=1)
    for time in range(61):
        run.feed("input", [(time % 2, time, 0)])
    assert run.emitted("long") == [(0, 30, 30), (30, 60, 30)]


def test_rows_come_in_order_of_time_and_are_freed_when_their_window_closes():
    class Times(WindowBolt):
        window = Tumbling(10, time="time", lag=5)
        outputs = ("times",)

        def on_window(self, window):
            self.emit([tup.time for tup in window])

    run = BoltHarness(Times(), FIELDS)
    assert run.feed(("a", 7, 0), ("b", 3, 0), ("c", 15, 0)) == [([3, 7],)]
    assert [len(shelf.buffers[None]) for shelf in run.bolt._buffers.shelves.values()] == [1]


@pytest.mark.parametrize("window", [Tumbling(5, time="time"), Session(5, time="time")])
def test_closed_windows_leave_the_table(window):
    run = start(on_columns(window))
    for time in range(0, 300, 10):
        run.feed("input", [pl.DataFrame({"key": range(time * 50, time * 50 + 500), "time": time, "value": 0})])
    totals = run.instances("windows")[0]._windows.totals
    assert max(totals.table.end, totals._pairs["value"].end) <= 1000


def test_another_window_is_refused_on_resume(cli):
    app = cli.write(
        "app.py",
        """
        import sys
        from waterspout import Topology
        from waterspout.bolts import Count, Tumbling, WindowAggregate
        from waterspout.testing import ListSpout

        topology = Topology("windows")
        topology.spout("input", ListSpout([1, 2], ("time",)))
        topology.bolt("windows", WindowAggregate(Tumbling(int(sys.argv[1]), time="time"), n=Count())).global_("input")
        """,
    )
    cli("run", app, "--name", "n", "--", "10")
    assert "Tumbling(seconds=10, time='time'), but" in cli("run", app, "--name", "n", "--", "20", code=1).stderr


class ForgetsSuper(OnRows):
    def prepare(self):
        pass


class Yields(OnRows):
    def on_window(self, window):
        yield len(window)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Tumbling(), "one length"),
        (lambda: Tumbling(0), "positive number of seconds"),
        (lambda: Tumbling(count=1.5), "whole number"),
        (lambda: Tumbling(count=5, time="time"), "order of arrival"),
        (lambda: Tumbling(5, lag=1), "is for event time"),
        (lambda: Sliding(5, every=6), "would be in none"),
        (lambda: Sliding(86_400, every=1), "86,400 windows"),
        (lambda: start(OnRows(60)), "needs a window"),
        (lambda: start(OnRows(Session(5, time="Time"))), "Did you mean 'time'"),
        (lambda: start(ForgetsSuper(Tumbling(5))), r"Call super\(\).prepare"),
        (lambda: start(Yields(Tumbling(5))), "`on_window` of Yields would never run"),
        (lambda: start(WindowAggregate(Tumbling(5), end=Count())), "already emits a field 'end'"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises(TopologyError, match=message):
        mistake()


@both_forms
def test_inputs_with_different_fields_share_windows_and_the_late_stream(form):
    topology = Topology("two")
    topology.spout("a", ListSpout([], FIELDS))
    topology.spout("b", ListSpout([], ("value", "note", "time", "name")))
    topology.bolt("windows", form(Tumbling(10, time="time")), 2).fields("a", "key").fields("b", "name")
    topology.bolt("late", Filter(bool)).shuffle("windows", stream="late")
    run = TopologyHarness(topology, {"a": [("k", 1, 0), ("k", 10, 0)], "b": [(0, "", 2, "k")]})
    run.checkpoint()
    run.crash()
    run.feed("b", [(0, "", 11, "k")])
    run.feed("b", [(5, "slow", 3, "k")])
    assert counts(run) == [("k", 0, 10, 2)]
    assert run.emitted("windows", "late") == [(None, 3, 5, "slow", "k")]
