"""The `waterspout` command. Each command imports what it needs when it runs, so that the others start fast."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from waterspout.cli import cluster, looking, running, steering, traffic, ui
from waterspout.control.terminal import harmless
from waterspout.launch.processes import WORKER_ENVIRONMENT
from waterspout.model.errors import WaterspoutError

app = typer.Typer(
    help="Stream processing in Python: Storm's model, exactly-once state and columnar speed.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
command: Callable[..., None]
for command in (traffic.traffic, running.run, running.submit, running.start):
    app.command(rich_help_panel="Run")(command)
app.command("list", rich_help_panel="Look")(looking.list_runs)
for command in (looking.status, looking.logs, ui.ui):
    app.command(rich_help_panel="Look")(command)
for command in (steering.deactivate, steering.activate, steering.rebalance, steering.kill, steering.forget):
    app.command(rich_help_panel="Steer")(command)
for command in (cluster.nimbus, cluster.supervisor):
    app.command(rich_help_panel="Cluster")(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"waterspout {version('waterspout')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command("help")
def _help(command: Annotated[str | None, typer.Argument(metavar="[COMMAND]")] = None) -> None:
    """Show the commands, or one command's options."""
    app([*filter(None, [command]), "--help"], prog_name="waterspout")


def main() -> None:
    for name, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # What is imported by now lives to the end, so collections needn't look at it, the last one included.
    gc.freeze()
    try:
        app(prog_name="waterspout")
    except WaterspoutError as error:
        sys.exit(harmless(f"waterspout: error: {error}"))
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
