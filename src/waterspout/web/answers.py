"""What the JSON endpoints share: reading a request, and answering it or refusing it."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from waterspout.control import NoSuchRun
from waterspout.control.terminal import encodable
from waterspout.model.errors import WaterspoutError

_MOST_BODY_BYTES = 2**16

T = TypeVar("T")


def figures(path: str, answer: Callable[[Request], Any]) -> Route:
    """An endpoint that either token may read. `answer` runs on a thread of its own, and may block."""
    return Route(path, lambda request: _json(answer(request)))


def contents(path: str, answer: Callable[[Request], Any]) -> Route:
    """An endpoint that shows what flows through a topology, and so needs the operator's token."""

    def guarded(request: Request) -> Any:
        _require_operator(request)
        return answer(request)

    return figures(path, guarded)


def action(path: str, order_type: type[T], perform: Callable[[Request, T], object]) -> Route:
    """An endpoint that changes something, given an order as its JSON body."""

    async def endpoint(request: Request) -> Response:
        _require_operator(request)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BODY_BYTES:
                raise HTTPException(413, f"A request may hold {_MOST_BODY_BYTES:,} bytes.")
        await run_in_threadpool(perform, request, msgspec.json.decode(body or b"{}", type=order_type))
        return _json({})

    return Route(path, endpoint, methods=["POST"])


def query(request: Request, query_type: type[T]) -> T:
    return msgspec.convert(dict(request.query_params), query_type, strict=False)


def is_operator(request: Request) -> bool:
    return bool(request.state.role == "operator")


def _require_operator(request: Request) -> None:
    if not is_operator(request):
        raise HTTPException(403, "This token is read-only.")


def _json(value: Any) -> Response:
    try:
        body = msgspec.json.encode(value)
    except UnicodeEncodeError:
        body = msgspec.json.encode(_escaped(value))
    return Response(body, media_type="application/json")


def _escaped(value: Any) -> Any:
    """Python keeps the stray bytes of a file name as surrogates, which UTF-8 can't hold."""
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    return encodable(value, "utf-8") if isinstance(value, str) else value


def _refusal(status: int) -> Callable[[Request, Exception], Response]:
    return lambda request, error: PlainTextResponse(str(error), status)


REFUSALS = {NoSuchRun: _refusal(404), WaterspoutError: _refusal(409), msgspec.DecodeError: _refusal(400)}
