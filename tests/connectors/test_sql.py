import json
import sqlite3
import uuid
from contextlib import closing, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import psycopg
import pytest

from tests.connectors.drills import (
    NAME,
    by_hand,
    dead_letters,
    drill,
    dying_at_commits,
    feeding,
    gather,
    key_of,
    numbers_into,
    start,
    transaction,
)
from waterspout import Bolt, Grouping, Input, RunError, TopologyError, WaterspoutError
from waterspout.connectors import SqlLookup, SqlSink
from waterspout.control import Run
from waterspout.testing import BoltHarness


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """An empty database: its `url`, its `server`, and a function that runs a statement there."""
    if request.param == "sqlite":
        path = tmp_path / "a b?.db"
        server, url, connect = (
            None,
            f"sqlite:///{path}",
            lambda: sqlite3.connect(path, timeout=60, isolation_level=None),
        )
    else:
        server, name = request.getfixturevalue("postgres"), f"db{uuid.uuid4().hex}"
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        url = f"{server.url.rpartition('/')[0]}/{name}"
        connect = lambda: psycopg.connect(url, autocommit=True)  # noqa: E731

    def run(statement):
        with closing(connect()) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    return SimpleNamespace(url=url, server=server, run=run, connect=connect)


def only(kind):
    return pytest.mark.parametrize("db", [kind], indirect=True)


@pytest.mark.parametrize(
    ("db", "fault"), [("sqlite", "worker"), ("postgres", "worker"), ("postgres", "server")], indirect=["db"]
)
def test_appends_upserts_and_sums_are_exact_through_a_fault(cli, db, fault):
    def progress():
        with suppress(sqlite3.OperationalError, psycopg.errors.UndefinedTable):
            return db.run("SELECT count(*) FROM log")[0][0]
        return 0

    topology = numbers_into(
        dying_at_commits(SqlSink)(db.url, "log"),
        SqlSink(db.url, "newest", key="key"),
        SqlSink(db.url, "sums", key="key", add="number"),
    )
    numbers = range(drill(cli, topology, fault, db.server, progress))
    assert db.run("SELECT number, key FROM log ORDER BY number") == [(number, key_of(number)) for number in numbers]
    assert dict(db.run("SELECT key, number FROM newest")) == {key_of(number): number for number in numbers}
    sums = dict.fromkeys(map(key_of, numbers), 0)
    for number in numbers:
        sums[key_of(number)] += number
    assert dict(db.run("SELECT key, number FROM sums")) == sums


def test_a_fresh_run_writes_again_and_a_resumed_one_does_not(db):
    rows = [("a", 1), ("a", 2), (None, 5), ("a", None)]
    topology = feeding(SqlSink(db.url, "sums", key="k", add="n"), ("k", "n"), rows)
    for name, expected in [("job", 3), ("job", 3), (None, 6)]:
        assert topology.run(name=name).dead_letters == 2
        assert db.run("SELECT * FROM sums") == [("a", expected)]
    assert db.run("SELECT count(*) FROM waterspout_commits") == [(1,)]


def test_names_and_values_stay_text(db):
    odd = 'x"); DROP TABLE t; -- %s ?'
    rows = [(odd, "tab\t\\N\n'é"), ("", None)]
    for key in [(), odd]:
        table = f"{odd}{len(key)}"
        feeding(SqlSink(db.url, table, key=key), (odd, "select"), rows).run()
        assert sorted(db.run('SELECT * FROM "{}"'.format(table.replace('"', '""')))) == sorted(rows)
    lookup = SqlLookup(db.url, table, odd, "select")
    assert gather(feeding(lookup, (odd,), [(odd,)]), "bolt")[0] == rows[:1]


def test_values_of_every_type(db):
    moment = datetime(2024, 1, 2, 3, tzinfo=UTC)
    row = [True, 2**62, 0.1, b"\0", date(2024, 1, 2), moment, Decimal("1.10"), {"a": [1]}, np.int32(7), None]
    feeding(SqlSink(db.url, "t"), tuple("abcdefghij"), [row]).run()
    if db.server is None:
        row[4:8] = "2024-01-02", "2024-01-02T03:00:00Z", "1.10", json.dumps(row[7], separators=(",", ":"))
    assert db.run("SELECT * FROM t") == [tuple(row)]


