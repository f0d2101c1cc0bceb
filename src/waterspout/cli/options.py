"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from waterspout.control.home import run_names


def _complete_name(incomplete: str) -> list[str]:
    return [name for name in run_names() if name.startswith(incomplete)]


Name = Annotated[str, typer.Argument(metavar="NAME", help="The name of a run.", autocompletion=_complete_name)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
