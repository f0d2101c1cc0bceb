"""The commands that start a topology."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from waterspout import control
from waterspout.cli.options import Name

App = Annotated[Path, typer.Argument(metavar="APP.py", help="A file that defines `topology`.")]
Arguments = Annotated[list[str] | None, typer.Argument(metavar="[-- ARGS]", help="The file's sys.argv.")]
Workers = Annotated[int | None, typer.Option(help="Overrides the topology's worker count.")]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster. `local` starts a private one.")
]
Storage = Annotated[str | None, typer.Option(metavar="FOLDER|s3://...", help="Keep the checkpoints here from now on.")]


def run(
    app: App,
    arguments: Arguments = None,
    name: Annotated[str | None, typer.Option(help="Keep state under this name, and resume from it.")] = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
) -> None:
    """Run a topology in the foreground, until its input ends or Ctrl-C."""
    if name and not ray and os.path.isfile(app) and os.access(app, os.R_OK):
        from waterspout.launch.spare import stand_by

        stand_by(columnar=b"import polars" in app.read_bytes())
    from waterspout.control.app import load_app
    from waterspout.control.run import run

    found = load_app(app, arguments or ())
    run(
        found.graph,
        **found.settings(name=name, workers=workers, ray=ray, storage=storage, seconds=None, on_status=None),
    )


def submit(
    app: App, name: Name, arguments: Arguments = None, workers: Workers = None, ray: Ray = None, storage: Storage = None
) -> None:
    """Run a topology in the background, from a snapshot of its code. Returns once it runs."""
    with _starting(name):
        control.submit(app, name, arguments or (), workers=workers, ray=ray, storage=storage)


def start(
    name: Name,
    foreground: Annotated[bool, typer.Option("--foreground", help="Stay until it ends, as systemd wants.")] = False,
) -> None:
    """Resume a stopped topology with its stored code, sources, flags and sizes."""
    run = control.Run(name)
    with nullcontext() if foreground else _starting(name):
        run.start(foreground=foreground)


@contextmanager
def _starting(name: str) -> Iterator[None]:
    """Says what has become of a start in the background. Ctrl-C ends only the wait for it."""
    try:
        yield
    except KeyboardInterrupt:
        with suppress(control.NoSuchRun):
            if control.Run(name).is_running():
                print(f"{name} goes on in the background. Stop it with `waterspout kill {name}`.", file=sys.stderr)
        raise
    print(
        f"{name} is {control.Run(name).status()['status']}. Follow it with `waterspout logs {name} -f`.",
        file=sys.stderr,
    )
