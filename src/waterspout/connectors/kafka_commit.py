"""Writes one epoch's records to a Kafka topic exactly once.

librdkafka can't take up an open transaction after a crash, and the broker would abort it and lose its records.
So records wait in the checkpoint, and are written after it in one transaction together with a marker that names
their epoch. Markers live in a compacted topic, since a group's offsets would expire while a run is stopped.
Each new producer first fences all others with its id and then reads its marker, so no two can write one epoch.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import TypeAlias

import msgspec

from waterspout import Transaction
from waterspout.connectors.kafka_cluster import Cluster
from waterspout.connectors.service import FORMAT_VERSION, check_version, extra, fenced

with extra("kafka"):
    from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition
    from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

Records: TypeAlias = list[bytes | None]
"""Keys and values in turn."""

_PRODUCER_DEFAULTS = {
    "partitioner": "murmur2_random",  # As Java's producer has it.
    "queue.buffering.max.messages": 0,
    "retry.backoff.ms": 20,
    "transaction.timeout.ms": 45_000,
}
_SMALL_COMPACTED_LOG = {"cleanup.policy": "compact", "segment.bytes": str(2**20)}
_POLL_SECONDS = 0.02
_ABANDONED_SECONDS = 0.5
"""How long an earlier incarnation's open transaction is left to the task that takes over its id."""


class Marker(msgspec.Struct):
    version: int = FORMAT_VERSION
    incarnation: int = 0
    epoch: int = -1


class TopicWriter:
    """Its methods raise `KafkaException`, so call them through `Cluster.retry`."""

    def __init__(self, cluster: Cluster, topic: str, commit_topic: str) -> None:
        self._cluster, self._topic, self._commit_topic = cluster, topic, commit_topic
        self._producers: dict[str, tuple[Producer, Marker]] = {}

    def create_commit_topic(self) -> None:
        admin, seconds = self._cluster.admin, self._cluster.request_seconds
        if self._commit_topic in admin.list_topics(timeout=seconds).topics:
            return
        try:
            topic = NewTopic(self._commit_topic, 1, config=_SMALL_COMPACTED_LOG)
            admin.create_topics([topic], request_timeout=seconds)[self._commit_topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                problem = f"Topic {self._commit_topic!r} can't be created: {error.args[0].str()}"
                raise KafkaException(KafkaError(error.args[0].code(), problem)) from None

    def commit(self, transaction: Transaction, records: Records) -> None:
        name = f"{_run_prefix(transaction)}{transaction.component}.{transaction.task}"
        # After a failure the outcome is unknown, so the producer is kept only once it has succeeded.
        kept = self._producers.pop(name, None)
        producer, marker = kept or (self._fence(name), self._read_marker(name, transaction))
        check_version(marker.version, f"A marker in topic {self._commit_topic!r}")
        if marker.incarnation > transaction.incarnation:
            raise fenced(self._cluster.outage.service, transaction)
        if marker.epoch < transaction.epoch:
            marker = Marker(FORMAT_VERSION, transaction.incarnation, transaction.epoch)
            try:
                producer.begin_transaction()
                self._produce(producer, records)
                producer.produce(self._commit_topic, msgspec.json.encode(marker), name, partition=0)
                producer.commit_transaction(self._cluster.request_seconds)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._STATE:
                    # After a failed delivery `produce` says no more than that. This call raises the cause.
                    producer.begin_transaction()
                raise
            finally:
                producer.purge(blocking=False)
        self._producers[name] = producer, marker

    def close(self) -> None:
        self._producers.clear()

    def _produce(self, producer: Producer, records: Records) -> None:
        produce, topic = producer.produce, self._topic
        for key, value in zip(records[::2], records[1::2], strict=True):
            try:
                produce(topic, value, key)
            except BufferError:
                self._drain(producer)
                produce(topic, value, key)
        self._drain(producer)

    def _drain(self, producer: Producer) -> None:
        while waiting := len(producer):
            if producer.flush(self._cluster.request_seconds) >= waiting:
                raise KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT, f"Topic {self._topic!r} takes no messages"))

    def _fence(self, name: str) -> Producer:
        """A new producer with this id. The broker aborts what an older one left open."""
        producer = self._cluster.client(Producer, _PRODUCER_DEFAULTS, {"transactional.id": name})
        producer.init_transactions(self._cluster.request_seconds)
        return producer

    def _read_marker(self, name: str, transaction: Transaction) -> Marker:
        # The end of the log, not the stable end: another task's open transaction may stand before our last marker.
        end = self._offset("latest", stable=False)
        self._await_stable(end, transaction)
        key, marker = name.encode(), Marker()
        for message in self._read(name, self._offset("earliest"), end, "read_committed"):
            if message.key() == key:
                marker = _marker_in(message)
        return marker

    def _await_stable(self, end: int, transaction: Transaction) -> None:
        began = patient_since = time.monotonic()
        while (open_at := self._offset("latest")) < end:
            self._check_time(began)
            if time.monotonic() - patient_since > _ABANDONED_SECONDS:
                self._abort_if_abandoned(open_at, transaction)
                patient_since = time.monotonic()
            time.sleep(_POLL_SECONDS)

    def _abort_if_abandoned(self, offset: int, transaction: Transaction) -> None:
        """The task that would abort what a crash left open may be waiting for this one, or be this one."""
        prefix = _run_prefix(transaction)
        for message in self._read(prefix, offset, offset + 1, "read_uncommitted"):
            name = (message.key() or b"").decode(errors="replace")
            if name.startswith(prefix) and _marker_in(message).incarnation < transaction.incarnation:
                self._fence(name)

    def _read(self, group: str, start: int, end: int, isolation: str) -> Iterator[Message]:
        """The commit topic's messages between these offsets."""
        began = time.monotonic()
        rules = {"group.id": group, "isolation.level": isolation, "fetch.wait.max.ms": 20}
        with closing(self._cluster.consumer(rules)) as consumer:
            consumer.assign([TopicPartition(self._commit_topic, 0, start)])
            while start < end:
                self._check_time(began)
                for message in consumer.consume(10_000, _POLL_SECONDS):
                    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    start = (message.offset() or 0) + (not error)
                    if not error and start <= end:
                        yield message

    def _offset(self, at: str, *, stable: bool = True) -> int:
        (offset,) = self._cluster.offsets([(self._commit_topic, 0)], at, stable=stable).values()
        return offset

    def _check_time(self, began: float) -> None:
        if time.monotonic() - began > self._cluster.outage.request_seconds:
            problem = f"An open transaction holds up topic {self._commit_topic!r}"
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, problem))


def _run_prefix(transaction: Transaction) -> str:
    return f"waterspout.{transaction.lineage}."


def _marker_in(message: Message) -> Marker:
    return msgspec.json.decode(message.value() or b"", type=Marker)
