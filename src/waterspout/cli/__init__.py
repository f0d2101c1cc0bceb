"""The `waterspout` command. Each command imports what it needs when it runs, so that the others start fast."""

import os
import sys

import typer

from waterspout.cli import running
from waterspout.control.terminal import harmless
from waterspout.model.errors import WaterspoutError

app = typer.Typer(
    help="Stream processing in Python: Storm's model, exactly-once state and columnar speed.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(lambda: None)
app.command()(running.run)


def main() -> None:
    try:
        app(prog_name="waterspout")
    except WaterspoutError as error:
        sys.exit(harmless(f"waterspout: error: {error}"))
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
