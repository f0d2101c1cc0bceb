"""A worker's connections to its peers: one to each for sending, and one from each for receiving."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from waterspout.runtime import wire
from waterspout.runtime.protocol import Address


class Network:
    """Plain TCP on one address. A subclass can put TLS on top."""

    def __init__(self, host: str = "127.0.0.1") -> None:
        self.host = host

    def secure(self, connection: socket.socket, *, accepted: bool) -> socket.socket:
        return connection

    def listen(self) -> socket.socket:
        return socket.create_server((self.host, 0), backlog=1024)

    def dial(self, address: Address, secret: bytes) -> socket.socket:
        return self.greet(socket.create_connection(address, wire.HANDSHAKE_SECONDS), secret, accepted=False)

    def greet(self, connection: socket.socket, secret: bytes, *, accepted: bool) -> socket.socket:
        """Returns the connection once its peer has proved itself. Otherwise closes it and raises `OSError`."""
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(wire.HANDSHAKE_SECONDS)
            connection = self.secure(connection, accepted=accepted)
            wire.authenticate(connection, secret, accepted=accepted)
        except OSError:
            connection.close()
            raise
        return connection

    def accept(self, listener: socket.socket, secret: bytes, serve: Callable[[socket.socket], None]) -> None:
        """Serves each proven peer on a thread of its own, so that a stranger delays nobody."""

        def admit(connection: socket.socket) -> None:
            try:
                connection = self.greet(connection, secret, accepted=True)
            except OSError:
                return
            serve(connection)

        def listen() -> None:
            with suppress(OSError):
                while True:
                    threading.Thread(target=admit, args=(listener.accept()[0],), name="peer", daemon=True).start()

        threading.Thread(target=listen, name="listener", daemon=True).start()


class Mesh:
    def __init__(self, network: Network, secret: bytes) -> None:
        self._network = network
        self._secret = secret
        self._listener = network.listen()
        self._writers: dict[int, wire.Writer] = {}
        self.address: Address = self._listener.getsockname()[:2]

    def receive(self, serve: Callable[[socket.socket], None]) -> None:
        self._network.accept(self._listener, self._secret, serve)

    def connect(self, own_index: int, addresses: list[Address]) -> None:
        for index, address in enumerate(addresses):
            if index != own_index:
                self._writers[index] = wire.Writer(self._network.dial(address, self._secret))

    def send(self, worker: int, message: Any) -> None:
        self._writers[worker].send(message)
