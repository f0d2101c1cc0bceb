"""The commands that steer a running topology, with Storm's flags. Each returns once it is in effect."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from waterspout import control
from waterspout.cli.options import Name
from waterspout.control.terminal import harmless
from waterspout.model.errors import WaterspoutError

Wait = Annotated[
    float | None,
    typer.Option(
        "--wait", "-w", metavar="SECONDS", help="Stop by force if it hasn't drained by then. Default: message_timeout."
    ),
]


def activate(name: Name) -> None:
    """Let a paused topology's spouts go on."""
    control.Run(name).activate()
    print(f"{name} is active.", file=sys.stderr)


def deactivate(name: Name) -> None:
    """Pause the spouts. Tuples in flight, acks and checkpoints go on."""
    control.Run(name).deactivate()
    print(f"{name} is inactive.", file=sys.stderr)


def rebalance(
    name: Name,
    workers: Annotated[int | None, typer.Option("--workers", "-n", help="The new number of workers.")] = None,
    executors: Annotated[
        list[str] | None,
        typer.Option("--executors", "-e", metavar="COMPONENT=N", help="A component's new parallelism. Repeatable."),
    ] = None,
    wait: Wait = None,
) -> None:
    """Change the number of workers or executors, or spread them anew. All state is kept."""
    counts = {}
    for setting in executors or ():
        component, _, count = setting.rpartition("=")
        if not component or not count.isdecimal():
            raise WaterspoutError(f"-e takes COMPONENT=N, such as count=4, not {setting!r}.")
        counts[component] = int(count)
    run = control.Run(name)
    with _showing_warnings(run):
        run.rebalance(workers, counts, wait)
    status = run.status()
    placed, executor_count = len(status["workers"]), sum(one["executors"] for one in status["components"])
    reason = ", one for each executor" * (placed == executor_count < (workers or 0))
    print(f"{name} is rebalanced onto {placed} worker{'s' * (placed != 1)}{reason}.", file=sys.stderr)


def kill(name: Name, wait: Wait = None) -> None:
    """Drain a topology, checkpoint it and stop it. Its state is kept."""
    run = control.Run(name)
    with _showing_warnings(run):
        run.kill(wait)
    print(f"{name} is stopped. `waterspout start {name}` resumes it.", file=sys.stderr)


def forget(name: Name) -> None:
    """Delete a stopped topology's checkpoints, results, logs and stored code."""
    control.Run(name).forget()
    print(f"{name} is forgotten.", file=sys.stderr)


@contextmanager
def _showing_warnings(run: "control.Run") -> Iterator[None]:
    """Whoever stops a topology should hear if that took force, or left no last checkpoint."""
    try:
        cursor = run.logs(last=0).cursor
    except WaterspoutError:
        cursor = None
    yield
    if cursor is not None:
        with suppress(WaterspoutError):
            for record in run.logs(level="warning", after=cursor, last=None).records:
                if record["worker"] is None and record["component"] is None:
                    print(harmless(f"waterspout: warning: {record['message']}"), file=sys.stderr)
