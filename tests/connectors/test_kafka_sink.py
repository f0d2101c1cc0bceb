import json
from dataclasses import replace
from datetime import date
from functools import partial

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.connectors.drills import (
    FAULTS,
    by_hand,
    dead_letters,
    drill,
    dying_at_commits,
    feeding,
    key_of,
    numbers_into,
    transaction,
)
from waterspout import RunError, WaterspoutError
from waterspout.connectors import KafkaSink, kafka_commit


def commit(sink, transaction, *values):
    # Markers outlive a test, so each one's lineages are its own.
    sink.commit(
        replace(transaction, lineage=transaction.lineage + sink.topic), (1, [(None, value) for value in values])
    )


def values(kafka, topic):
    return [message.value() for message in kafka.read(topic)]


@FAULTS
def test_a_reader_sees_each_record_once_and_each_key_in_order_through_a_fault(cli, kafka, fault):
    topic = kafka.create_topic(3)
    topology = numbers_into(dying_at_commits(KafkaSink)(kafka.address, topic, key="key"))
    total = drill(cli, topology, fault, kafka, lambda: len(kafka.read(topic)))
    by_key = {}
    for message in kafka.read(topic):
        by_key.setdefault(message.key().decode(), []).append(json.loads(message.value())["number"])
    expected = {}
    for number in range(total):
        expected.setdefault(key_of(number), []).append(number)
    assert by_key == expected


def test_keys_and_values_of_every_kind(kafka):
    topic = kafka.create_topic()
    rows = [("é", b"\xff"), (7, {"a": [1]}), (date(2024, 1, 2), None), (None, 'say "hi"'), ("big", "x" * 2**20)]
    result = feeding(KafkaSink(kafka.address, topic, key="k", value="v"), ("k", "v"), rows).run(name="job")
    assert [(message.key(), message.value()) for message in kafka.read(topic)] == [
        ("é".encode(), b"\xff"),
        (b"7", b'{"a":[1]}'),
        (b"2024-01-02", None),
        (None, b'say "hi"'),
    ]
    assert ["message.max.bytes" in letter["reason"] for letter in dead_letters(result)] == [True]


def test_more_records_than_the_producer_can_queue(kafka):
    topic = kafka.create_topic()
    sink = by_hand(KafkaSink(kafka.address, topic, config={"queue.buffering.max.messages": 100}))
    commit(sink, transaction(1), *[b"x"] * 1000)
    assert len(kafka.read(topic)) == 1000


def test_an_older_incarnation_is_fenced_and_does_no_harm(kafka):
    topic = kafka.create_topic()
    old, new = (by_hand(KafkaSink(kafka.address, topic)) for _ in range(2))
    commit(old, transaction(1), b"1")
    commit(new, transaction(1, incarnation=2), b"1")
    commit(new, transaction(2, incarnation=2), b"2")
    with pytest.raises(WaterspoutError, match="a newer one of this run has taken over"):
        commit(old, transaction(2), b"stale")
    commit(new, transaction(3, incarnation=2), b"3")
    commit(new, transaction(1, lineage="fresh"), b"fresh")
    assert values(kafka, topic) == [b"1", b"2", b"3", b"fresh"]


@pytest.mark.parametrize("tasks_in_turn", [[1], [0, 1]])
def test_a_transaction_that_a_crash_left_open_is_aborted_and_written_anew(kafka, monkeypatch, tasks_in_turn):
    """Also where it holds up another task's commit, which must come first."""
    abandoned = []

    class Crashing(Producer):
        def commit_transaction(self, seconds):
            abandoned.append(self)
            self.flush(60)
            raise KeyboardInterrupt

    topic = kafka.create_topic()
    # The broker itself would abort it only after the outage is up.
    sink = partial(KafkaSink, kafka.address, topic, outage_seconds=30, config={"transaction.timeout.ms": 60_000})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kafka_commit, "Producer", Crashing)
        commit(by_hand(sink()), replace(transaction(1), task=1), b"1")
    assert kafka.wait_for_partitions(topic, 1)[0].offset == 1
    heir = by_hand(sink())
    for task in tasks_in_turn:
        commit(heir, replace(transaction(1, incarnation=2), task=task), b"%d" % task)
    assert values(kafka, topic) == [b"%d" % task for task in tasks_in_turn]


def test_a_record_that_the_topic_refuses_stops_the_run_and_is_kept(kafka):
    topic = kafka.create_topic(**{"max.message.bytes": "1000"})
    topology = feeding(KafkaSink(kafka.address, topic, value="v"), ("v",), [("x" * 2000,)])
    with pytest.raises(RunError, match="too large"):
        topology.run(name="job")
    entry = ConfigEntry("max.message.bytes", "9000", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([resource])[resource].result()
    topology.run(name="job")
    assert values(kafka, topic) == [b"x" * 2000]


def test_an_unknown_topic_is_an_error(kafka):
    with pytest.raises(RunError, match="has no topic 'nowhere'"):
        feeding(KafkaSink(kafka.address, "nowhere"), ("v",), []).run()
