"""The command that serves the web UI, and the options that `traffic --ui` shares with it."""

from typing import Annotated

import typer

Host = Annotated[str, typer.Option(help="The address that the web server listens on.")]
Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="The web server's port; 0 takes any.", show_default="8642, or the next free"),
]
PublicUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Where a reverse proxy shows it: https://example.com/waterspout/.")
]


def ui(
    host: Host = "127.0.0.1",
    port: Port = None,
    public_url: PublicUrl = None,
    new_token: Annotated[
        bool, typer.Option("--new-token", help="Draw new tokens; earlier links stop working.")
    ] = False,
) -> None:
    """Serve the web UI: topologies, logs, traffic dashboards and /metrics."""
    from waterspout.web.serving import serving_ui, wait_for_interrupt
    from waterspout.web.tokens import Tokens

    tokens = Tokens.kept(renew=new_token)
    with serving_ui(tokens, host, port, public_url) as address:
        print(f"Waterspout UI: {address.link(tokens.operator)}")
        print(f"Read-only:     {address.link(tokens.reader)}")
        print(f"Prometheus:    {address.url}metrics, with the read-only token as its bearer token", flush=True)
        wait_for_interrupt()
