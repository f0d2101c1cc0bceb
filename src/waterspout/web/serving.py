"""Runs the web server on a thread, beside whatever else the process does."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from waterspout.web import dashboard, metrics, pages, topologies
from waterspout.web.address import Address, PublicUrl, listen
from waterspout.web.answers import REFUSALS, figures
from waterspout.web.guard import Guard
from waterspout.web.tokens import Tokens

_SHUTDOWN_SECONDS = 2


@contextmanager
def serving_ui(
    tokens: Tokens, host: str = "127.0.0.1", port: int | None = None, public_url: str | None = None
) -> Iterator[Address]:
    """Serves every named run of this user: its topology, its traffic dashboard if it has one, and `/metrics`."""
    traffic = dashboard.routes("/api/traffic/{name}", topologies.traffic_database)
    routes = [*topologies.ROUTES, *traffic, Route("/metrics", metrics.scrape)]
    with _serving(routes, {"page": "ui"}, tokens, host, port, public_url) as address:
        yield address


@contextmanager
def serving_dashboard(
    database: Path,
    name: str | None,
    host: str = "127.0.0.1",
    port: int | None = None,
    public_url: str | None = None,
    **opening: object,
) -> Iterator[str]:
    """Serves one traffic dashboard, and gives the link to it. A name keeps its token, which opens nothing else.

    The link opens at the `since`, `until` and `site` in `opening`.
    """
    query = urlencode({key: value for key, value in opening.items() if value is not None})
    tokens = Tokens(Tokens.kept().derive(f"dashboard {name}")) if name else Tokens.drawn()
    routes = dashboard.routes("/api/traffic", lambda request: database)
    with _serving(routes, {"page": "dashboard", "title": name or "Traffic"}, tokens, host, port, public_url) as address:
        yield address.link(tokens.reader) + (query and f"#/?{query}")


def wait_for_interrupt() -> None:
    """Returns at Ctrl-C or SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        # A signal that another thread catches is acted on only when this one wakes.
        while True:
            time.sleep(0.25)


@contextmanager
def _serving(
    routes: Sequence[BaseRoute],
    settings: dict[str, Any],
    tokens: Tokens,
    host: str,
    port: int | None,
    public_url: str | None,
) -> Iterator[Address]:
    public = PublicUrl.parse(public_url) if public_url else None
    with listen(host, port) as listener:
        address = Address.of(listener, host, public)
        config = uvicorn.Config(
            _app(routes, settings, address, tokens),
            loop="asyncio",
            ws="none",
            lifespan="off",
            # Tokens would show in an access log.
            access_log=False,
            log_config=None,
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _app(own_routes: Sequence[BaseRoute], settings: dict[str, Any], address: Address, tokens: Tokens) -> Starlette:
    def front_page(request: Request) -> Response:
        page = pages.served_page(settings)
        return HTMLResponse(page.html, headers=page.headers)

    routes = [
        Route("/", front_page),
        figures("/api/role", lambda request: request.state.role),
        *own_routes,
        Mount("/static", StaticFiles(directory=pages.STATIC)),
    ]
    if address.public and address.public.path:
        # Some proxies take their sub-path off, and others leave it on.
        routes.append(Mount(address.public.path, routes=list(routes)))
    return Starlette(routes=routes, middleware=[Middleware(Guard, address, tokens)], exception_handlers=REFUSALS)
