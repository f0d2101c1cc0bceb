"""The commands that look at named runs. They print plain text, which is quick to start and easy to pipe."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Any

import typer

from waterspout import control
from waterspout.cli.options import Json, Name
from waterspout.control.home import ENDED
from waterspout.control.terminal import encodable, harmless

_SHOWN_ERRORS = 5
_RECORDS_PER_WRITE = 1000


def list_runs(as_json: Json = False) -> None:
    """List the named runs, running or stopped."""
    runs = control.runs()
    if as_json:
        print(json.dumps(runs, indent=2))
    elif runs:
        rows = [
            (run["name"], run["status"], _uptime(run), run["workers"], run["restarts"], ", ".join(run["nodes"]))
            for run in runs
        ]
        _show(_table(("NAME", "STATUS", ">UPTIME", ">WORKERS", ">RESTARTS", "NODES"), rows))
    else:
        print("There are no named runs. Start one with `waterspout submit APP.py NAME`.", file=sys.stderr)


def status(name: Name, as_json: Json = False) -> None:
    """Show a run's workers, components, rates, latencies and last errors."""
    status = control.Run(name).status()
    if as_json:
        print(json.dumps(status, indent=2, default=float))
        return
    parts = [_headline(status), status["error"], _components(status), _workers(status), _counters(status)]
    _show("\n\n".join(filter(None, [*parts, _errors(status)])))


def logs(
    name: Name,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the topology stops.")] = False,
    component: Annotated[str | None, typer.Option("--component", "-c", help="Only this component's.")] = None,
    task: Annotated[int | None, typer.Option("--task", "-t", help="Only this task id's.")] = None,
    worker: Annotated[int | None, typer.Option("--worker", "-w", help="Only this worker's, from 0.")] = None,
    level: Annotated[str | None, typer.Option(help="At least this level, such as warning.")] = None,
    search: Annotated[str | None, typer.Option(help="Only those with this text, in any letter case.")] = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=0, help="Begin with the last N records.")] = None,
    as_json: Json = False,
) -> None:
    """Show what a run has logged and printed, and what its workers wrote to stderr."""
    run = control.Run(name)
    wanted: dict[str, Any] = {"component": component, "task": task, "worker": worker, "level": level, "search": search}
    as_text = json.dumps if as_json else _log_lines
    if follow:
        for record in run.follow_logs(last=last, **wanted):
            _show(as_text(record), flush=True)
        return
    records = run.logs(last=last, **wanted).records
    for start in range(0, len(records), _RECORDS_PER_WRITE):
        _show("\n".join(map(as_text, records[start : start + _RECORDS_PER_WRITE])))


def _log_lines(record: dict[str, Any]) -> str:
    """Every line of a message has the prefix, so that none can pass for a record of its own."""
    source = "waterspout" if record["worker"] is None else f"worker-{record['worker']}"
    source = f"{record['component']}:{record['task']}" if record["component"] else source
    seconds, milliseconds = divmod(int(record["time"] * 1000), 1000)
    prefix = f"{_clock(seconds)}.{milliseconds:03} {record['level']:<7} {source}  "
    return prefix + str(record["message"]).replace("\n", f"\n{prefix}")


def _headline(status: dict[str, Any]) -> str:
    facts = [f"{status['name']} is {status['status']}"]
    facts += [f"up {uptime}"] if (uptime := _uptime(status)) else []
    facts += [f"restarts: {status['restarts']}", f"dead letters: {status['dead_letters']:,}"]
    facts += [f"on Ray at {status['ray']}"] if status["ray"] else []
    facts += [f"bottleneck: {status['bottleneck']}"] if status["bottleneck"] else []
    if not (checkpoint := status["checkpoint"]):
        return ", ".join(facts)
    return (
        f"{', '.join(facts)}\nCheckpoint {checkpoint['epoch']}: {_span(checkpoint['age_seconds'])} ago, "
        f"{_size(checkpoint['size_bytes'])}, took {_span(checkpoint['duration_seconds'])}"
    )


def _components(status: dict[str, Any]) -> str:
    counts = ("executors", "tasks", "emitted", "transferred", "executed", "acked", "failed")
    rows = []
    for one in status["components"]:
        is_spout = one["kind"] == "spout"
        latency = one["latency"]["complete" if is_spout else "execute"]
        rows.append(
            [one["name"], *(f"{one[count]:,}" for count in counts)]
            + [f"{one['rates']['emitted' if is_spout else 'executed']:,.0f}"]
            + [latency and _span(latency[quantile]) for quantile in ("median", "p99")]
            + [None if is_spout else f"{one[share]:.0%}" for share in ("capacity", "queue_fill")]
            + [None if one["lag"] is None else f"{one['lag']:,.0f}"]
        )
    figures = (*counts, "per s", "median", "p99", "capacity", "queue", "lag")
    return _table(("COMPONENT", *(f">{figure.upper()}" for figure in figures)), rows)


def _workers(status: dict[str, Any]) -> str:
    rows = []
    for worker in status["workers"]:
        tasks = [
            f"{component['name']}:{','.join(map(str, own))}"
            for component in status["components"]
            if (own := [task["id"] for task in component["by_task"] if task["worker"] == worker["index"]])
        ]
        memory = worker["memory_bytes"] and _size(worker["memory_bytes"])
        rows.append((worker["index"], worker["node"], worker["pid"], memory, " ".join(tasks)))
    return _table(("WORKER", "NODE", ">PID", ">MEMORY", "TASKS"), rows)


def _counters(status: dict[str, Any]) -> str:
    rows = [
        (component["name"], name, f"{value:,.10g}")
        for component in status["components"]
        for name, value in (*component["counters"].items(), *component["gauges"].items())
    ]
    return _table(("COMPONENT", "COUNTER", ">VALUE"), rows)


def _errors(status: dict[str, Any]) -> str:
    rows = [
        (_clock(error["time"]), source["name"], _gist(error["message"]))
        for source in (status, *status["components"])
        for error in source["last_errors"]
    ]
    return _table(("TIME", "SOURCE", "LAST ERRORS"), sorted(rows)[-_SHOWN_ERRORS:])


def _gist(message: str) -> str:
    """One line: the exception where there is a traceback, and else the start of the message."""
    exceptions = re.findall(r'^  File ".*\n(?: .*\n)*(\S.*)', message, re.MULTILINE)
    return " ".join((exceptions[-1] if exceptions else message).split())[:200]


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A heading that starts with ">" aligns its column to the right. Without rows there is no table."""
    if not (lines := [["-" if cell is None else harmless(str(cell)) for cell in row] for row in rows]):
        return ""
    lines.insert(0, [heading.lstrip(">") for heading in headings])
    formats = [
        f"{'>' if heading.startswith('>') else '<'}{max(map(len, column))}"
        for heading, column in zip(headings, zip(*lines, strict=True), strict=True)
    ]
    return "\n".join("  ".join(map(format, line, formats)).rstrip() for line in lines)


def _show(text: str, flush: bool = False) -> None:
    print(encodable(harmless(text), sys.stdout.encoding), flush=flush)


def _uptime(run: dict[str, Any]) -> str | None:
    return None if run["status"] in ENDED or not run["started_at"] else _span(time.time() - run["started_at"])


@lru_cache(maxsize=1)
def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _span(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("us", 1e-6))
    unit, size = next((one for one in units if seconds >= one[1]), units[-1])
    return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:,.1f} MB" if size_bytes >= 2**20 else f"{size_bytes / 2**10:,.1f} kB"
