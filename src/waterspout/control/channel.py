"""The control socket of a named run: one request and one answer for each connection.

Only the user who runs the topology can reach it. The coordinator greets first, so a client can tell a frozen one from
a slow request.
"""

import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from waterspout.model.errors import WaterspoutError

PROTOCOL_VERSION = 1
_GREETING_SECONDS = 10

Answer = Callable[..., Any]


class Unanswered(Exception):
    """No coordinator listens, or it ended before it answered."""


@contextmanager
def serving(path: Path, answer: Answer) -> Iterator[None]:
    """Call it only while the name is held."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=respond, args=(listener.accept()[0], answer), daemon=True).start()

    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            with _short(path) as address:
                listener.bind(address)
            path.chmod(0o600)
        except OSError as error:
            raise WaterspoutError(f"Can't make the socket {path}: {error.strerror}. Set WATERSPOUT_HOME.") from None
        listener.listen(socket.SOMAXCONN)
        threading.Thread(target=accept, name="control", daemon=True).start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            listener.shutdown(socket.SHUT_RDWR)


def respond(connection: socket.socket, answer: Answer) -> None:
    from waterspout.runtime import wire

    with connection:
        writer = wire.Writer(connection)
        writer.send(PROTOCOL_VERSION)
        if (request := next(wire.read_messages(connection), None)) is not None:
            try:
                writer.send(answer(*request))
            except WaterspoutError as error:
                writer.send(error)


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_GREETING_SECONDS)
    try:
        with _short(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise Unanswered from None
    if _is_halted(connection):
        connection.close()
        raise Unanswered
    return connection


def ask(connection: socket.socket, *request: Any) -> Any:
    from waterspout.runtime import wire

    with connection:
        messages = wire.read_messages(connection)
        connection.settimeout(_GREETING_SECONDS)
        if (version := next(messages, None)) is None:
            raise Unanswered
        if version != PROTOCOL_VERSION:
            raise WaterspoutError("It runs on another release of Waterspout. Steer it with that one.")
        connection.settimeout(None)
        wire.Writer(connection).send(request)
        if isinstance(answer := next(messages, Unanswered()), Exception):
            raise answer
        return answer


def _is_halted(connection: socket.socket) -> bool:
    """The kernel goes on accepting connections for a process that is suspended, or not quite gone."""
    (pid,) = struct.unpack_from("i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] in (b"T", b"Z", b"X")
    except OSError:
        # The pid is 0 for a process in another container, of which nothing can be told.
        return bool(pid)


@contextmanager
def _short(path: Path) -> Iterator[str]:
    """A socket's address may have about 100 bytes, so a longer one goes through its open folder."""
    if len(os.fsencode(path)) < 100:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
