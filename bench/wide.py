"""Shapes that the standard jobs don't have. In each table the first row is the usual shape, for comparison."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bench import ours, peers
from bench.inputs import Workload
from bench.measure import ROOT, WATERSPOUT, Command
from bench.race import Contender, Race
from waterspout import Grouping

_SEED = 2


def pv_uv_shapes(race: Race) -> None:
    """pv-uv with other keys, orders and files."""
    log = Workload("track", race.scaled(2_000_000), seed=_SEED)
    _against_duckdb(race, ours.counting(ours.PV_UV), peers.DUCKDB, _key_shapes(log) | _log_shapes(race, log), 2)


def word_count_shapes(race: Race) -> None:
    """word-count with other keys."""
    words = Workload("words", race.scaled(300_000), seed=_SEED)
    _against_duckdb(race, ours.counting(ours.WORD_COUNT), peers.DUCKDB, _key_shapes(words), 2)


def traffic_shapes(race: Race) -> None:
    """traffic with other visitors, orders and files."""
    log = Workload("access", race.scaled(1_000_000), seed=_SEED)
    shapes = {"usual": log, "one hot key": replace(log, keys="hot"), "all keys distinct": replace(log, keys="distinct")}
    _against_duckdb(race, ours.TRAFFIC, peers.DUCKDB_ACCESS, shapes | _log_shapes(race, log), 3)


def row_shapes(race: Race) -> None:
    """Wide tuples, large values, many tasks, a long chain and each grouping, in rows on two workers."""
    _pipelines(race, "rows", 1_000_000)


def column_shapes(race: Race) -> None:
    """The same in columns."""
    _pipelines(race, "columns", 30_000_000)


def commands(race: Race) -> None:
    """The time of each command that returns, through the life of an idle topology."""
    steps: list[Command] = [
        ["--help"],
        ["run", ROOT / ours.PIPELINE, "--", "rows", 1],
        ["traffic", Workload("access", 10).path],
        ["submit", ROOT / "bench/jobs/idle.py", "idle"],
        ["list"],
        *([step, "idle"] for step in ("status", "logs", "deactivate", "activate")),
        ["rebalance", "idle", "-n", 2],
        *([step, "idle"] for step in ("kill", "start")),
    ]
    with tempfile.TemporaryDirectory(prefix="bench-") as home:
        env = {"WATERSPOUT_HOME": home}
        try:
            for step in steps:
                race.run_once(str(step[0]), [WATERSPOUT, *step], env)
        finally:
            race.run_once("kill, on two workers", [WATERSPOUT, "kill", "idle"], env)
        race.run_once("forget", [WATERSPOUT, "forget", "idle"], env)


JOBS: list[Callable[[Race], None]] = [
    *(pv_uv_shapes, word_count_shapes, traffic_shapes),
    *(row_shapes, column_shapes, commands),
]


def _key_shapes(usual: Workload) -> dict[str, Workload]:
    return {
        "usual": usual,
        "one hot key": replace(usual, keys="hot"),
        "all keys distinct": replace(usual, keys="distinct"),
        "long keys": replace(usual, keys="long"),
        "non-ASCII keys": replace(usual, keys="non-ascii"),
    }


def _log_shapes(race: Race, usual: Workload) -> dict[str, Workload]:
    files = race.scaled(5_000)
    return {
        "30 days, shuffled": replace(usual, days=30, shuffled=True),
        "gzip": replace(usual, gzipped=True),
        f"{files:,} files": replace(usual, files=files),
    }


def _pipelines(race: Race, form: str, usual: int) -> None:
    def run(shape: str, tuples: int, **options: Any) -> None:
        race.run(ours.pipeline(form, workers=2, **options), race.scaled(tuples), shape)

    run("usual", usual)
    run("200 columns", usual // 20, columns=200)
    run("1 MB values", 1_000, value_bytes=1_000_000)
    run("100 tasks", 1_000_000, tasks=100, grouping=Grouping.FIELDS)
    run("a 20-bolt chain", usual // 2, relays=19)
    for grouping in Grouping:
        # A custom chooser is called for every row, also of a frame.
        tuples = 1_000_000 if grouping is Grouping.CUSTOM else usual
        run(f"{grouping}, into 4 tasks", tuples, tasks=4, grouping=grouping)


def _against_duckdb(
    race: Race, own: Contender[Workload], duckdb: Contender[Workload], shapes: dict[str, Workload], bound: float
) -> None:
    for shape, workload in shapes.items():
        result = race.run(own, workload, shape)
        yardstick = race.run(duckdb, workload, f"{shape}: DuckDB")
        race.at_most(f"{shape}: wall time / DuckDB's", result.wall_seconds / yardstick.wall_seconds, bound)
