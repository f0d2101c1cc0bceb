"""What the connectors to outside services have in common."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import TopologyError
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
