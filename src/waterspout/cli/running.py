"""The commands that start a topology."""

from pathlib import Path
from typing import Annotated

import typer


def run(
    app: Annotated[Path, typer.Argument(metavar="APP.py", help="A file that defines `topology`.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGS]", help="The file's sys.argv.")] = None,
    name: Annotated[str | None, typer.Option(help="Keep state under this name, and resume from it.")] = None,
    workers: Annotated[int | None, typer.Option(help="Overrides the topology's worker count.")] = None,
) -> None:
    """Run a topology in the foreground, until its input ends or Ctrl-C."""
    from waterspout.control.app import load_app
    from waterspout.control.run import run

    run(load_app(app, arguments or ()), name, workers=workers)
