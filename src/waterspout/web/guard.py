"""Every request passes here first: its Host, its Origin and its token must be ours.

A browser sends a cookie to every port of a host, and so to other people's servers too. The cookie therefore holds the
read-only token alone. The page keeps the operator's token in its own origin's storage and sends it in a header, which
no other site can make a browser do.
"""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from waterspout.web import pages
from waterspout.web.address import Address, host_of
from waterspout.web.tokens import Role, Tokens

_COOKIE_SECONDS = 90 * 24 * 3600
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Leaves the caller's role in `request.state.role`."""

    def __init__(self, app: ASGIApp, address: Address, tokens: Tokens) -> None:
        self._app = app
        self._address = address
        self._tokens = tokens
        # Servers with other tokens on the same host must not overwrite this cookie.
        self._cookie_name = f"waterspout-{tokens.derive('cookie name')[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        role = request.state.role = self._role(request)
        refusal = self._refuse_stranger(request) or (None if role else _ask_for_token(request))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if refusal is None and "token" in request.query_params:
                    headers.append("Set-Cookie", self._cookie())
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refuse_stranger(self, request: Request) -> Response | None:
        authority, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        public = self._address.public
        advice = "Behind a reverse proxy, start the server with --public-url."
        if host_of(authority) not in {*self._address.names, request.scope["server"][0]}:
            return PlainTextResponse(f"This Host header is not ours. {advice}", 403)
        own_origins = (None, f"http://{authority}", f"https://{authority}", public and public.origin)
        # A proxy may rewrite Host, but the browser still knows whether the page is ours.
        if origin not in own_origins and request.headers.get("sec-fetch-site") != "same-origin":
            return PlainTextResponse(f"This Origin header is not ours. {advice}", 403)
        return None

    def _role(self, request: Request) -> Role | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = (
            request.query_params.get("token")
            # The page has a header of its own, so that a proxy's password can use Authorization.
            or request.headers.get("x-waterspout-token")
            or (bearer.strip() if scheme.lower() == "bearer" else "")
        )
        if offered:
            return self._tokens.role_of(offered)
        return "reader" if self._tokens.role_of(request.cookies.get(self._cookie_name, "")) else None

    def _cookie(self) -> str:
        # Without a Path it belongs to the folder that the browser asked for, whatever a proxy calls that.
        secure = "; Secure" if self._address.url.startswith("https:") else ""
        return f"{self._cookie_name}={self._tokens.reader}; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}"


def _ask_for_token(request: Request) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"}
    if "text/html" in request.headers.get("accept", ""):
        page = pages.locked_page()
        return HTMLResponse(page.html, 401, challenge | page.headers)
    return PlainTextResponse("The token is missing or wrong. Use the link that the server printed.", 401, challenge)
