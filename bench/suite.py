"""The standard jobs and their targets. A job's docstring is its line in `--help`."""

import math
from collections.abc import Callable
from dataclasses import replace

from bench import ours, peers
from bench.inputs import Workload
from bench.race import Race, Result


def pv_uv(race: Race) -> None:
    """Page views, visitors and depth per day from 5M tracking lines, on columns."""
    result = _against_all(race, ours.PV_UV, _tracking_log(race), times_fastest=2.5)
    race.at_most("peak MB", result.peak_mb, 500)


def word_count(race: Race) -> None:
    """Word count of 1M lines, on columns."""
    _against_all(race, ours.WORD_COUNT, _words(race), times_fastest=2)


def pv_uv_rows(race: Race) -> None:
    """pv-uv in plain row bolts."""
    _against_bytewax_rows(race, ours.PV_UV_ROWS, _tracking_log(race))


def word_count_rows(race: Race) -> None:
    """word-count in plain row bolts."""
    _against_bytewax_rows(race, ours.WORD_COUNT_ROWS, _words(race))


def tracked(race: Race) -> None:
    """A spout and two bolts, with and without tuple trees. On columns, each frame is one tree."""
    rates = {}
    for form, tuples in (("rows", race.scaled(2_000_000)), ("columns", race.scaled(2_000_000_000))):
        rates[form] = race.run(ours.pipeline(form, tracked=True), tuples).rate
        untracked = race.run(ours.pipeline(form), tuples)
        race.at_least(f"{form}: rate / untracked rate", rates[form] / untracked.rate, 0.5)
    storm = race.run(peers.STORM_TRACKED, race.scaled(10_000_000))
    race.at_least("rows: acked a second", rates["rows"], 250_000)
    race.at_least("columns: rate / Storm's", rates["columns"] / storm.rate, 2)


def latency(race: Race) -> None:
    """From the intended send time to a bolt in another worker, at 50,000 tuples a second."""
    result = race.run(ours.LATENCY, race.scaled(500_000))
    race.at_most("median ms", result.figure("median_ms"), 2)
    race.at_most("p99 ms", result.figure("p99_ms"), 10)


def cpu_heavy(race: Race) -> None:
    """A row bolt that computes in Python, on one worker and on two."""
    tuples = race.scaled(40_000)
    one, two = (
        race.run(ours.pipeline("rows", tasks=2, spins=3_000, workers=workers), tuples, f"Waterspout, {name}")
        for workers, name in ((1, "one worker"), (2, "two workers"))
    )
    race.at_least("rate on two workers / on one", two.rate / one.rate, 1.8)


def traffic(race: Race) -> None:
    """`waterspout traffic` with every figure, on 2M access lines."""
    log = Workload("access", race.scaled(2_000_000))
    result = race.run(ours.TRAFFIC, log)
    race.at_most("wall time / DuckDB's", result.wall_seconds / race.run(peers.DUCKDB_ACCESS, log).wall_seconds, 3)
    race.at_least("GoAccess's wall time / ours", race.run(peers.GOACCESS, log).wall_seconds / result.wall_seconds, 10)
    race.at_most("seconds for a tiny file", result.start_up_seconds, 0.7)


def traffic_tracking(race: Race) -> None:
    """`waterspout traffic` with every figure, on 5M tracking lines."""
    log = _tracking_log(race)
    result = race.run(ours.TRAFFIC, log)
    race.at_most("wall time / DuckDB's", result.wall_seconds / race.run(peers.DUCKDB, log).wall_seconds, 4)


def ten_times(race: Race) -> None:
    """pv-uv on ten times the lines, with the same keys."""
    log = _tracking_log(race)
    once = race.run(ours.counting(ours.PV_UV), log)
    tenfold = race.run(ours.counting(ours.PV_UV), replace(log, copies=10), "Waterspout, ten times the lines")
    race.at_most("growth of wall time", tenfold.wall_seconds / once.wall_seconds, 11)
    race.at_most("growth of peak memory", tenfold.peak_mb / once.peak_mb, 1.25)


def checkpoints(race: Race) -> None:
    """Named runs against temporary ones, on inputs long enough for several checkpoints."""
    for form, app, workload in (
        ("columns", ours.PV_UV, replace(_tracking_log(race), copies=10)),
        ("rows", ours.WORD_COUNT_ROWS, _words(race)),
    ):
        names = f"{form}, checkpoints on", f"{form}, checkpoints off"
        ratio = race.rate_ratio(ours.counting(app), ours.counting(app, named=False), workload, names)
        race.at_least(f"{form}: rate on / off", ratio, 0.9)


def large_state(race: Race) -> None:
    """Checkpoints of 10M keys of which a thousand change: each may take a tenth of a second."""
    for form in ("rows", "columns"):
        result = race.run(ours.large_state(form), race.scaled(10_000_000))
        race.at_most(f"{form}: mean checkpoint ms", result.figure("checkpoint_ms"), 100)


JOBS: list[Callable[[Race], None]] = [
    *(pv_uv, word_count, pv_uv_rows, word_count_rows, tracked, latency, cpu_heavy),
    *(traffic, traffic_tracking, ten_times, checkpoints, large_state),
]


def _tracking_log(race: Race) -> Workload:
    return Workload("track", race.scaled(5_000_000))


def _words(race: Race) -> Workload:
    return Workload("words", race.scaled(1_000_000))


def _against_all(race: Race, app: str, workload: Workload, times_fastest: float) -> Result:
    result = race.run(ours.counting(app), workload)
    race.at_most("wall time / DuckDB's", result.wall_seconds / race.run(peers.DUCKDB, workload).wall_seconds, 2)
    rates = [race.run(peer, workload).rate for peer in (*peers.JVM_ROWS, *peers.BATCHED)]
    fastest = max((rate for rate in rates if not math.isnan(rate)), default=math.nan)
    race.at_least("rate / fastest streaming peer's", result.rate / fastest, times_fastest)
    return result


def _against_bytewax_rows(race: Race, app: str, workload: Workload) -> None:
    result = race.run(ours.counting(app), workload)
    race.at_least("rate / Bytewax's", result.rate / race.run(peers.BYTEWAX_ROWS, workload).rate, 3)
