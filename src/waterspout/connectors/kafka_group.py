"""Lets a consumer group's offsets follow the checkpoints, without ever holding one up.

It goes through the admin client, since a consumer with an unanswered commit can't be closed while its broker is away.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from logging import Logger
from typing import Any

from waterspout.connectors.kafka_cluster import Cluster, Partition, topic_partitions
from waterspout.connectors.service import extra

with extra("kafka"):
    from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException


class Group:
    def __init__(self, cluster: Cluster, name: str, log: Logger) -> None:
        self._cluster, self._name, self._log = cluster, name, log
        self.committed: Mapping[Partition, int] = {}
        """What the broker has confirmed."""
        self._wanted: Mapping[Partition, int] = {}
        self._request: Future[Any] | None = None
        self._failing = False

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """Requests never overlap, so offsets never go back. Those that get no turn wait for the next call."""
        self._wanted = offsets
        if self._request is None or self._request.done():
            self._await_answer()
            self._send()

    def flush(self) -> None:
        self._await_answer()
        self._send()
        self._await_answer()

    def _send(self) -> None:
        if self._wanted != self.committed:
            asked = [ConsumerGroupTopicPartitions(self._name, topic_partitions(self._wanted))]
            answers = self._cluster.admin.alter_consumer_group_offsets(
                asked, request_timeout=self._cluster.request_seconds
            )
            self._request = answers[self._name]

    def _await_answer(self) -> None:
        request, self._request = self._request, None
        if request is None:
            return
        try:
            partitions = request.result().topic_partitions
            for partition in partitions:
                if partition.error:
                    raise KafkaException(partition.error)
        except KafkaException as error:
            if not self._failing:
                self._log.warning("The offsets of group %r are falling behind: %s", self._name, error.args[0].str())
            self._failing = True
        else:
            self.committed = {(partition.topic, partition.partition): partition.offset for partition in partitions}
            self._failing = False
