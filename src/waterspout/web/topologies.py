"""The JSON behind the topology pages. Each endpoint is one call of `waterspout.control`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from starlette.exceptions import HTTPException
from starlette.requests import Request

from waterspout.control import Run, home_folder
from waterspout.control.handle import summary
from waterspout.control.home import run_names
from waterspout.traffic.results import database_in
from waterspout.web.answers import action, contents, figures, is_operator, query

_HEADLINE = ("name", "status", "started_at", "restarts", "dead_letters", "checkpoint", "workers", "bottleneck")
_NO_FIGURES: dict[str, Any] = {"workers": [], "components": []} | dict.fromkeys(
    ["bottleneck", "checkpoint", "dead_letters"]
)
_SILENT = {"status": "recovering", "started_at": None, "restarts": None}
_ASKED_AT_ONCE = 16
_PATIENCE_SECONDS = 5
"""Half of what Prometheus allows a scrape by default."""
_LOG_RECORDS = 500
_DEAD_LETTERS = 100
_SHOWN_CHARACTERS = 10_000


class _HistoryQuery(Struct):
    after: float = 0.0


class _LogQuery(Struct):
    component: str | None = None
    task: int | None = None
    worker: int | None = None
    level: str | None = None
    search: str | None = None
    after: str | None = None


class _PeekQuery(Struct):
    component: str
    stream: str = "default"


class _Nothing(Struct, forbid_unknown_fields=True):
    pass


class _Drain(Struct, forbid_unknown_fields=True):
    wait_seconds: float | None = None


class _Rebalance(_Drain):
    workers: int | None = None
    executors: dict[str, int] = {}


def statuses() -> list[dict[str, Any]]:
    """Of every run. One that is frozen or cut off is given as far as it is known, and doesn't hide the others."""
    known = {name: {"name": name} | _SILENT | _NO_FIGURES for name in run_names()}

    def learn(name: str) -> None:
        known[name] = summary(name) | _NO_FIGURES
        known[name] = Run(name).status()

    pool = ThreadPoolExecutor(_ASKED_AT_ONCE)
    wait([pool.submit(learn, name) for name in known], _PATIENCE_SECONDS)
    pool.shutdown(wait=False, cancel_futures=True)
    return list(known.values())


def traffic_database(request: Request) -> Path:
    run = _run(request)
    if not (database := database_in(run.folder)).exists():
        raise HTTPException(404, f"{run.name!r} has no traffic results.")
    return database


def _run(request: Request) -> Run:
    return Run(request.path_params["name"])


def _list(request: Request) -> list[dict[str, Any]]:
    return [
        _headline(status)
        | {"rate": sum(one["rates"]["emitted"] for one in status["components"] if one["kind"] == "spout")}
        for status in statuses()
    ]


def _status(request: Request) -> dict[str, Any]:
    status = _run(request).status()
    if is_operator(request):
        return status | _headline(status)
    # Errors quote the tuples that caused them.
    components = [component | {"last_errors": []} for component in status["components"]]
    return _headline(status) | {"components": components, "edges": status["edges"], "last_errors": []}


def _headline(status: dict[str, Any]) -> dict[str, Any]:
    return {name: status[name] for name in _HEADLINE} | {
        "has_traffic": database_in(home_folder() / status["name"]).exists(),
        # The browser's clock may differ from ours.
        "uptime_seconds": status["started_at"] and time.time() - status["started_at"],
    }


def _logs(request: Request) -> dict[str, Any]:
    page = _run(request).logs(**asdict(query(request, _LogQuery)), last=_LOG_RECORDS)
    records = [record | {"message": _shortened(record["message"])} for record in page.records]
    return {"records": records, "cursor": page.cursor, "is_cut": len(records) == _LOG_RECORDS}


def _dead_letters(request: Request) -> list[dict[str, Any]]:
    # The value goes as text, since JavaScript would round a large integer.
    return [
        letter
        | {"value": _shortened(json.dumps(letter["value"], ensure_ascii=False))}
        | {"reason": _shortened(str(letter["reason"]))}
        for letter in reversed(_run(request).dead_letters(last=_DEAD_LETTERS))
    ]


def _shortened(text: str) -> str:
    extra = len(text) - _SHOWN_CHARACTERS
    return text if extra <= 0 else f"{text[:_SHOWN_CHARACTERS]}… ({extra:,} more characters)"


_RUN = "/api/topologies/{name}"
ROUTES = [
    figures("/api/topologies", _list),
    figures(_RUN, _status),
    figures(f"{_RUN}/history", lambda request: _run(request).history(query(request, _HistoryQuery).after)),
    contents(f"{_RUN}/logs", _logs),
    contents(f"{_RUN}/dead-letters", _dead_letters),
    contents(f"{_RUN}/peek", lambda request: _run(request).peek(**asdict(query(request, _PeekQuery)))),
    action(f"{_RUN}/activate", _Nothing, lambda request, _: _run(request).activate()),
    action(f"{_RUN}/deactivate", _Nothing, lambda request, _: _run(request).deactivate()),
    action(f"{_RUN}/start", _Nothing, lambda request, _: _run(request).start()),
    action(f"{_RUN}/rebalance", _Rebalance, lambda request, order: _run(request).rebalance(**asdict(order))),
    action(f"{_RUN}/kill", _Drain, lambda request, order: _run(request).kill(order.wait_seconds)),
]
