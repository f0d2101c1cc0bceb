import json
import re
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.connectors.drills import (
    KEYS,
    by_hand,
    dead_letters,
    drill,
    dying_at_commits,
    feeding,
    gather,
    key_of,
    numbers_into,
    transaction,
)
from tests.servers.process import free_ports
from tests.support import EXAMPLES
from waterspout import RunError, TopologyError, WaterspoutError
from waterspout.connectors import RedisCounter, RedisLookup, RedisStore
from waterspout.connectors.redis_commit import SCRIPT_KEYS, script
from waterspout.testing import BoltHarness

ALONE_AND_CLUSTER = pytest.mark.parametrize("redis", ["Redis", "RedisCluster"], indirect=True)


def stored(redis, prefix):
    keys = list(redis.client.scan_iter(f"{prefix}*", count=1000))
    return {key.removeprefix(prefix): redis.client.get(key) for key in keys}


def counts(redis, prefix="views_"):
    return {key: int(value) for key, value in stored(redis, prefix).items()}


def commit(sink, transaction, writes):
    sink.commit(transaction, (1, sink._by_slot, {key.encode(): value for key, value in writes.items()}))


@pytest.mark.parametrize("fault", ["worker", "server"])
@pytest.mark.parametrize("redis", ["Redis", "Valkey", "RedisCluster"], indirect=True)
def test_counts_and_newest_values_are_exact_through_a_fault(cli, redis, fault):
    counter = dying_at_commits(RedisCounter)(redis.url, key="views_{key}")
    topology = numbers_into(counter, RedisStore(redis.url, "last_{key}", value="number"))
    # This key lies in the first node of a cluster.
    total = drill(cli, topology, fault, redis, lambda: int(redis.client.get("views_k2") or 0))
    assert counts(redis) == Counter(map(key_of, range(total)))
    assert counts(redis, "last_") == {key_of(number): number for number in range(total)}
    assert len(counts(redis)) == KEYS


def test_a_fresh_run_adds_again_and_a_resumed_one_does_not(redis):
    topology = feeding(RedisCounter(redis.url, key="views_{qid}"), ("qid",), [(1,), (2,), (1,)])
    for name, expected in [("job", 2), ("job", 2), ("other", 4), (None, 6), (None, 8)]:
        topology.run(name=name)
        assert redis.client.get("views_1") == str(expected)
    lifetimes = sorted(redis.client.ttl(key) for key in redis.client.keys("waterspout:*"))
    assert [seconds > 0 for seconds in lifetimes] == [False, False, True, True]


def test_nulls_are_dead_lettered_and_amounts_added(redis):
    day = date(2024, 1, 2)
    rows = [(day, "a", 5), (day, None, 1), (None, "a", 1), (day, "a", -2), (day, "b", None), (day, "{x} é", 2**40)]
    counter = RedisCounter(redis.url, "views_{day:%Y%m%d}_{qid}", amount="n")
    result = feeding(counter, ("day", "qid", "n"), rows).run(name="job")
    assert counts(redis) == {"20240102_a": 3, "20240102_{x} é": 2**40}
    assert ["is null" in letter["reason"] for letter in dead_letters(result)] == [True] * 3
    feeding(RedisCounter(redis.url, "all"), ("day", "qid", "n"), rows).run()
    assert redis.client.get("all") == "6"
    assert feeding(RedisCounter(redis.url, "{qid}"), ("qid",), [(None,)]).run().dead_letters == 1
    with pytest.raises(RunError, match="adds whole numbers"):
        feeding(RedisCounter(redis.url, "all", amount="n"), ("n",), [(1.5,)]).run()


@ALONE_AND_CLUSTER
def test_a_commit_goes_on_at_the_key_that_stopped_it(redis):
    sink = by_hand(RedisCounter(redis.url, "{qid}"))
    writes = {f"views_{tag}{index}": index for tag in ("", "{one}") for index in range(2 * SCRIPT_KEYS + 50)}
    blocked = ["views_120", "views_{one}0", "views_{one}100", "views_{one}249"]
    for key in blocked:
        redis.client.set(key, "text")
    for key in blocked:
        with pytest.raises(WaterspoutError, match=f"refused to write the key b'{re.escape(key)}'.*not an integer"):
            commit(sink, transaction(1), writes)
        redis.client.delete(key)
    for _ in range(2):
        commit(sink, transaction(1), writes)
        assert counts(redis) == {key.removeprefix("views_"): value for key, value in writes.items()}