def test_a_refused_row_stops_the_run_with_nothing_lost_until_it_is_skipped(db):
    db.run("CREATE TABLE t (n bigint CHECK (n <> 13), extra text DEFAULT 'kept')")
    sink = SqlSink(db.url, "t")
    rows = [(number,) for number in [*range(20), 2**70]]
    with pytest.raises(RunError, match=r"refused the row \{'n': 13\}"):
        feeding(sink, ("n",), rows).run(name="job")
    assert db.run("SELECT * FROM t") == []
    sink.on_error = "skip"
    result = feeding(sink, ("n",), rows).run(name="job")
    assert db.run("SELECT * FROM t ORDER BY n") == [(number, "kept") for number in range(20) if number != 13]
    assert [letter["value"] for letter in dead_letters(result)] == [{"n": 13}, {"n": 2**70}]


def test_a_row_that_is_refused_in_the_last_commit_is_dead_lettered(db):
    class AtTheEnd(Bolt):
        outputs = ("n",)

        def execute(self, tup):
            pass

        def finish(self):
            self.emit(13)

    db.run("CREATE TABLE t (n bigint CHECK (n <> 13))")
    sink = SqlSink(db.url, "t")
    sink.on_error = "skip"
    topology = feeding(AtTheEnd(), ("n",), [])
    topology.bolt("sink", sink).shuffle("bolt")
    assert [letter["value"] for letter in dead_letters(topology.run(name="job"))] == [{"n": 13}]


def test_refused_rows_are_dead_lettered_once_through_crashes_around_commits(cli, db):
    db.run("CREATE TABLE t (number bigint CHECK (number % 25 <> 0), key text)")
    sink = dying_at_commits(SqlSink)(db.url, "t")
    sink.on_error = "skip"
    topology = numbers_into(sink, parallelism=1)
    total = drill(cli, topology, "worker", db.server, lambda: db.run("SELECT count(*) FROM t")[0][0])
    # A rerun repeats the last commit, whose letters are kept already.
    start(cli, topology).wait()
    letters = [json.loads(line) for line in (Run(NAME).folder / "dead-letters.jsonl").read_text().splitlines()]
    assert [letter["value"]["number"] for letter in letters] == list(range(0, total, 25))
    assert db.run("SELECT count(*) FROM t") == [(total - len(letters),)]
    assert db.run("SELECT count(*) FROM waterspout_refusals") < [(len(letters),)]


