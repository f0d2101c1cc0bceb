"""Where the server listens, and the names by which it may be called."""

import errno
import ipaddress
import re
import socket
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from waterspout.model.errors import WaterspoutError

USUAL_PORTS = range(8642, 8662)
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::(?P<port>[0-9]{1,5}))?")
_PATH = re.compile(r"[\w.~/-]*", re.ASCII)
_DEFAULT_PORTS = {"http": "80", "https": "443"}


@dataclass(frozen=True)
class PublicUrl:
    """The address that a reverse proxy gives the server."""

    host: str
    origin: str
    path: str
    """Empty, or like "/waterspout"."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Takes a URL, or a bare host for plain HTTP."""
        refusal = WaterspoutError(f"--public-url {text!r} should look like https://example.com/waterspout/.")
        try:
            url = urlsplit(text if "://" in text else f"http://{text}")
            authority = url.netloc.encode("idna").decode().lower()
        except ValueError:
            raise refusal from None
        host = host_of(authority)
        if host is None or url.scheme not in _DEFAULT_PORTS or url.query or not _PATH.fullmatch(url.path):
            raise refusal
        origin = f"{url.scheme}://{authority.removesuffix(f':{_DEFAULT_PORTS[url.scheme]}')}"
        return cls(host, origin, url.path.rstrip("/"))


@dataclass(frozen=True)
class Address:
    url: str
    """The front page, as a user should open it."""
    names: frozenset[str]
    public: PublicUrl | None

    @classmethod
    def of(cls, listener: socket.socket, host: str, public: PublicUrl | None) -> Self:
        bound, port = listener.getsockname()[:2]
        shown = (socket.gethostname() if ipaddress.ip_address(bound).is_unspecified else host).lower()
        names = frozenset([*_LOOPBACK_NAMES, shown, *([public.host] if public else [])])
        if public is not None:
            return cls(f"{public.origin}{public.path}/", names, public)
        return cls(f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/", names, None)

    def link(self, token: str) -> str:
        return f"{self.url}?token={token}"


def host_of(authority: str) -> str | None:
    """The host in a Host header, or None if that is malformed."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match["ipv6"] or match["name"]) if match else None


def listen(host: str, port: int | None) -> socket.socket:
    """Without a port, takes the first of the usual ones that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    candidates = [*USUAL_PORTS, 0] if port is None else [port]
    while True:
        candidate = candidates.pop(0)
        try:
            listener = socket.create_server((host, candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or not candidates:
                cause = str(error.strerror).partition(" (while")[0]
                raise WaterspoutError(
                    f"Can't listen on {host} port {candidate}: {cause}. Choose another --port or --host."
                ) from None
        else:
            # Connections inherit this. Without it, each answer's body waits 40 ms for the ack of its headers.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
