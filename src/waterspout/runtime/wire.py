"""Pickled messages over sockets, and the handshake that must come before any of them."""

import hmac
import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from waterspout.runtime import pickling

_LENGTH = struct.Struct("<Q")
_NONCE_BYTES = _PROOF_BYTES = 32
HANDSHAKE_SECONDS = 30


class Writer:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def send(self, message: Any) -> None:
        """Raises if the message can't be pickled. A broken connection is for the reading side to notice."""
        first, *rest = chunks = pickling.chunks(message)
        with self._lock, suppress(OSError):
            for chunk in (_LENGTH.pack(sum(map(len, chunks))) + first, *rest):
                self._connection.sendall(chunk)


def read_messages(connection: socket.socket) -> Iterator[Any]:
    """Ends when the connection does."""
    with connection.makefile("rb", buffering=2**16) as file:
        while True:
            try:
                header = file.read(_LENGTH.size)
                (length,) = _LENGTH.unpack(header)
                data = file.read(length)
            except (OSError, struct.error):
                return
            if len(data) < length:
                return
            yield pickling.loads(data)


def authenticate(connection: socket.socket, secret: bytes, *, accepted: bool) -> None:
    """Both ends prove that they know the secret, without sending it. Raises `OSError` if the other doesn't."""
    connection.settimeout(HANDSHAKE_SECONDS)
    own_nonce = os.urandom(_NONCE_BYTES)
    connection.sendall(own_nonce)
    other_nonce = _receive(connection, _NONCE_BYTES)
    # The roles keep a proof from being reflected back at its maker.
    own_role, other_role = (b"accepted", b"dialled") if accepted else (b"dialled", b"accepted")
    connection.sendall(hmac.digest(secret, own_role + other_nonce + own_nonce, "sha256"))
    expected = hmac.digest(secret, other_role + own_nonce + other_nonce, "sha256")
    if not hmac.compare_digest(_receive(connection, _PROOF_BYTES), expected):
        raise ConnectionRefusedError("the peer doesn't know this run's secret")
    connection.settimeout(None)


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (part := connection.recv(size - len(data))):
            raise ConnectionResetError("the peer hung up during the handshake")
        data += part
    return data
