import json
import time
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.connectors.drills import (
    NAME,
    assert_keeps_secret,
    dead_letters,
    gather,
    kill_a_worker,
    restart_under,
    start,
)
from tests.servers.kafka import PASSWORD
from tests.servers.process import free_ports
from tests.support import wait_for, worker_pids
from waterspout import Bolt, RunError, Topology, TopologyError
from waterspout.connectors import KafkaSpout
from waterspout.control import Run

LOGIN = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "tester"}


def read(kafka, *topics, tasks=1, name=None, address=None, **options):
    topology = Topology("read")
    topology.spout("kafka", KafkaSpout(address or kafka.address, *topics, follow=False, **options), tasks=tasks)
    return gather(topology, "kafka", name=name)


def numbers(kafka, *topics, **options):
    return sorted(int(value) for (value,) in read(kafka, *topics, **options)[0])


def produce(kafka, topic, numbers, **options):
    kafka.produce(topic, map(str, numbers), **options)


def committed(kafka, group, topic, partitions):
    consumer = Consumer(kafka.client_config | {"group.id": group})
    answers = consumer.committed([TopicPartition(topic, index) for index in range(partitions)], timeout=60)
    consumer.close()
    return sum(max(answer.offset, 0) for answer in answers)


def test_tasks_share_partitions_and_keep_their_offsets_through_rescaling(kafka):
    first, second = kafka.create_topic(3), kafka.create_topic(2)
    for turn, tasks in enumerate([2, 7, 1]):
        batch = range(turn * 1000, turn * 1000 + 1000)
        produce(kafka, first, batch[:600])
        produce(kafka, second, batch[600:])
        assert numbers(kafka, first, second, tasks=tasks, name="job") == list(batch)
    assert committed(kafka, "waterspout.job", first, 3) == 1800


def test_only_a_chosen_group_decides_where_a_fresh_run_starts(kafka):
    topic = kafka.create_topic(2)
    produce(kafka, topic, range(10))
    assert numbers(kafka, topic, group=topic) == list(range(10))
    produce(kafka, topic, range(10, 14))
    assert numbers(kafka, topic, group=topic, start="latest") == list(range(10, 14))
    assert numbers(kafka, topic) == numbers(kafka, topic) == list(range(14))


def test_starts_at_the_latest_offset_or_a_time(kafka):
    topic = kafka.create_topic(2)
    producer, now = Producer(kafka.client_config), int(time.time())
    for number in range(6):
        producer.produce(topic, str(number), partition=int(number > 1), timestamp=(now + number) * 1000)
    producer.flush()
    assert numbers(kafka, topic, start=datetime.fromtimestamp(now + 3, UTC)) == [3, 4, 5]
    assert numbers(kafka, topic, start="latest", name="job") == []
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    kafka.wait_for_partitions(topic, 3)
    produce(kafka, topic, range(6, 9))
    assert numbers(kafka, topic, start="latest", name="job") == [6, 7, 8]


def test_text_that_is_not_utf8_is_dead_lettered_with_its_place(kafka):
    topic = kafka.create_topic()
    kafka.produce(topic, ["é".encode(), b"\xff", None, b""])
    rows, result = read(kafka, topic, fields="line", metadata=("topic", "partition", "offset", "key"), name="job")
    assert rows == [("é", topic, 0, 0, None), (None, topic, 0, 2, None), ("", topic, 0, 3, None)]
    (letter,) = dead_letters(result)
    assert f"offset 1 of partition 0 of topic '{topic}' is not UTF-8" in letter["reason"]
    rows, _ = read(kafka, topic, format="bytes", metadata="time")
    assert [value for value, _ in rows] == ["é".encode(), b"\xff", None, b""]
    assert all(abs(seconds - time.time()) < 600 for _, seconds in rows)