def test_any_replay_of_any_epochs_counts_once(redis):
    sink = by_hand(RedisCounter(redis.url, "{qid}"))
    epochs = st.lists(st.tuples(st.integers(1, 2 * SCRIPT_KEYS + 1), st.integers(0, 3)), min_size=1, max_size=4)

    @given(epochs)
    def check(epochs):
        redis.client.flushall()
        writes = [{f"views_{index}": 1 for index in range(size)} for size, _ in epochs]
        for newest, (_, replayed) in enumerate(epochs):
            for epoch in range(max(newest - replayed, 0), newest + 1):
                commit(sink, transaction(epoch + 1, incarnation=newest + 1), writes[epoch])
        assert counts(redis) == Counter(key.removeprefix("views_") for each in writes for key in each)

    check()


def test_an_older_incarnation_is_fenced(redis):
    sink = by_hand(RedisStore(redis.url, "{qid}"))
    commit(sink, transaction(1, incarnation=2), {"key": "new"})
    with pytest.raises(WaterspoutError, match="a newer one of this run has taken over"):
        commit(sink, transaction(2, incarnation=1), {"key": "stale"})
    assert redis.client.get("key") == "new"


def test_a_cluster_that_looks_like_one_server_gets_one_slot_per_script(tmp_path):
    from tests.servers import running
    from tests.servers.redis import RedisCluster

    with running(RedisCluster, tmp_path, size=1) as cluster:
        (node,) = cluster.nodes
        node.client.execute_command("ACL", "SETUSER", "proxied", "on", ">word", "~*", "+@all", "-cluster")
        counter = RedisCounter(f"redis://127.0.0.1:{node.port}", "views_{qid}", username="proxied", password="word")
        feeding(counter, ("qid",), [(index % 50,) for index in range(100)]).run()
        assert counts(node) == {str(index): 2 for index in range(50)}


def test_the_script_names_its_commands_and_keys_as_tairs_proxy_demands():
    text = script("'INCRBY', {key}, {value}")
    literal_calls = re.findall(r"redis\.p?call\('[A-Z]+', KEYS\[\d+\][,)]", text)
    assert len(literal_calls) == text.count("redis.") == text.count("KEYS") > SCRIPT_KEYS


def test_the_store_writes_json_or_one_field_and_lets_it_expire(redis):
    rows = [("a", 1), ("a", 2), (None, 3), (b"b", None)]
    assert feeding(RedisStore(redis.url, "row_{k}"), ("k", "n"), rows[:3]).run().dead_letters == 1
    assert json.loads(redis.client.get("row_a")) == {"k": "a", "n": 2}
    store = RedisStore(redis.url, "n_{k}", value="n", expire_seconds=500)
    assert feeding(store, ("k", "n"), rows).run().dead_letters == 2
    assert stored(redis, "n_") == {"a": "2"}
    assert redis.client.ttl("row_a") == -1
    assert 0 < redis.client.ttl("n_a") <= 500


@ALONE_AND_CLUSTER
def test_lookups_of_plain_keys_and_hashes(redis):
    redis.client.set("name:1", "Zoë")
    redis.client.hset("user:2", mapping={"city": "Oslo", "age": 30})
    topology = feeding(RedisLookup(redis.url, "name:{id}", "name"), ("id",), [(1,), (2,), (None,), (1,)])
    topology.bolt("more", RedisLookup(redis.url, "user:{id}", {"city": str, "age": int}, hash=True)).shuffle("bolt")
    assert gather(topology, "more")[0] == [
        (1, "Zoë", None, None),
        (2, None, "Oslo", 30),
        (None, None, None, None),
        (1, "Zoë", None, None),
    ]
    assert gather(feeding(RedisLookup(redis.url, "name:{id}", "name"), ("id",), [(None,)]), "bolt")[0] == [(None, None)]
    with pytest.raises(RunError, match=r"refused to read the key b'user:2'.*WRONGTYPE"):
        feeding(RedisLookup(redis.url, "user:{id}", "name"), ("id",), [(2,)]).run()
    with pytest.raises(RunError, match="which is no int"):
        feeding(RedisLookup(redis.url, "name:{id}", {"name": int}), ("id",), [(1,)]).run()


