"""The commands that make a Ray cluster."""

from typing import Annotated

import typer

from waterspout.control.home import home_folder

Host = Annotated[str | None, typer.Option(metavar="IP", help="This machine's address, as the other nodes reach it.")]


def nimbus(
    host: Host = None,
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 6379,
    slots: Annotated[int, typer.Option(min=0, help="How many workers may run on the head itself.")] = 0,
) -> None:
    """Run a cluster's head: Ray, with a token, a persistent control store and no usage reports."""
    from waterspout.launch.ray import nodes

    home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    nodes.nimbus(home_folder() / f".nimbus-{port}", host, port, slots)


def supervisor(
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="The head's address.")],
    slots: Annotated[int | None, typer.Option(min=1, help="How many workers may run here. Default: its cores.")] = None,
    host: Host = None,
) -> None:
    """Run a node of a cluster, which offers slots for workers."""
    from waterspout.launch.ray import nodes

    nodes.supervisor(address, host, slots)