@pytest.mark.parametrize("key", [(), "n"])
@pytest.mark.parametrize("width", [1, 7, 1000])
def test_rows_of_any_width_and_number_are_written_whole(db, key, width):
    fields = ("n", *(f"f{index}" for index in range(1, width)))
    rows = [(number, *[None] * (width - 1)) for number in range(30_011 // width)]
    rows.append((-0.5, *["late"] * (width - 1)))
    feeding(SqlSink(db.url, "t", key=key), fields, rows).run()
    assert db.run("SELECT * FROM t ORDER BY n") == [rows[-1], *rows[:-1]]


@pytest.mark.parametrize(("fields", "key", "message"), [(("k", "typo"), (), "typo"), (("k", "n"), "k", "ON CONFLICT")])
def test_a_table_that_does_not_fit_is_named_before_any_input(db, fields, key, message):
    db.run("CREATE TABLE t (k text, n integer)")
    with pytest.raises(RunError, match=message):
        feeding(SqlSink(db.url, "t", key=key), fields, []).run()


def test_an_older_incarnation_is_fenced_from_the_replay_on(db):
    sink = by_hand(SqlSink(db.url, "t"), [Input("rows", "default", Grouping.GLOBAL, fields=("n",))])
    sink.commit(transaction(1), (1, ("n",), [[1]]))
    sink.commit(transaction(1, incarnation=2), (1, ("n",), [[1]]))
    with pytest.raises(WaterspoutError, match="a newer one of this run has taken over"):
        sink.commit(transaction(2), (1, ("n",), [[2]]))
    with pytest.raises(WaterspoutError, match="has format 3"):
        sink.commit(transaction(2, incarnation=2), (3, ("n",), [[2]]))
    assert db.run("SELECT * FROM t") == [(1,)]
    sink.cleanup()


@only("sqlite")
def test_a_file_that_stays_locked_is_a_clear_error(db):
    with closing(db.connect()) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(RunError, match=r"unavailable for 0\.2 s: database is locked"):
            feeding(SqlSink(db.url, "t", outage_seconds=0.2, timeout=0.05), ("n",), []).run()


def test_the_lookup_joins_by_several_fields(db):
    db.run("CREATE TABLE pages (site text, id integer, title text, weight double precision)")
    db.run("INSERT INTO pages VALUES ('a', 1, 'Home', 0.5), ('b', 1, 'Shop', NULL), ('a', NULL, 'Nameless', 1)")
    rows = [("b", 1), ("a", 1), ("a", None), ("c", 1)]
    lookup = SqlLookup(db.url, "pages", key=("site", "id"), fields=("title", "weight"))
    found, _ = gather(feeding(lookup, ("site", "id"), rows), "bolt")
    assert found == [("b", 1, "Shop", None), ("a", 1, "Home", 0.5), ("a", None, None, None), ("c", 1, None, None)]
    for wrong, message in [
        (SqlLookup(db.url, "pages", ("site", "id"), "title"), "holds no text, so nothing would match"),
        (SqlLookup(db.url, "pages", "id", "title"), r"two rows that differ for the key \(1,\)"),
        (SqlLookup(db.url, "pages", "id", "titel"), "titel"),
    ]:
        with pytest.raises(RunError, match=message):
            feeding(wrong, ("site", "id"), [("a", "1")]).run()


def test_the_lookup_refreshes_its_table_after_a_restart_too(db):
    db.run("CREATE TABLE settings (name text, value integer)")
    db.run("INSERT INTO settings VALUES ('limit', 1)")
    clock = [0]
    lookup = by_hand(SqlLookup(db.url, "settings", "name", "value", refresh_seconds=5), now=lambda: clock[0])
    db.run("UPDATE settings SET value = 2")
    assert lookup.find([("limit",)]) == [(1,)]
    if db.server:
        db.server.restart()
    clock[0] = 5
    assert lookup.find([("limit",)]) == [(2,)]
    lookup.cleanup()


def test_errors_never_show_the_password(postgres):
    with pytest.raises(RunError, match=r"refused the login.*password authentication failed") as raised:
        feeding(SqlSink(postgres.url, "t", password="bad-s3cret"), ("n",), []).run()
    assert "s3cret" not in str(raised.value)
    for url in ["postgresql://u:%s3cret@127.0.0.1", "postgres://u:x@s3cret@127.0.0.1", "mysql://u:s3cret@127.0.0.1"]:
        with pytest.raises(TopologyError) as raised:
            SqlSink(url, "t")
        assert "s3cret" not in str(raised.value)


PRICES = """
import dataclasses, sys, time
from waterspout import Spout, Topology
from waterspout.connectors import SqlSink

@dataclasses.dataclass
class Price:
    cents: int
    made = 0

class Prices(Spout):
    outputs, live = ("price", "made"), True

    def next_tuple(self):
        Price.made += 1
        self.emit(Price(1), Price.made)
        self.state["count"] = self.state.get("count", 0) + 1
        if self.state["count"] == 300:
            self.done()
        time.sleep(0.001)

topology = Topology("prices", checkpoint_seconds=0.02)
topology.spout("prices", Prices())
topology.bolt("sink", SqlSink(sys.argv[1], "prices")).shuffle("prices")
"""


@only("sqlite")
@pytest.mark.parametrize("flags", [[], ["--name", "n"]])
def test_storing_an_object_leaves_its_class_alone(cli, db, flags):
    (cli.folder / "app.py").write_text(PRICES)
    cli("run", "app.py", *flags, "--", db.url)
    assert db.run("SELECT price, made FROM prices") == [('{"cents":1}', made) for made in range(1, 301)]


TWICE = datetime(2020, 11, 1, 1, tzinfo=ZoneInfo("America/New_York"))


def in_checkpoints(sink, fields, *checkpoints):
    harness = BoltHarness(sink, fields)
    for rows in checkpoints:
        harness.feed(*rows)
        harness.checkpoint()
    harness.finish()
    return harness


@pytest.mark.parametrize("key", ["t", ("site", "t")])
def test_a_time_in_a_key_is_its_instant(db, key):
    first, second = TWICE, TWICE.replace(fold=1)
    later = first.astimezone(UTC).replace(microsecond=1)
    checkpoints = [[(first, 1), (second, 10), (first.astimezone(UTC), 2)], [(second.astimezone(UTC), 20), (later, 99)]]
    rows = [[("a", *row) for row in rows] for rows in checkpoints]
    in_checkpoints(SqlSink(db.url, "t", key=key, add="n"), ("site", "t", "n"), *rows)
    assert db.run("SELECT n FROM t ORDER BY n") == [(3,), (30,), (99,)]


@only("sqlite")
def test_a_stored_time_keeps_its_row_and_its_spelling(db):
    db.run("CREATE TABLE t (t text PRIMARY KEY, n integer)")
    db.run("INSERT INTO t VALUES ('2020-01-01T00:00:00', 1), ('2020-01-01T09:00:00+09:00', 1)")
    in_checkpoints(SqlSink(db.url, "t", key="t", add="n"), ("t", "n"), [(datetime(2020, 1, 1, tzinfo=UTC), 1)])
    assert db.run("SELECT * FROM t ORDER BY t") == [("2020-01-01T00:00:00", 1), ("2020-01-01T09:00:00+09:00", 2)]


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -float("inf"), Decimal("NaN"), np.float32("nan")])
def test_an_amount_that_is_not_finite_leaves_the_total(db, bad):
    sink = SqlSink(db.url, "t", key="k", add="n")
    harness = in_checkpoints(sink, ("k", "n"), [("a", 500.0)], [("a", 2.0), ("a", bad)], [("a", 1.0)])
    assert db.run("SELECT n FROM t") == [(503,)]
    assert len(harness.dead_letters) == 1


