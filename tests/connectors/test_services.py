"""What the connectors to outside services have in common."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.connectors.drills import NAME, numbers_into, start
from tests.support import is_alive, wait_for, worker_pids
from waterspout import TopologyError
from waterspout.connectors import KafkaSink, RedisCounter, SqlSink
from waterspout.connectors.fields import KeyTemplate


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("library", "use", "extra"),
    [
        ("confluent_kafka", "KafkaSpout", "kafka"),
        ("redis", "RedisCounter", "redis"),
        ("psycopg", "SqlSink('postgresql://127.0.0.1', 't')", "postgres"),
        ("happybase", "HBaseSink", "hbase"),
        ("kazoo", "LeaderLock", "zookeeper"),
    ],
)
def test_a_missing_library_names_its_extra(library, use, extra):
    result = python(f"import sys; sys.modules[{library!r}] = None; import waterspout.connectors as c; c.{use}")
    assert result.stderr.endswith(f"pip install 'waterspout[{extra}]'\n")


def test_making_connectors_loads_no_polars():
    result = python(
        "import sys; import waterspout.connectors as c; host = '127.0.0.1:1'\n"
        "c.KafkaSpout(host, 't'), c.KafkaSink(host, 't'), c.RedisCounter(f'redis://{host}', 'k')\n"
        "c.SqlLookup('db', 't', 'k', 'v'), c.HBaseDistinct(host, 't', '{k}', 'f'), c.LeaderLock\n"
        "print('polars' in sys.modules)"
    )
    assert result.stdout == "False\n", result.stderr


def test_commits_that_a_crash_cut_off_are_completed_by_fewer_tasks(cli, kafka, redis):
    topic, path = kafka.create_topic(), cli.folder / "numbers.db"
    sinks = KafkaSink(kafka.address, topic, value="number"), RedisCounter(redis.url, "all"), SqlSink(path, "numbers")
    run = start(cli, numbers_into(*sinks, parallelism=3))
    run.until(lambda: kafka.read(topic), "a commit")
    pids = worker_pids(NAME)
    run.kill()
    wait_for(lambda: not any(map(is_alive, pids)), "the workers to end")
    (cli.folder / "enough").touch()
    start(cli, numbers_into(*sinks, parallelism=1)).wait()
    numbers = list(range(int((cli.folder / "total").read_text())))
    assert sorted(int(message.value()) for message in kafka.read(topic)) == numbers
    assert int(redis.client.get("all")) == len(numbers)
    with closing(sqlite3.connect(path)) as database:
        assert sorted(number for (number,) in database.execute("SELECT number FROM numbers")) == numbers


def test_servers_listen_on_loopback_only(kafka, redis, postgres, zookeeper):
    assert [server.listening_hosts() for server in (kafka, redis, postgres, zookeeper)] == [{"127.0.0.1"}] * 4


@given(st.text(), st.integers(), st.binary())
def test_a_key_is_filled_as_format_would_fill_it(text, number, raw):
    template = KeyTemplate("{{{text}}}:{a number:05}:{text!r}:{raw}")
    assert template.fields == ("text", "a number", "raw")
    assert template.fill([text, number, raw]) == f"{{{text}}}:{number:05}:{text!r}:".encode() + raw
    assert template.fill([text, None, raw]) is None


def test_a_malformed_key_is_refused():
    with pytest.raises(TopologyError, match="malformed"):
        KeyTemplate("views_{qid")