def test_json_as_whole_values_or_as_members(kafka):
    topic = kafka.create_topic()
    good = [{"user id": "a", "n": 1, "more": []}, {"user id": "b"}]
    odd = [{"n": "1"}, {"n": 2**70}, [1]]
    kafka.produce(topic, [*map(json.dumps, good + odd), b"{", b'{"user id": "\xff"}', b""])
    rows, result = read(kafka, topic, format="json", fields={"user id": str, "n": int})
    assert (rows, result.dead_letters) == ([("a", 1), ("b", None)], 6)
    rows, result = read(kafka, topic, format="json", fields=["n"], metadata="offset")
    assert rows == [(1, 0), (None, 1), ("1", 2), (2**70, 3), (None, 6)]
    rows, result = read(kafka, topic, format="json")
    assert (rows, result.dead_letters) == ([(value,) for value in good + odd], 3)


@pytest.mark.parametrize("more", [{}, {"untyped": object}])
def test_json_members_of_polars_types(kafka, more):
    topic = kafka.create_topic()
    fields = {"n": pl.Int64, "small": pl.UInt8(), "x": pl.Float32, "day": pl.Date, "tag": pl.Categorical}
    fields |= {"side": pl.Enum(["buy", "sell"]), **more}
    good = {"n": 2**63 - 1, "small": 255, "x": 1, "day": "2024-02-29", "tag": "a", "side": "buy"}
    kafka.produce(topic, map(json.dumps, [good, {}, {"n": 2**63}, {"small": 256}, {"side": "hold"}, {"day": 1}]))
    rows, result = read(kafka, topic, format="json", fields=fields)
    assert [row[:6] for row in rows] == [(2**63 - 1, 255, 1.0, date(2024, 2, 29), "a", "buy"), (None,) * 6]
    assert result.dead_letters == 4


def test_reads_past_aborted_transactions_and_their_markers(kafka):
    topic = kafka.create_topic()
    producer = Producer(kafka.client_config | {"transactional.id": topic})
    producer.init_transactions(60)
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(topic, str(number))
        producer.flush()
        end(60)
    assert numbers(kafka, topic) == [0, 2]


def test_deleted_offsets_stop_the_run_until_the_user_accepts_the_loss(kafka):
    topic = kafka.create_topic()
    produce(kafka, topic, range(3))
    assert numbers(kafka, topic, name="job") == [0, 1, 2]
    produce(kafka, topic, range(3, 10))
    for future in kafka.admin.delete_records([TopicPartition(topic, 0, 7)]).values():
        future.result()
    with pytest.raises(RunError, match="has deleted offsets 3 to 6 before they were read"):
        read(kafka, topic, name="job")
    assert numbers(kafka, topic, name="job", skip_deleted=True) == [7, 8, 9]


def test_offsets_are_not_applied_to_a_topic_that_was_made_anew(kafka):
    topic = kafka.create_topic()
    produce(kafka, topic, range(3))
    read(kafka, topic, name="job")
    kafka.admin.delete_topics([topic])[topic].result()
    produce(kafka, kafka.create_topic(name=topic), range(10))
    with pytest.raises(RunError, match="made anew"):
        read(kafka, topic, name="job")


def test_a_group_offset_beyond_the_end_is_an_error(kafka):
    topic = kafka.create_topic()
    consumer = Consumer(kafka.client_config | {"group.id": topic})
    consumer.committed([TopicPartition(topic, 0)], timeout=60)
    consumer.commit(offsets=[TopicPartition(topic, 0, 5)], asynchronous=False)
    consumer.close()
    with pytest.raises(RunError, match="ends before offset 5"):
        read(kafka, topic, group=topic)


def test_an_unknown_topic_is_an_error_and_is_not_created(kafka):
    with pytest.raises(RunError, match="has no topic 'misspelt'"):
        read(kafka, "misspelt")
    assert "misspelt" not in kafka.admin.list_topics(timeout=60).topics


