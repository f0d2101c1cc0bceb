"""What the connectors to outside services have in common."""

import pickle
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.connectors.drills import NAME, numbers_into, start
from tests.support import is_alive, wait_for, worker_pids
from waterspout import Spout, Topology, TopologyError
from waterspout import connectors as c
from waterspout.connectors import HBaseDistinct, HBaseSink, KafkaSink, RedisCounter, RedisStore, SqlSink, service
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


SINKS = {
    "append": lambda use: (SqlSink, "db", "t", {}),
    "upsert": lambda use: (SqlSink, "db", "t", {"key": "n"}),
    "kafka": lambda use: (KafkaSink, use("kafka").address, use("kafka").create_topic(), {}),
    "store": lambda use: (RedisStore, use("redis").url, "{n}", {}),
    "count": lambda use: (RedisCounter, use("redis").url, "{n}", {}),
    "hbase": lambda use: (HBaseSink, use("hbase").address, "visitors", "{n}", "seen", {}),
    "distinct": lambda use: (HBaseDistinct, use("hbase").address, "visitors", "{n}", "seen", {}),
}


@pytest.mark.parametrize("case", SINKS)
def test_a_sink_that_has_gathered_much_does_not_wait_for_the_regular_checkpoint(case, request, monkeypatch, tmp_path):
    kind, *arguments, options = SINKS[case](request.getfixturevalue)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(service, "GATHERED_BYTES", 10_000)
    commits = []

    class UntilCommitted(Spout):
        outputs = ("n", "text")

        def next_tuple(self):
            self.state["n"] = self.state.get("n", 0) + 1
            self.emit(self.state["n"], "x" * 100 + str(self.state["n"]))
            time.sleep(0.001)
            if len(commits) >= 2:
                self.done()

    class Noting(kind):
        def commit(self, transaction, prepared):
            super().commit(transaction, prepared)
            commits.append(transaction.epoch)

    topology = Topology("flood", checkpoint_seconds=3600)
    topology.spout("numbers", UntilCommitted())
    topology.bolt("sink", Noting(*arguments, **options)).fields("numbers", "n")
    assert topology.run(seconds=60).status == "finished"


def one_of_each():
    host = "127.0.0.1:1"
    return [
        *(c.FileSpout("a.log"), c.FileSink("out"), c.KafkaSpout(host, "t"), c.KafkaSink(host, "t")),
        *(kind(f"redis://{host}", "{k}") for kind in (c.RedisCounter, c.RedisStore)),
        c.RedisLookup(f"redis://{host}", "{k}", "v"),
        *(kind(host, "t", "{k}", "f") for kind in (c.HBaseSink, c.HBaseDistinct)),
        c.HBaseLookup(host, "t", "{k}", "f", "v"),
        *(c.SqlSink("/db", "t"), c.SqlLookup(f"postgresql://{host}", "t", "k", "v")),
    ]


def test_the_connectors_in_a_stored_job_still_load_whole():
    """A job file names their classes, and holds what `__init__` set. The pickle is of the first release."""

    def layout(value):
        is_ours = type(value).__module__.startswith("waterspout")
        return type(value), is_ours and {name: layout(part) for name, part in vars(value).items()}

    stored = pickle.loads(Path(__file__).with_name("first_release.pickle").read_bytes())
    assert list(map(layout, stored)) == list(map(layout, one_of_each()))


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
