"""Makes Kafka clients from a user's settings, and asks the cluster about topics and offsets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from logging import Logger
from typing import Any, TypeAlias, TypeVar

from waterspout import TopologyError, WaterspoutError
from waterspout.connectors.service import Outage, extra

with extra("kafka"):
    from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
    from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

T = TypeVar("T")
Partition: TypeAlias = tuple[str, int]

# librdkafka's own log goes straight to stderr. Its errors reach ours through `error_cb`.
_DEFAULTS = {
    "client.id": "waterspout",
    "log_level": 0,
    "allow.auto.create.topics": False,
    "reconnect.backoff.max.ms": 1000,
}
# By default a consumer whose queue is full stops fetching for a whole second.
_CONSUMER_DEFAULTS = {"fetch.queue.backoff.ms": 10}
CONSUMER_RULES = {
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
}
_LASTING_ERRORS = {
    KafkaError._INVALID_ARG,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INVALID_RECORD,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.POLICY_VIOLATION,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


def user_config(connector: object, config: Mapping[str, Any] | None, reserved: Iterable[str]) -> dict[str, Any]:
    for name in reserved:
        if config and name in config:
            raise TopologyError(
                f"{type(connector).__name__} sets {name!r} itself. Remove it from `config`: "
                f"help({type(connector).__name__}) lists the arguments that take its place."
            )
    return dict(config or {})


def topic_partitions(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


class Cluster:
    """One task's way to a Kafka cluster. Its questions raise `KafkaException`, so ask them through `retry`."""

    def __init__(self, servers: str, config: Mapping[str, Any], outage_seconds: float, log: Logger) -> None:
        self.outage = Outage(f"Kafka at {servers}", outage_seconds, log)
        self.request_seconds = min(self.outage.request_seconds, 5)
        self._config = {**_DEFAULTS, "bootstrap.servers": servers, **config}
        self._seen_topics: set[str] = set()
        errors: list[KafkaError] = []

        def note(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                errors[:] = [error]

        self._connection_errors = errors
        self.admin = self.client(AdminClient, {"error_cb": note}, {})

    def client(self, kind: Callable[[dict[str, Any]], T], defaults: Mapping[str, Any], rules: Mapping[str, Any]) -> T:
        """The user's settings override `defaults`, and `rules` override theirs."""
        try:
            return kind({**defaults, **self._config, **rules})
        except KafkaException as error:
            raise WaterspoutError(f"The settings for {self.outage.service} are wrong: {error.args[0].str()}") from None

    def consumer(self, rules: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Consumer:
        return self.client(Consumer, {**_CONSUMER_DEFAULTS, **(defaults or {})}, {**CONSUMER_RULES, **rules})

    def retry(self, request: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                return request()
            except KafkaException as error:
                raise ConnectionError(self.explain(error.args[0])) from None

        return self.outage.retry(attempt, lambda error: isinstance(error, ConnectionError))

    def explain(self, error: KafkaError) -> str:
        """The cause of an error that may pass. One that won't is raised."""
        self.admin.poll(0)
        causes = [error, *self._connection_errors]
        text = ". ".join(cause.str() for cause in causes)
        # librdkafka also reports a connection that breaks during a login as a failed login.
        wrong_login = not self._seen_topics and causes[-1].code() == KafkaError._AUTHENTICATION
        if error.code() in _LASTING_ERRORS or wrong_login:
            raise WaterspoutError(f"{self.outage.service} refused a request: {text}") from None
        return text

    def describe(self, topics: Sequence[str]) -> dict[str, tuple[str, int]]:
        """Each topic's id and number of partitions."""
        answers = self.admin.describe_topics(TopicCollection(list(topics)), request_timeout=self.request_seconds)
        described = {}
        for topic, answer in answers.items():
            try:
                found = answer.result()
            except KafkaException as error:
                # A broker that is just starting may not know a topic yet, so only the first answer is trusted.
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART and topic not in self._seen_topics:
                    raise WaterspoutError(f"{self.outage.service} has no topic {topic!r}. Create it first.") from None
                raise KafkaException(KafkaError(error.args[0].code(), f"{topic!r}: {error.args[0].str()}")) from None
            self._seen_topics.add(topic)
            described[topic] = str(found.topic_id), len(found.partitions)
        self.admin.poll(0)
        self._connection_errors.clear()
        return described

    def offsets(self, partitions: Iterable[Partition], at: str | int, *, stable: bool = True) -> dict[Partition, int]:
        """The offsets at "earliest", "latest" or a time in milliseconds, from the partitions' leaders.

        The latest stable offset is where the oldest open transaction begins.
        """
        spec = getattr(OffsetSpec, at)() if isinstance(at, str) else OffsetSpec.for_timestamp(at)
        if not (asked := {TopicPartition(*partition): spec for partition in partitions}):
            return {}
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        # `list_offsets` trusts cached metadata, so it would fail for minutes on a new partition or a new leader.
        for topic in {partition.topic for partition in asked}:
            self.admin.list_topics(topic, timeout=self.request_seconds)
        answers = self.admin.list_offsets(asked, isolation_level=isolation, request_timeout=self.request_seconds)
        return {(key.topic, key.partition): answer.result().offset for key, answer in answers.items()}
