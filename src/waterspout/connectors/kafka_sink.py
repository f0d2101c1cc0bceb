"""Writes to a Kafka topic exactly once.

librdkafka can't take up an open transaction after a crash, and the broker would abort it and lose its records.
So records wait in the checkpoint, and `commit` writes them in one transaction together with a marker that names
their epoch. Markers live in a compacted topic, since a group's offsets would expire while a run is stopped.
Each new producer first fences all others with its id and then reads its marker, so no two can write one epoch.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from waterspout import Bolt, Input, Transaction, Transactional, Tuple
from waterspout.connectors.fields import check_fields, to_bytes
from waterspout.connectors.kafka_cluster import Cluster, user_config
from waterspout.connectors.service import FORMAT_VERSION, OUTAGE_SECONDS, check_version, extra, fenced

with extra("kafka"):
    from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, Producer, TopicPartition
    from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

Record: TypeAlias = tuple[bytes | None, bytes | None]

# Keys go to the partitions that Java's producer picks.
_PRODUCER_DEFAULTS = {"partitioner": "murmur2_random", "transaction.timeout.ms": 45_000, "retry.backoff.ms": 20}
_RECORD_OVERHEAD_BYTES = 100
_SMALL_COMPACTED_LOG = {"cleanup.policy": "compact", "segment.bytes": str(2**20)}


class Marker(msgspec.Struct):
    version: int = FORMAT_VERSION
    incarnation: int = 0
    epoch: int = -1


class KafkaSink(Transactional, Bolt):
    """Writes each tuple as a message. A `read_committed` reader sees it once, after the checkpoint that covers it.

    Args:
        key: The field to use as the message's key.
        value: The field to use as its value. By default that is the whole tuple as a JSON object.
        commit_topic: Where commits are noted. It is created if it is missing.
        outage_seconds: How long the cluster may be unavailable before the run stops.
        config: librdkafka's settings, such as those for SASL, TLS and compression.
    """

    transient = ("_records", "_producers")

    def __init__(
        self,
        servers: str,
        topic: str,
        *,
        key: str | None = None,
        value: str | None = None,
        commit_topic: str = "waterspout-commits",
        outage_seconds: float = OUTAGE_SECONDS,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.servers, self.topic, self.key, self.value = servers, topic, key, value
        self.commit_topic, self.outage_seconds = commit_topic, outage_seconds
        self._config = user_config(self, config, ["transactional.id"])
        self._most_bytes = int(self._config.get("message.max.bytes", 1_000_000)) - _RECORD_OVERHEAD_BYTES

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        check_fields(self, [self.key, self.value], inputs)

    def prepare(self) -> None:
        self._records: list[Record] = []
        self._producers: dict[str, tuple[Producer, Marker]] = {}
        self._cluster = Cluster(self.servers, self._config, self.outage_seconds, self.log)
        self._cluster.retry(lambda: self._cluster.describe([self.topic]))
        self._cluster.retry(self._create_commit_topic)

    def execute(self, tup: Tuple) -> None:
        key = None if self.key is None else _field_bytes(tup, self.key)
        value = to_bytes(tup._asdict()) if self.value is None else _field_bytes(tup, self.value)
        if (size := len(key or b"") + len(value or b"")) > self._most_bytes:
            self.dead_letter(tup, f"A message of {size:,} bytes is more than `message.max.bytes` allows.")
        else:
            self._records.append((key, value))

    def precommit(self, transaction: Transaction) -> tuple[int, list[Record]] | None:
        records, self._records = self._records, []
        return (FORMAT_VERSION, records) if records else None

    def commit(self, transaction: Transaction, prepared: tuple[int, list[Record]]) -> None:
        check_version(prepared[0], "A transaction of KafkaSink")
        self._cluster.retry(lambda: self._commit_once(transaction, prepared[1]))

    def cleanup(self) -> None:
        self._producers.clear()

    def _commit_once(self, transaction: Transaction, records: list[Record]) -> None:
        name = f"waterspout.{transaction.lineage}.{transaction.component}.{transaction.task}"
        # After a failure the outcome is unknown, so the producer is kept only once it has succeeded.
        producer, marker = self._producers.pop(name) if name in self._producers else self._take_over(name)
        check_version(marker.version, f"A marker in topic {self.commit_topic!r}")
        if marker.incarnation > transaction.incarnation:
            raise fenced(self._cluster.outage.service, transaction)
        if marker.epoch < transaction.epoch:
            marker = Marker(FORMAT_VERSION, transaction.incarnation, transaction.epoch)
            try:
                producer.begin_transaction()
                self._produce(producer, records)
                producer.produce(self.commit_topic, msgspec.json.encode(marker), name, partition=0)
                producer.commit_transaction(self._cluster.request_seconds)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._STATE:
                    # After a failed delivery `produce` says no more than that. This call raises the cause.
                    producer.begin_transaction()
                raise
            finally:
                producer.purge(blocking=False)
        self._producers[name] = producer, marker

    def _produce(self, producer: Producer, records: list[Record]) -> None:
        produce, topic = producer.produce, self.topic
        for key, value in records:
            try:
                produce(topic, value, key)
            except BufferError:
                self._drain(producer)
                produce(topic, value, key)
        self._drain(producer)

    def _drain(self, producer: Producer) -> None:
        while waiting := len(producer):
            if producer.flush(self._cluster.request_seconds) >= waiting:
                raise KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT, f"Topic {self.topic!r} takes no messages"))

    def _take_over(self, name: str) -> tuple[Producer, Marker]:
        producer = self._cluster.client(Producer, _PRODUCER_DEFAULTS, {"transactional.id": name})
        producer.init_transactions(self._cluster.request_seconds)
        return producer, self._read_marker(name)

    def _read_marker(self, name: str) -> Marker:
        # The end of the log, not the stable end: another task's open transaction may stand before our last marker.
        (end,) = self._cluster.offsets([(self.commit_topic, 0)], "latest", stable=False).values()
        rules = {"group.id": name, "isolation.level": "read_committed", "fetch.wait.max.ms": 20}
        consumer = self._cluster.consumer(rules)
        consumer.assign([TopicPartition(self.commit_topic, 0, OFFSET_BEGINNING)])
        deadline = time.monotonic() + self._cluster.outage.request_seconds
        key, marker, reached = name.encode(), Marker(), 0
        try:
            while reached < end:
                if time.monotonic() > deadline:
                    problem = f"An open transaction holds up topic {self.commit_topic!r}"
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, problem))
                for message in consumer.consume(10_000, 0.01):
                    reached = _offset_after(message)
                    if not message.error() and message.key() == key:
                        marker = msgspec.json.decode(message.value() or b"", type=Marker)
        finally:
            consumer.close()
        return marker

    def _create_commit_topic(self) -> None:
        admin, seconds = self._cluster.admin, self._cluster.request_seconds
        if self.commit_topic in admin.list_topics(timeout=seconds).topics:
            return
        try:
            topic = NewTopic(self.commit_topic, 1, config=_SMALL_COMPACTED_LOG)
            admin.create_topics([topic], request_timeout=seconds)[self.commit_topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                problem = f"Topic {self.commit_topic!r} can't be created: {error.args[0].str()}"
                raise KafkaException(KafkaError(error.args[0].code(), problem)) from None


def _field_bytes(tup: Tuple, name: str) -> bytes | None:
    value = tup[name]
    return None if value is None else to_bytes(value)


def _offset_after(message: Message) -> int:
    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return (message.offset() or 0) + (not error)
