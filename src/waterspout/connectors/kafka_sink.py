"""`KafkaSink`."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from waterspout import Bolt, Input, Transaction, Transactional, Tuple
from waterspout.connectors.fields import check_fields, to_bytes, to_json
from waterspout.connectors.kafka_cluster import Cluster, user_config
from waterspout.connectors.kafka_commit import Records, TopicWriter
from waterspout.connectors.service import OUTAGE_SECONDS, Allowance, check_version

_PREPARED_VERSION = 2
_RECORD_OVERHEAD_BYTES = 100


class KafkaSink(Transactional, Bolt):
    """Writes each tuple as a message. A `read_committed` reader sees it once, after the checkpoint that covers it.

    Args:
        key: The field to use as the message's key.
        value: The field to use as its value. By default that is the whole tuple as a JSON object.
        commit_topic: Where commits are noted. It is created if it is missing.
        outage_seconds: How long the cluster may be unavailable before the run stops.
        config: librdkafka's settings, such as those for SASL, TLS and compression.
    """

    transient = ("_records",)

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
        self._records: Records = []
        self._allowance = Allowance(self.context)
        self._cluster = Cluster(self.servers, self._config, self.outage_seconds, self.log)
        self._cluster.retry(lambda: self._cluster.describe([self.topic]))
        self._writer = TopicWriter(self._cluster, self.topic, self.commit_topic)
        self._cluster.retry(self._writer.create_commit_topic)

    def execute(self, tup: Tuple) -> None:
        fields = tup._asdict()
        key = None if self.key is None else _nullable_bytes(fields[self.key])
        value = to_json(fields) if self.value is None else _nullable_bytes(fields[self.value])
        if (size := len(key or b"") + len(value or b"")) > self._most_bytes:
            self.dead_letter(tup, f"A message of {size:,} bytes is more than `message.max.bytes` allows.")
        else:
            self._records += key, value
            self._allowance.spend(size + _RECORD_OVERHEAD_BYTES)

    def precommit(self, transaction: Transaction) -> tuple[int, bytes] | None:
        records, self._records = self._records, []
        self._allowance.renew()
        # Pickle would take ten times as long over so many objects.
        return (_PREPARED_VERSION, msgspec.msgpack.encode(records)) if records else None

    def commit(self, transaction: Transaction, prepared: tuple[int, Any]) -> None:
        records = _load_records(*prepared)
        self._cluster.retry(lambda: self._writer.commit(transaction, records))

    def cleanup(self) -> None:
        self._writer.close()


def _load_records(version: int, stored: Any) -> Records:
    if version == 1:
        return [part for record in stored for part in record]
    check_version(version, "A transaction of KafkaSink", _PREPARED_VERSION)
    return msgspec.msgpack.decode(stored, type=Records)


def _nullable_bytes(value: Any) -> bytes | None:
    return None if value is None else to_bytes(value)