def test_the_cache_is_bounded_in_age_and_size_and_outlives_a_restart(redis):
    clock = [0]
    lookup = by_hand(RedisLookup(redis.url, "{id}", "value", cache_seconds=10, cache_keys=2), now=lambda: clock[0])
    redis.client.set("a", "old")
    assert lookup.find([("a",), ("b",)]) == [("old",), (None,)]
    redis.client.mset({"a": "new", "b": "new"})
    redis.restart()
    assert lookup.find([("a",), ("b",), ("c",)]) == [("old",), (None,), (None,)]
    assert lookup.find([("b",), ("a",)]) == [(None,), ("new",)]
    redis.client.set("a", "newer")
    clock[0] = 10
    assert lookup.find([("a",)]) == [("newer",)]


def test_errors_name_the_server_and_never_the_password(redis):
    for url, message in [
        (f"redis://:bad-s3cret@127.0.0.1:{redis.port}", "refused a request"),
        (f"redis://127.0.0.1:{free_ports(1)[0]}?password=s3cret", "has been unavailable for 0.2 s"),
    ]:
        with pytest.raises(RunError, match=rf"Redis at 127.0.0.1:\d+ {message}") as raised:
            feeding(RedisCounter(url, "all", outage_seconds=0.2), ("qid",), []).run()
        assert "s3cret" not in str(raised.value)
    for url in ["redis://:s3cret/x@127.0.0.1", "s3cret@127.0.0.1:6379", "redis://user:s3cret"]:
        with pytest.raises(TopologyError) as raised:
            RedisCounter(url, "all")
        assert "s3cret" not in str(raised.value)


def test_a_key_with_an_unknown_field_is_refused_before_the_run():
    with pytest.raises(TopologyError, match="Did you mean 'qid'"):
        feeding(RedisCounter("redis://127.0.0.1:1", "views_{quid}"), ("qid",), []).run()


def test_the_example_counts_one_page_and_source(cli, kafka, redis):
    urls = ["/question?qid=1&source=search", "https://example.com/question?source=search&qid=%32#top"]
    urls += ["/question?qid=1&source=mail", "/questions?qid=1&source=search", "/question?myqid=1&source=search"]
    topic = kafka.create_topic(2)
    kafka.produce(topic, [f"2024-01-02 03:04:05\tvisitor\t{url}" for url in urls * 3] + ["junk"])
    arguments = "--", kafka.address, topic, redis.url, "--until-end"
    for _ in range(2):
        result = cli("run", EXAMPLES / "kafka_to_redis.py", "--name", "views", *arguments)
        assert counts(redis) == {"1": 3, "2": 3}
    assert "4 dead letters" in result.stderr


TWICE = datetime(2020, 11, 1, 1, tzinfo=ZoneInfo("America/New_York"))


@pytest.mark.parametrize(
    ("template", "values", "keys"),
    [
        ("{k:%Y%m%d}", [datetime.fromisoformat("2020-01-01T00:30+02:00")], ["20191231"]),
        ("{k:%Y%m%d}", [datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))], ["20200101"]),
        ("{k:%H%z}", [TWICE, TWICE.replace(fold=1)], ["01-0400", "01-0500"]),
        ("{k}", [1, 2.5], ["1", "2.5"]),
        ("{k:.3}", [1.0, 2.5], ["1.0", "2.5"]),
        ("{k}", [Decimal("1.5"), Decimal("0.125"), 100], ["1.5", "0.125", "100"]),
        ("{k}", [(1, 2), (0.5, 3)], ["[1, 2]", "[0.5, 3]"]),
    ],
)
def test_a_tuple_has_one_key_in_every_bolt_and_batch(redis, template, values, keys):
    rows = [(value, key) for value, key in zip(values, keys, strict=True)]
    for bolt in RedisCounter(redis.url, f"c_{template}"), RedisStore(redis.url, f"s_{template}", value="name"):
        harness = BoltHarness(bolt, ("k", "name"))
        for batch in [rows, *([row] for row in rows)]:
            harness.feed(*batch)
        harness.finish()
    assert counts(redis, "c_") == dict.fromkeys(keys, 2)
    assert stored(redis, "s_") == {key: key for key in keys}
    lookup = BoltHarness(RedisLookup(redis.url, f"s_{template}", "found"), ("k", "name"))
    assert [row.found for row in lookup.feed(*rows)] == keys
    lookup.finish()
