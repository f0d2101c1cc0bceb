"""A connection to Redis or Valkey, alone, as a cluster or behind a proxy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from logging import Logger
from typing import Any, TypeVar

from waterspout import TopologyError, WaterspoutError
from waterspout.connectors.service import Outage, extra, without_login

with extra("redis"):
    from redis import Redis, RedisCluster, exceptions
    from redis.backoff import NoBackoff
    from redis.connection import parse_url
    from redis.retry import Retry

T = TypeVar("T")

_PIPELINE_COMMANDS = 1000
_PASSING_ERRORS = (
    exceptions.AskError,
    exceptions.ClusterError,
    exceptions.ConnectionError,
    exceptions.NoScriptError,
    exceptions.ReadOnlyError,
    exceptions.RedisClusterException,
    exceptions.TimeoutError,
    exceptions.TryAgainError,
)


class RedisServer:
    """Made with its bolt, and connected by the first request after `open`."""

    def __init__(self, url: str, outage_seconds: float, options: Mapping[str, Any]) -> None:
        self.name = f"Redis at {without_login(url)}"
        try:
            parse_url(url)  # type: ignore[no-untyped-call]
        except ValueError:
            raise TopologyError("A Redis URL looks like redis://:PASSWORD@HOST:PORT/0, or rediss:// for TLS.") from None
        self._url, self._outage_seconds, self._options = url, outage_seconds, options
        self._client: Any = None

    def open(self, log: Logger) -> None:
        self._outage = Outage(self.name, self._outage_seconds, log)
        self.request(lambda client: None)

    def request(self, work: Callable[[Any], T]) -> T:
        """Run idempotent work, and again on a new connection for as long as the server is unavailable."""

        def attempt() -> T:
            try:
                self._client = self._client or self._connect()
                return work(self._client)
            except _PASSING_ERRORS:
                self.close()
                raise

        try:
            return self._outage.retry(attempt, _may_pass)
        except exceptions.RedisError as error:
            raise WaterspoutError(f"{self.name} refused a request: {error}") from None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _connect(self) -> Any:
        seconds = self._outage.request_seconds
        # Every proxy speaks protocol 2, and the retries are ours.
        options = {"socket_timeout": seconds, "socket_connect_timeout": seconds, "protocol": 2}
        options |= {"retry": Retry(NoBackoff(), 0), **self._options, "decode_responses": False}  # type: ignore[dict-item]
        client = Redis.from_url(self._url, **options)
        try:
            client.execute_command("CLUSTER", "SLOTS")  # type: ignore[no-untyped-call]
        except exceptions.ResponseError:
            return client
        client.close()
        return RedisCluster.from_url(self._url, **options)


def pipelined(client: Any, commands: Sequence[Iterable[Any]]) -> list[Any]:
    """The replies to these commands. One that the server refused for good stands as its error."""
    replies = []
    for start in range(0, len(commands), _PIPELINE_COMMANDS):
        pipeline = client.pipeline(transaction=False)
        for command in commands[start : start + _PIPELINE_COMMANDS]:
            pipeline.execute_command(*command)
        replies += pipeline.execute(raise_on_error=False)
    for reply in replies:
        if isinstance(reply, _PASSING_ERRORS):
            raise reply
    return replies


def _may_pass(error: Exception) -> bool:
    return isinstance(error, _PASSING_ERRORS) and not isinstance(error, exceptions.AuthenticationError)
