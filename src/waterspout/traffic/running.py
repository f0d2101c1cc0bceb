"""What `waterspout traffic` does around a run: settles the rules, shows progress, and hands files to a running job."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from waterspout import RunError, WaterspoutError, control
from waterspout.connectors import FileSpout
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.results import Results
from waterspout.traffic.rules import Rules, mixed_rules
from waterspout.traffic.sources import is_topic

_POLL_SECONDS = 0.1


def settled_rules(results: Results, name: str | None, given: dict[str, Any], may_change: bool) -> Rules:
    """The stored rules, with the flags that were `given`. Rules that have counted nothing yet bind no new run."""
    is_bound = results.overview()["updated_at"] is not None or (name is not None and following_run(name, results))
    stored = results.rules() if is_bound else None
    rules = (stored or Rules()).overridden(given)
    if stored not in (None, rules) and not may_change:
        raise mixed_rules(name, stored or Rules(), rules)
    rules.check()
    return rules


@contextmanager
def plain_errors() -> Iterator[None]:
    """Whoever counts a log wrote no topology, so an error that explains itself needs no component and task."""
    try:
        yield
    except RunError as error:
        heading, _, cause = str(error).partition(":\n")
        if cause and " failed in " in heading and not cause.startswith("Traceback"):
            raise WaterspoutError(cause) from None
        raise


@contextmanager
def showing_progress(results: Results, *, follow: bool) -> Iterator[Callable[[dict[str, Any]], None] | None]:
    """Gives an `on_status` that draws a bar, if someone is there to see it."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        BarColumn(bar_width=20),
        DownloadColumn(),
        TimeRemainingColumn(compact=True),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("", total=None)

        def show(status: dict[str, Any]) -> None:
            spouts = _spouts(status)
            read, total = (
                sum(spout["gauges"].get(name, 0) for spout in spouts) for name in ("bytes_read", "bytes_total")
            )
            lines = sum(one["counters"].get("lines", 0) for one in status["components"])
            words = f"{lines:,.0f} lines"
            if follow and read >= total:
                words += f", {results.recent_visitors():,} visitors in 5 min. Ctrl-C ends."
            progress.update(bar, completed=read, total=total or None, description=words)

        yield show


def following_run(name: str, results: Results) -> control.Run | None:
    """The name's run, if it is running and takes more files."""
    if results.following() is None:
        return None
    run = control.Run(name)
    return run if run.is_running() else None


def hand_over(run: control.Run, sources: Sequence[str], results: Results, rules: Rules, options: ReadOptions) -> None:
    """Returns once the files are counted. They are read with the run's own flags."""
    for url in filter(is_topic, sources):
        raise WaterspoutError(
            f"{run.name!r} is running, and can be handed only files. To add {url}, run `waterspout kill {run.name}`, "
            "then this command with --follow and all the sources, old and new."
        )
    without_flags = ReadOptions(visitor=rules.visitor, time=rules.time, tz=rules.tz)
    way_round = f"`waterspout kill {run.name}`, then this command with its flags, then `waterspout start {run.name}`."
    if rules != results.rules() or options not in (without_flags, ReadOptions(**results.following() or {})):
        raise WaterspoutError(f"{run.name!r} is running with other flags. To use these, run {way_round}")
    cursor = run.logs(last=1).cursor
    paths = FileSpout.hand_over(run.folder, *sources)
    print(f"Handed {len(paths):,} file{'s' * (len(paths) != 1)} to {run.name}, which is running.", file=sys.stderr)
    with showing_progress(results, follow=False) as show:
        # By then every reader has looked at its inbox, and has said how far it is behind.
        _await_checkpoints(run, 3, show)
        while any((spout["lag"] or 0) >= 1 for spout in _spouts(_active_status(run, show)) if spout["name"] == "files"):
            time.sleep(_POLL_SECONDS)
        # The first may have begun before the last line was read, and the second is committed before the third ends.
        _await_checkpoints(run, 3, show)
    records = run.logs(level="WARNING", after=cursor).records
    for record in records:
        if record["level"] == "WARNING" and record["component"] == "files":
            print(control.harmless(record["message"]), file=sys.stderr)
    for error in (record["message"] for record in records if record["level"] == "ERROR"):
        advice = f"\n{run.name!r} reads with its own flags while it runs. To give others, run {way_round}"
        raise WaterspoutError(error + advice * (" --" in error))


def _await_checkpoints(run: control.Run, count: int, show: Callable[[dict[str, Any]], None] | None) -> None:
    def epoch() -> int:
        while not (checkpoint := _active_status(run, show)["checkpoint"]):
            time.sleep(_POLL_SECONDS)
        return int(checkpoint["epoch"])

    last = epoch() + count
    while epoch() < last:
        time.sleep(_POLL_SECONDS)


def _active_status(run: control.Run, show: Callable[[dict[str, Any]], None] | None) -> dict[str, Any]:
    status = run.status()
    if status["status"] not in ("active", "recovering", "rebalancing"):
        cause = f": {status['error']}" if status["error"] else "."
        raise WaterspoutError(f"The files are counted when {run.name!r} goes on. It is {status['status']}{cause}")
    if show is not None:
        show(status)
    return status


def _spouts(status: dict[str, Any]) -> list[dict[str, Any]]:
    return [component for component in status["components"] if component["kind"] == "spout"]
