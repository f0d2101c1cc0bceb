"""A leader lock in ZooKeeper: one ephemeral node, which holds its owner's name."""

import socket
import time
from contextlib import suppress
from logging import CRITICAL, Logger
from typing import Any, NamedTuple

from waterspout import Bolt, Spout, WaterspoutError
from waterspout.connectors.service import OUTAGE_SECONDS, Outage, extra

with extra("zookeeper"):
    from kazoo import exceptions
    from kazoo.client import KazooClient
    from kazoo.handlers.threading import KazooTimeoutError

_PASSING_ERRORS = (
    exceptions.ConnectionLoss,
    exceptions.SessionExpiredError,
    exceptions.SessionMovedError,
    KazooTimeoutError,
)


class Holder(NamedTuple):
    name: str
    """As `host:task`."""
    token: int


class LeaderLock:
    """A lock that one task holds until it closes the lock, or dies, or loses its session.

    Make it in `prepare`, call `acquire` before each act of leadership, and `close` it in `cleanup`.

    Args:
        owner: The bolt or spout that may hold it.
        hosts: As "host:port,host:port".
        session_seconds: How long a silent holder keeps the lock. The server sets bounds to it.
        outage_seconds: How long ZooKeeper may be unavailable before the run stops.
        options: For kazoo's client, such as `auth_data`, `sasl_options` and `use_ssl`.
    """

    def __init__(
        self,
        owner: Bolt | Spout,
        hosts: str,
        path: str,
        *,
        session_seconds: float = 10,
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        self.path, self.name = path, f"{socket.gethostname()}:{owner.context.task}"
        self._outage = Outage(f"ZooKeeper at {hosts}", outage_seconds, owner.log)
        self._request_seconds = min(session_seconds, self._outage.request_seconds)
        # kazoo would log every attempt to reconnect, and at its lowest levels the credentials too.
        quiet = Logger(__name__, CRITICAL)
        reconnect = {"max_tries": -1, "max_delay": 1}
        self._client = KazooClient(
            hosts, session_seconds, **{"connection_retry": reconnect, "logger": quiet, **options}
        )
        self._client.start_async()
        try:
            self.holder()
        except BaseException:
            self.close()
            raise

    def acquire(self) -> int | None:
        """Take the lock if it is free, and return its fencing token if this task holds it. Otherwise return None.

        Each call asks the server, so a task that was cut off or paused learns that its lock has gone. It can still
        be paused after the call: pass the token to what it writes, and have that refuse one below the highest so far.
        """
        began = time.monotonic()
        try:
            token = self._try_to_lead()
        except _PASSING_ERRORS as error:
            self._outage.failed(error, began)
            return None
        self._outage.over()
        return token

    def holder(self) -> Holder | None:
        """Who holds the lock, if anyone does. It waits out an outage."""
        node = self._outage.retry(self._read, lambda error: isinstance(error, _PASSING_ERRORS))
        return node and Holder(node[0].decode(errors="replace"), node[1].czxid)

    def close(self) -> None:
        """Give the lock up at once."""
        self._client.stop()
        self._client.close()

    def _try_to_lead(self) -> int | None:
        if not self._client.connected:
            raise exceptions.ConnectionLoss("There is no connection.")
        if (node := self._read()) is None:
            with suppress(exceptions.NodeExistsError):
                self._ask(self._client.create_async(self.path, self.name.encode(), ephemeral=True, makepath=True))
            node = self._read()
        session = self._client.client_id
        # The id of the change that created the node is higher for each new holder.
        return node[1].czxid if node and session and node[1].ephemeralOwner == session[0] else None

    def _read(self) -> Any:
        try:
            data, stat = self._ask(self._client.get_async(self.path))
        except exceptions.NoNodeError:
            return None
        if not stat.ephemeralOwner:
            raise WaterspoutError(f"{self.path} is a lasting node, so it can't be a lock. Use a path below it.")
        return data, stat

    def _ask(self, request: Any) -> Any:
        try:
            return request.get(timeout=self._request_seconds)
        except (exceptions.NoAuthError, exceptions.AuthFailedError):
            raise WaterspoutError(f"{self._outage.service} denies access to {self.path}.") from None