def test_an_unreachable_broker_or_wrong_password_is_named(kafka):
    with pytest.raises(RunError, match=r"Kafka at 127.0.0.1:\d+ has been unavailable for 1 s.*Connection refused"):
        read(kafka, "any", address=f"127.0.0.1:{free_ports(1)[0]}", outage_seconds=1)
    with pytest.raises(RunError, match="Invalid username or password") as raised:
        read(kafka, "any", address=kafka.sasl_address, config=LOGIN | {"sasl.password": "bad-s3cret"})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("topics", "options", "message"),
    [
        ([], {}, "needs servers and topics"),
        (["t"], {"format": "JSON"}, "Did you mean 'json'"),
        (["t"], {"start": "now"}, "'latest' or a datetime"),
        (["t"], {"fields": ["a", "b"]}, "use format='json'"),
        (["t"], {"format": "json", "fields": {"at": pl.Datetime("ms")}}, "member 'at' from JSON as Datetime"),
        (["t"], {"format": "json", "fields": {"ns": list[pl.Int64]}}, "member 'ns' from JSON"),
        (["t"], {"format": "json", "fields": {"file": Path}}, "member 'file' from JSON"),
        (["t"], {"metadata": "ofset"}, "Did you mean 'offset'"),
        (["t"], {"config": {"auto.offset.reset": "earliest"}}, "sets 'auto.offset.reset' itself"),
    ],
)
def test_wrong_arguments_are_refused_at_once(topics, options, message):
    with pytest.raises(TopologyError, match=message):
        KafkaSpout("127.0.0.1:1", *topics, **options)


class Total(Bolt):
    def execute(self, tup):
        count, total = self.state.get("sums", (0, 0))
        self.state["sums"] = count + 1, total + int(tup.value)

    def cleanup(self):
        Path("sums").write_text(json.dumps(self.state["sums"]))


@pytest.mark.parametrize(("fault", "event_time"), [("worker", None), ("server", None), ("worker", "time")])
def test_each_message_counts_once_through_a_fault(cli, kafka, fault, event_time):
    topic = kafka.create_topic(2)
    topology = Topology(NAME, workers=2, checkpoint_seconds=0.1)
    config = LOGIN | {"sasl.password": PASSWORD}
    spout, total = KafkaSpout(kafka.sasl_address, topic, group=topic, metadata="time", config=config), Total()
    total.event_time = event_time
    # A task merges only if it has several partitions.
    topology.spout("kafka", spout, parallelism=1 if event_time else 2)
    topology.bolt("total", total).global_("kafka")
    run = start(cli, topology)
    produce(kafka, topic, range(1000))
    run.until(lambda: committed(kafka, topic, topic, 2) == 1000, "the first commit")
    produce(kafka, topic, range(1000, 200_000))
    kill_a_worker() if fault == "worker" else restart_under(run, kafka)
    kafka.wait_for_partitions(topic, 2)
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    kafka.wait_for_partitions(topic, 3)
    produce(kafka, topic, range(200_000, 210_000))
    run.until(lambda: committed(kafka, topic, topic, 3) == 210_000, "the last commit")
    run.interrupt()
    assert json.loads((cli.folder / "sums").read_text()) == [210_000, sum(range(210_000))]
    assert_keeps_secret(run)


class Slow(Bolt):
    def execute(self, tup):
        time.sleep(0.001)


def test_lag_is_shown_and_a_topic_that_vanishes_stops_the_run(cli, kafka):
    topic = kafka.create_topic()
    produce(kafka, topic, range(100_000))
    topology = Topology(NAME)
    topology.spout("kafka", KafkaSpout(kafka.address, topic, outage_seconds=2))
    topology.bolt("slow", Slow()).shuffle("kafka")
    run = start(cli, topology)

    def lag():
        return sum(component["lag"] or 0 for component in Run(NAME).status()["components"])

    worker_pids(NAME)
    first = run.until(lag, "some lag")
    wait_for(lambda: 0 < lag() < first <= 100_000)
    kafka.admin.delete_topics([topic])[topic].result()
    assert f"'{topic}'" in run.wait(1).stderr


def test_stops_cleanly_while_the_broker_is_away(cli, kafka):
    topic = kafka.create_topic()
    produce(kafka, topic, range(100_000))
    topology = Topology(NAME, checkpoint_seconds=0.1)
    topology.spout("kafka", KafkaSpout(kafka.address, topic, group=topic, outage_seconds=100))
    topology.bolt("slow", Slow()).shuffle("kafka")
    run = start(cli, topology)
    run.until(lambda: committed(kafka, topic, topic, 1), "a commit")
    kafka.kill()
    try:
        run.until(lambda: "is unavailable" in run.stderr, "the outage to be noticed")
        assert "by force" not in run.interrupt().stderr
    finally:
        kafka.start()
