"""KafkaSpout and each sink against a bare loop on the same client library, on real servers.

    python -m bench.connectors [--rows N] [--rounds N] [CASE ...]

Each side runs in a process of its own, and is timed from its first row to its last write, start-up left out.
The bare loops promise nothing about crashes. Waterspout's runs are named, so they store their checkpoints.
"""

import argparse
import json
import sqlite3
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from bench.measure import ROOT, WATERSPOUT, BenchError, measure, print_table

KEYS = 10_000
BATCH_ROWS = 10_000
PADDING = "x" * 60
# Rows in each case, as a share of --rows.
SHARES = {"KafkaSpout": 1, "KafkaSink": 0.2, "RedisCounter": 1, "RedisStore": 0.2, "SQLite": 0.2, "PostgreSQL": 0.2}


def rows(count: int) -> Iterator[tuple[str, int, str]]:
    return ((f"k{number % KEYS}", number, PADDING) for number in range(count))


def bare_consume(address: str, topic: str, count: int) -> float:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    consumer = Consumer({"bootstrap.servers": address, "group.id": "bare", "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(2)])
    consumer.poll(60)
    began, left = time.time(), count - 1
    while left:
        left -= len([message.value() for message in consumer.consume(min(left, BATCH_ROWS), 1)])
    return began


def bare_produce(address: str, topic: str, count: int) -> float:
    import msgspec
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": address, "enable.idempotence": True, "queue.buffering.max.messages": 0})
    producer.list_topics(topic)
    began = time.time()
    for key, number, text in rows(count):
        producer.produce(topic, msgspec.json.encode({"key": key, "number": number, "text": text}), key)
    producer.flush()
    return began


def bare_redis(command: str) -> Callable[[str, str, int], float]:
    def write(url: str, prefix: str, count: int) -> float:
        import redis

        pipeline, began = redis.Redis.from_url(url).pipeline(transaction=False), time.time()
        for key, number, _ in rows(count):
            pipeline.execute_command(command, f"{prefix}{key}", number)
            if number % BATCH_ROWS == 0:
                pipeline.execute()
        pipeline.execute()
        return began

    return write


def bare_sqlite(path: str, table: str, count: int) -> float:
    with closing(sqlite3.connect(path)) as connection, connection:
        began = time.time()
        connection.execute(f"CREATE TABLE {table} (key, number, text)")
        connection.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows(count))
    return began


def bare_copy(url: str, table: str, count: int) -> float:
    import psycopg

    with psycopg.connect(url) as connection:
        began = time.time()
        connection.execute(f"CREATE TABLE {table} (key text, number bigint, text text)")
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows(count):
                copy.write_row(row)
    return began


BARE_LOOPS = {
    "KafkaSpout": ("consume(), value()", bare_consume),
    "KafkaSink": ("produce() of JSON", bare_produce),
    "RedisCounter": ("pipelined INCRBY", bare_redis("INCRBY")),
    "RedisStore": ("pipelined SET", bare_redis("SET")),
    "SQLite": ("executemany()", bare_sqlite),
    "PostgreSQL": ("COPY", bare_copy),
}
# Redis takes so long over one command a row that fewer rows give its rate.
MOST_BARE_REDIS_ROWS = 200_000


def report(count: int, began: float) -> None:
    print(json.dumps({"rows": count, "seconds": time.time() - began}))


def rate(command: list[str | int | Path], count: int) -> float:
    result = json.loads(measure(command, env={"PYTHONPATH": str(ROOT)}).stdout)
    if result["rows"] != count:
        raise BenchError(f"{command} handled {result['rows']:,} rows instead of {count:,}.")
    return count / result["seconds"]


def start_server(case: str, servers: ExitStack, folder: Path, count: int) -> tuple[str, Callable[[], str]]:
    """The server's address, and a function that gives each round its topic, table or key prefix."""
    from tests.servers.kafka import Kafka
    from tests.servers.postgres import Postgres
    from tests.servers.redis import Redis

    if case.startswith("Kafka"):
        kafka = servers.enter_context(Kafka(folder, quick_start=False))
        if case == "KafkaSink":
            return kafka.address, lambda: kafka.create_topic(2)
        topic = kafka.create_topic(2)
        kafka.produce(topic, ("\t".join(map(str, row)) for row in rows(count)))
        return kafka.address, lambda: topic
    if case == "SQLite":
        address = str(folder / "bench.db")
    else:
        address = servers.enter_context(Postgres() if case == "PostgreSQL" else Redis(folder)).url
    return address, lambda: f"t{uuid.uuid4().hex}"


def compare(case: str, count: int, rounds: int) -> list[object]:
    bare_count = min(count, MOST_BARE_REDIS_ROWS) if case.startswith("Redis") else count
    ours, bare = [], []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        address, target = start_server(case, servers, Path(folder), count)
        for _ in range(rounds):
            loop = [sys.executable, "-m", "bench.connectors", "--bare", case, address, target(), bare_count]
            bare.append(rate(loop, bare_count))
            run = [WATERSPOUT, "run", ROOT / "bench/connector_jobs.py", "--name", "bench"]
            ours.append(rate([*run, "--", case, address, target(), count], count))
    return [case, count, max(ours), BARE_LOOPS[case][0], max(bare), max(ours) / max(bare)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(SHARES))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bare", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.bare:
        case, address, target, count = args.bare
        report(int(count), BARE_LOOPS[case][1](address, target, int(count)))
    elif unknown := set(args.cases) - set(SHARES):
        parser.error(f"there is no case {unknown.pop()}")
    else:
        results = [compare(case, round(args.rows * SHARES[case]), args.rounds) for case in args.cases or SHARES]
        headings = ["Connector", "Rows", "Rows/s", "Bare loop", "Its rows/s", "Ratio"]
        print_table(f"Connectors, best of {args.rounds}", headings, results)


if __name__ == "__main__":
    main()
