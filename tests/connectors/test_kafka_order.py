"""KafkaSpout before a bolt that goes by event time."""

import json
import logging
import time
from contextlib import closing
from copy import deepcopy
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.connectors.drills import NAME, gather
from waterspout import Topology, WaterspoutError
from waterspout.bolts import Count, Tumbling, WindowAggregate
from waterspout.connectors import KafkaSpout, kafka_spout
from waterspout.connectors.kafka_merge import Merge


class ByHand(KafkaSpout):
    """Its caller decides when it reads, and sees its state after each batch."""

    def __init__(self, kafka, *topics, state=None, **options):
        super().__init__(kafka.address, *topics, **options)
        self.numbers, self.is_done, self.state, self.log = [], False, state or {}, logging.getLogger(NAME)
        self.context = SimpleNamespace(feeds_event_time=True, run_name=NAME, task_count=1, task_index=0)
        self.context.batch_hint = lambda: 700
        self.context.gauge = self.context.count = lambda *_: None
        self.open()

    def emit_messages(self, frame):
        self.numbers += map(int, frame["value"])

    def done(self):
        self.is_done = True

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            self.next_tuple()

    def read(self, count):
        self.until(lambda: len(self.numbers) >= count)
        return self.numbers


def produce(kafka, numbers, place):
    """Each number is its message's timestamp too. `place` gives its topic and partition."""
    producer = Producer(kafka.client_config | {"enable.idempotence": True, "queue.buffering.max.messages": 0})
    for number in numbers:
        topic, partition = place(number)
        producer.produce(topic, f"{number:0100}", partition=partition, timestamp=number + 1)
    assert producer.flush(60) == 0


def lasting_topic(kafka, partitions):
    return kafka.create_topic(partitions, **{"retention.ms": "-1"})


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(kafka_spout, "_new_merge", lambda: Merge(2**20))


def test_no_message_of_a_quick_backfill_is_late(kafka):
    topic = kafka.create_topic(4)
    kafka.produce(topic, [json.dumps({"t": 1_700_000_040 + n, "pad": "x" * 100}) for n in range(120_000)])
    topology = Topology("backlog")
    topology.spout("kafka", KafkaSpout(kafka.address, topic, format="json", fields={"t": float}, follow=False))
    topology.bolt("minutes", WindowAggregate(Tumbling(seconds=60, time="t", lag=60), n=Count())).global_("kafka")
    rows, result = gather(topology, "minutes")
    assert ([row[-1] for row in rows], result.dead_letters) == ([60] * 2000, 0)


def test_uneven_topics_resume_in_order_from_what_was_emitted(kafka, little_room):
    busy, slow = lasting_topic(kafka, 3), lasting_topic(kafka, 1)
    produce(kafka, range(60_000), lambda n: (slow, 0) if n % 10 == 0 else (busy, int(n > 30_000 and n % 2)))
    numbers, state = [], None
    for count in (1, 25_000, 10_000):
        with closing(ByHand(kafka, busy, slow, state=state)) as spout:
            numbers += spout.read(count)
            state = deepcopy(spout.state)
        assert sum(state["offsets"].values()) == len(numbers)
    with closing(ByHand(kafka, busy, slow, state=state, follow=False)) as spout:
        produce(kafka, range(60_000, 60_100), lambda n: (slow, 0))
        spout.until(lambda: spout.is_done)
    assert numbers + spout.numbers == list(range(60_000))
    assert sum(spout.state["offsets"].values()) == 60_000


def test_a_backlog_that_builds_up_between_surveys_is_merged_with_its_new_partition(kafka, monkeypatch):
    monkeypatch.setattr(kafka_spout, "SURVEY_SECONDS", 600)
    topic = lasting_topic(kafka, 2)
    with closing(ByHand(kafka, topic)) as spout:
        kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        kafka.wait_for_partitions(topic, 3)
        produce(kafka, range(60_000), lambda n: (topic, n % 3))
        assert spout.read(60_000) == list(range(60_000))


def test_markers_and_open_transactions_hold_nothing_up(kafka):
    topic = lasting_topic(kafka, 5)
    producer = Producer(kafka.client_config | {"transactional.id": topic, "transaction.timeout.ms": 300_000})
    producer.init_transactions(60)
    for partition, end in enumerate([producer.commit_transaction, producer.abort_transaction, lambda _: None]):
        producer.begin_transaction()
        producer.produce(topic, str(-partition), partition=partition, timestamp=1)
        producer.flush()
        end(60)
    produce(kafka, range(1, 10), lambda n: (topic, 3))
    with closing(ByHand(kafka, topic)) as spout:
        assert spout.read(10) == list(range(10))
        produce(kafka, [10], lambda n: (topic, 3))
        assert spout.read(11) == list(range(11))
        spout.until(lambda: [spout.state["offsets"][topic, index] for index in range(5)] == [2, 2, 0, 10, 0])
    producer.abort_transaction(60)


def test_deleted_messages_are_not_waited_for(kafka):
    topic = lasting_topic(kafka, 2)
    with closing(ByHand(kafka, topic)) as spout:
        state = spout.state
    produce(kafka, range(10), lambda n: (topic, n % 2))
    for future in kafka.admin.delete_records([TopicPartition(topic, 0, 5)]).values():
        future.result()
    with closing(ByHand(kafka, topic, state=state, skip_deleted=True)) as spout:
        assert spout.read(5) == [1, 3, 5, 7, 9]


def test_a_backlog_is_waited_for_through_an_outage_but_not_for_ever(kafka, little_room):
    topic = lasting_topic(kafka, 2)
    produce(kafka, range(100_000), lambda n: (topic, n % 2))
    config = {"queued.min.messages": 1}
    patient, hasty = ByHand(kafka, topic, config=config), ByHand(kafka, topic, config=config, outage_seconds=1)
    with closing(patient), closing(hasty):
        patient.read(1)
        kafka.kill()
        try:
            with pytest.raises(WaterspoutError, match="has been unavailable"):
                hasty.read(100_000)
        finally:
            kafka.start()
        assert hasty.numbers == list(range(len(hasty.numbers)))
        assert patient.read(100_000) == list(range(100_000))