@pytest.mark.parametrize("declared", [False, True])
def test_decimals_add_up_exactly(db, declared):
    if declared:
        db.run("CREATE TABLE t (k text PRIMARY KEY, n numeric)")
    amounts = [Decimal("0.1"), Decimal("0.2"), Decimal("0.84")]
    in_checkpoints(SqlSink(db.url, "t", key="k", add="n"), ("k", "n"), *[[("a", amount)] for amount in amounts])
    assert str(db.run("SELECT n FROM t WHERE n < 2")[0][0]) == "1.14"


def test_long_decimals_and_small_numpy_integers_add_up_exactly(db):
    rows = [("a", Decimal(10**30), np.uint8(200)), ("a", Decimal("0.01"), np.uint8(200))]
    in_checkpoints(SqlSink(db.url, "t", key="k", add=("d", "n")), ("k", "d", "n"), rows, rows)
    assert [(str(d), n) for d, n in db.run("SELECT d, n FROM t")] == [(f"{2 * 10**30}.02", 800)]


@pytest.mark.parametrize("amount", [2**62 + 1, 1e308])
def test_a_total_that_overflows_is_refused(db, amount):
    with pytest.raises(WaterspoutError, match=r"refused the row.*(64 bits|no finite number|out of range)"):
        in_checkpoints(SqlSink(db.url, "t", key="k", add="n"), ("k", "n"), [("a", amount)], [("a", amount)])
    assert db.run("SELECT n FROM t") == [(amount,)]


def look_up(db, kind, rows, keys, added="text"):
    db.run(f"CREATE TABLE t (k {kind}, x {added}); INSERT INTO t VALUES {rows}")
    found, _ = gather(feeding(SqlLookup(db.url, "t", "k", "x"), ("k",), [(key,) for key in keys]), "bolt")
    return [x for _, x in found]


@only("postgres")
@pytest.mark.parametrize(
    ("kind", "stored", "key", "other"),
    [
        ("char(5)", "ab", "ab", "a"),
        ("numeric", "1.10", 1.1, 1.2),
        ("float8", "1.1", Decimal("1.1"), Decimal(1)),
        ("date", "2020-01-01", datetime(2020, 1, 1), datetime(2020, 1, 1, 1)),
        ("timestamp", "2020-01-01", date(2020, 1, 1), date(2020, 1, 2)),
        ("timestamptz", "2020-11-01 05:00Z", TWICE, TWICE.replace(fold=1)),
        ("uuid", uuid.UUID(int=255), str(uuid.UUID(int=255)).upper(), "other"),
    ],
)
def test_the_lookup_finds_what_sql_finds(db, kind, stored, key, other):
    assert look_up(db, kind, f"('{stored}', 'hit')", [key, other]) == ["hit", None]


@only("postgres")
@pytest.mark.parametrize(("kind", "key"), [("timestamp", TWICE), ("timestamptz", date(2020, 1, 1)), ("date", 1)])
def test_the_lookup_names_a_key_that_cannot_match(db, kind, key):
    with pytest.raises(RunError, match=r"field 'k'.*nothing would match. It holds times with"):
        look_up(db, kind, "('2020-01-01', 'hit')", [key])


@only("postgres")
def test_the_lookup_adds_a_uuid_as_text_and_says_how_to_add_other_objects(db):
    assert look_up(db, "int", f"(1, '{uuid.UUID(int=1)}'), (2, NULL)", [1, 2], "uuid") == [str(uuid.UUID(int=1)), None]
    db.run("DROP TABLE t")
    with pytest.raises(RunError, match=r"Field 'x'.*the lookup's `fields`"):
        look_up(db, "int", "(1, '127.0.0.1')", [1], "inet")
    found, _ = gather(feeding(SqlLookup(db.url, "t", "k", {"x": object}), ("k",), [(1,)]), "bolt")
    assert str(found[0][1]) == "127.0.0.1"
