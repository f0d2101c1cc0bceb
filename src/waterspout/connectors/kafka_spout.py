"""Reads Kafka topics exactly once.

Tasks share partitions by a fixed rule, not through the group protocol, so that a partition's offset is always in
the state of the task that reads it. The checkpoint is the truth; the group's offsets follow it.
`_fetched` says how far the consumer has got. The state's offsets follow it only over what has been emitted.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import filterfalse, groupby
from typing import TYPE_CHECKING, Any, Literal

from waterspout import Spout, TopologyError, Transaction, Transactional, WaterspoutError, key_hash
from waterspout.connectors.fields import Fields, names, typed
from waterspout.connectors.kafka_cluster import CONSUMER_RULES, Cluster, Partition, topic_partitions, user_config
from waterspout.connectors.kafka_group import Group
from waterspout.connectors.kafka_messages import Decoder
from waterspout.connectors.service import FORMAT_VERSION, OUTAGE_SECONDS, check_version, extra

with extra("kafka"):
    from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

if TYPE_CHECKING:
    from polars import DataFrame

    from waterspout.connectors.kafka_merge import Merge

SURVEY_SECONDS = 2
GATHER_SECONDS = 0.02
PAUSE_SECONDS = 0.002
IDLE_SECONDS = 0.05
# Message objects cost half as much while they fit in the processor's cache.
PIECE_MESSAGES = 2000
MERGE_MESSAGES = 20_000
# So many messages past the known ends may be the start of a backlog.
BURST_MESSAGES = 1000
# A merge waits out the fetch under way to hear of a gap at a partition's end, or from a partition that it resumes.
_MERGE_DEFAULTS = {"fetch.wait.max.ms": 50}
# The survey or the group's commits report these, if they last.
_REPORTED_ELSEWHERE = {
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


class KafkaSpout(Transactional, Spout):
    """Emits the messages of Kafka topics, by default as text in the field `value`.

    Where a bolt downstream goes by event time, each task merges its partitions by the messages' timestamps.

    Args:
        servers: Bootstrap servers, as "host:port,host:port".
        group: Start from this consumer group's offsets where it has any, and commit to it after each checkpoint.
            Without one, a named run commits to `waterspout.NAME`, for lag tools only.
        start: Where to begin if neither a checkpoint nor the group says: "earliest", "latest" or a datetime.
        format: "text" (UTF-8), "bytes" or "json". A message that isn't is dead-lettered.
        fields: The value's field name. For JSON, the members to emit: names, or a dict of name to type.
        metadata: More fields, out of "key", "topic", "partition", "offset" and "time" (seconds since the epoch).
        follow: With False, the input ends where the topics ended when the run started.
        skip_deleted: Go on past messages that retention deleted before they were read. Otherwise that is an error.
        outage_seconds: How long the cluster may be unavailable before the run stops.
        config: librdkafka's settings, such as those for SASL and TLS.
    """

    transient = ("_ends", "_fetched", "_merged", "_paused", "_next_survey", "_may_survey_early")

    def __init__(
        self,
        servers: str,
        *topics: str,
        group: str | None = None,
        start: Literal["earliest", "latest"] | datetime = "earliest",
        format: Literal["text", "bytes", "json"] = "text",
        fields: Fields = (),
        metadata: str | Sequence[str] = (),
        follow: bool = True,
        skip_deleted: bool = False,
        outage_seconds: float = OUTAGE_SECONDS,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if not topics or not all(isinstance(topic, str) and topic for topic in topics):
            raise TopologyError("KafkaSpout needs servers and topics, as in KafkaSpout('host:9092', 'views').")
        if start not in ("earliest", "latest") and not isinstance(start, datetime):
            raise TopologyError(f"KafkaSpout starts at 'earliest', 'latest' or a datetime, not at {start!r}.")
        self.servers, self.topics, self.group, self.start = servers, tuple(dict.fromkeys(topics)), group, start
        self.follow, self.skip_deleted, self.outage_seconds = follow, skip_deleted, outage_seconds
        self._config = user_config(self, config, ["group.id", *CONSUMER_RULES])
        self._decoder = Decoder(format, typed(fields), names(metadata))
        self.outputs = self.outputs or self._decoder.outputs

    def emit_messages(self, frame: DataFrame) -> None:
        """Gets each batch of text, bytes or typed JSON. A subclass with its own `outputs` may parse it here."""
        self.emit_batch(frame)

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        merged = _new_state()
        for state in filter(None, states):
            check_version(state["version"], "The state of KafkaSpout")
            merged["topic_ids"] |= state["topic_ids"]
            merged["offsets"] |= {key: offset for key, offset in state["offsets"].items() if self._owns(key)}
        return merged

    def open(self) -> None:
        self.state = self.state or _new_state()
        check_version(self.state["version"], "The state of KafkaSpout")
        self._cluster = Cluster(self.servers, self._config, self.outage_seconds, self.log)
        group = self.group or f"waterspout.{self.context.run_name or self.context.topology}"
        self._merge = _new_merge() if self.context.feeds_event_time else None
        self._consumer = self._cluster.consumer({"group.id": group}, _MERGE_DEFAULTS if self._merge else None)
        self._group = Group(self._cluster, group, self.log)
        self._ends: dict[Partition, int] = {}
        self._fetched: dict[Partition, int] = {}
        self._merged: list[Message] = []
        self._paused: set[Partition] = set()
        self._may_survey_early = True
        self._next_survey = time.monotonic() + SURVEY_SECONDS
        self._cluster.retry(lambda: self._survey(extend=True))

    def next_tuple(self) -> None:
        offsets = self.state["offsets"]
        if not self.follow and all(offsets[partition] >= end for partition, end in self._ends.items()):
            self.done()
            return
        if time.monotonic() >= self._next_survey:
            self._watch_cluster()
            self._may_survey_early = True
        if self._merge and len(self._ends) > 1:
            self._emit_merged(self._merge)
        else:
            self._emit(self._fetch(self.context.batch_hint()))
            offsets.update(self._fetched)
        self.context.gauge("lag", sum(max(end - offsets[partition], 0) for partition, end in self._ends.items()))

    def precommit(self, transaction: Transaction) -> dict[Partition, int] | None:
        offsets = {partition: self.state["offsets"][partition] for partition in self._ends}
        return offsets if (self.group or self.context.run_name) and offsets != self._group.committed else None

    def commit(self, transaction: Transaction, prepared: dict[Partition, int]) -> None:
        self._group.commit(prepared)

    def close(self) -> None:
        self._group.flush()
        self._consumer.close()

    def _owns(self, partition: Partition) -> bool:
        topic, index = partition
        return (key_hash(topic) + index) % self.context.task_count == self.context.task_index

    def _watch_cluster(self) -> bool:
        """librdkafka retries in silence for ever, so only asking shows that a broker or topic has gone."""
        began = time.monotonic()
        try:
            self._survey(extend=self.follow)
        except KafkaException as error:
            self._cluster.outage.failed(self._cluster.explain(error.args[0]), began)
            return False
        finally:
            self._next_survey = time.monotonic() + SURVEY_SECONDS
        self._cluster.outage.over()
        return True

    def _survey(self, *, extend: bool) -> None:
        """Find this task's partitions and their ends. With `extend`, read up to those, in new partitions too."""
        topics = self._cluster.describe(self.topics)
        for topic, (topic_id, _) in topics.items():
            if self.state["topic_ids"].get(topic, topic_id) != topic_id:
                raise WaterspoutError(
                    f"Topic {topic!r} at {self.servers} is not the one that this run has read: it was made anew, or "
                    "this is another cluster. The offsets don't apply to it. Start afresh, under another name."
                )
        everyone = ((topic, index) for topic, (_, count) in topics.items() for index in range(count))
        ends = self._cluster.offsets(filter(self._owns, everyone), "latest")
        if not extend:
            return
        if added := [partition for partition in ends if partition not in self._ends]:
            offsets = self.state["offsets"]
            offsets.update(self._first_offsets([partition for partition in added if partition not in offsets], ends))
            self._check_within(partition for partition in added if offsets[partition] > ends[partition])
            self._fetched |= {partition: offsets[partition] for partition in added}
            self._assign(added)
        self.state["topic_ids"] |= {topic: topic_id for topic, (topic_id, _) in topics.items()}
        self._ends |= ends

    def _first_offsets(self, partitions: list[Partition], ends: dict[Partition, int]) -> dict[Partition, int]:
        # `start` is for a topic that is new to this run. All of a partition that was added later is news.
        offsets = self._cluster.offsets(partitions, "earliest")
        fresh = [partition for partition in partitions if partition[0] not in self.state["topic_ids"]]
        if self.start != "earliest":
            at = self.start if isinstance(self.start, str) else round(self.start.timestamp() * 1000)
            offsets |= {key: ends[key] if got < 0 else got for key, got in self._cluster.offsets(fresh, at).items()}
        if self.group and fresh:
            asked = [TopicPartition(*partition) for partition in fresh]
            for answer in self._consumer.committed(asked, timeout=self._cluster.request_seconds):
                if answer.error:
                    raise KafkaException(answer.error)
                if answer.offset >= 0:
                    offsets[answer.topic, answer.partition] = answer.offset
        return offsets

    def _check_within(self, partitions: Iterable[Partition]) -> None:
        for partition, end in self._cluster.offsets(partitions, "latest", stable=False).items():
            if (offset := self.state["offsets"][partition]) > end:
                raise self._cut_short(partition, offset)

    def _cut_short(self, partition: Partition, offset: int) -> WaterspoutError:
        return WaterspoutError(f"{self._place(partition)} ends before offset {offset}, where reading should go on.")

    def _assign(self, partitions: Iterable[Partition]) -> None:
        if offsets := {partition: self._fetched[partition] for partition in partitions}:
            self._consumer.incremental_assign(topic_partitions(offsets))

    def _unassign(self, partitions: Iterable[Partition]) -> None:
        if dropped := [TopicPartition(*partition) for partition in partitions]:
            self._consumer.incremental_unassign(dropped)

    def _emit_merged(self, merge: Merge[Partition, Message]) -> None:
        if not self._merged:
            self._merged = self._merge_more(merge)
        offsets, room = self.state["offsets"], self.context.batch_hint()
        batch = self._merged[:room]
        del self._merged[:room]
        self._emit(batch[first : first + PIECE_MESSAGES] for first in range(0, len(batch), PIECE_MESSAGES))
        offsets.update(self._offsets_after(batch))
        if not self._merged:
            # Gaps are passed only where no message waits before them.
            for partition in filterfalse(merge.holds, self._ends):
                reached = self._fetched[partition]
                offsets[partition] = max(
                    offsets[partition], reached if self.follow else min(reached, self._ends[partition])
                )

    def _merge_more(self, merge: Merge[Partition, Message]) -> list[Message]:
        for piece in self._fetch(MERGE_MESSAGES):
            for partition, messages in self._by_partition(piece):
                if not self.follow and _offset(messages[-1]) >= (end := self._ends[partition]):
                    messages = [message for message in messages if _offset(message) < end]
                merge.add(partition, messages, [milliseconds for _, milliseconds in map(Message.timestamp, messages)])
        past_ends = sum(max(self._fetched[partition] - end, 0) for partition, end in self._ends.items())
        if self.follow and past_ends > BURST_MESSAGES and self._may_survey_early:
            self._may_survey_early = self._watch_cluster()
        backlogs = {key: end - self._fetched[key] for key, end in self._ends.items() if self._fetched[key] < end}
        released = merge.release(backlogs)
        paused = merge.paused if self.follow else merge.paused | (self._ends.keys() - backlogs.keys())
        # Unlike `pause` and `resume`, this goes on at an offset of our own.
        self._unassign(paused - self._paused)
        self._assign(self._paused - paused)
        self._paused = set(paused)
        return released

    def _by_partition(self, piece: list[Message]) -> Iterator[tuple[Any, list[Message]]]:
        for topic, of_topic in groupby(piece, Message.topic):
            for index, messages in groupby(of_topic, Message.partition):
                yield (topic, index), list(messages)

    def _fetch(self, most: int) -> Iterator[list[Message]]:
        """Yields one batch in pieces, and moves `_fetched` past them."""
        room, deadline = most, time.monotonic() + GATHER_SECONDS
        while room > 0 and (seconds := deadline - time.monotonic()) > 0:
            # `consume` waits out its timeout for a full piece, where `poll` returns with the first message.
            piece = self._consumer.consume(min(room, PIECE_MESSAGES), min(seconds, PAUSE_SECONDS))
            if not piece:
                if room == most and (message := self._consumer.poll(IDLE_SECONDS)) is not None:
                    yield self._without_events([message])
                return
            room -= len(piece)
            yield self._without_events(piece)

    def _offsets_after(self, messages: list[Message]) -> dict[Any, int]:
        if len(self.topics) > 1:
            return {(message.topic(), message.partition()): _offset(message) + 1 for message in messages}
        last = dict(zip(map(Message.partition, messages), messages, strict=True))
        return {(self.topics[0], index): _offset(message) + 1 for index, message in last.items()}

    def _without_events(self, mixed: list[Message]) -> list[Message]:
        events = list(filter(Message.error, mixed))
        messages = list(filterfalse(Message.error, mixed)) if events else mixed
        self._fetched |= self._offsets_after(messages)
        for event in events:
            error: Any = event.error()
            partition: Any = event.topic(), event.partition()
            offset: Any = self._fetched.get(partition)
            if error.code() == KafkaError._PARTITION_EOF:
                # The end lies past the last message where transactions or compaction have left gaps.
                self._fetched[partition] = max(offset, _offset(event))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._skip_deleted(partition, offset)
            elif error.code() not in _REPORTED_ELSEWHERE:
                raise WaterspoutError(f"{self._place(partition)} can't be read at offset {offset}: {error.str()}")
        return messages

    def _skip_deleted(self, partition: Partition, offset: int) -> None:
        earliest = self._cluster.retry(lambda: self._cluster.offsets([partition], "earliest"))[partition]
        if offset >= earliest:
            raise self._cut_short(partition, offset)
        loss = f"{self._place(partition)} has deleted offsets {offset} to {earliest - 1} before they were read."
        if not self.skip_deleted:
            raise WaterspoutError(f"{loss} Lengthen its retention. To go on without them, pass skip_deleted=True.")
        self.log.warning(loss)
        self.context.count("deleted_unread", earliest - offset)
        self._fetched[partition] = earliest
        self._unassign([partition])
        self._assign([partition])

    def _emit(self, pieces: Iterator[list[Message]]) -> None:
        if not self._decoder.makes_frames:
            for piece in pieces:
                for row in self._decoder.rows(piece, self._reject):
                    self.emit(*row)
        elif frames := [self._decoder.frame(piece, self._reject) for piece in pieces if piece]:
            import polars as pl

            if (frame := pl.concat(frames, rechunk=True)).height:
                self.emit_messages(frame)

    def _reject(self, message: Message, problem: str) -> None:
        place = f"offset {message.offset()} of partition {message.partition()} of topic {message.topic()!r}"
        self.dead_letter(message.value(), f"The message at {place} {problem}")

    def _place(self, partition: Partition) -> str:
        return f"Partition {partition[1]} of topic {partition[0]!r} at {self.servers}"


def _new_state() -> dict[str, Any]:
    return {"version": FORMAT_VERSION, "topic_ids": {}, "offsets": {}}


def _new_merge() -> Merge[Partition, Message]:
    # It loads NumPy, which only the workers need.
    from waterspout.connectors.kafka_merge import Merge

    return Merge()


def _offset(message: Message) -> int:
    return message.offset() or 0
