"""Writes the results. Each checkpoint's changes are one numbered SQLite transaction, so none is applied twice."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from waterspout import Context, StateError
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.rules import Rules, mixed_rules

if TYPE_CHECKING:
    from polars import DataFrame

SCHEMA_VERSION = 1
SCHEMA = Path(__file__).with_name("schema.sql")

OTHER = "(other)"
"""The name of the row that sums a day's long tail."""

MOST_REJECTS = 1000
LAST_SEEN_SECONDS = 600
"""For how long the second of a visitor's last view is kept."""

LATEST_DATE = """
    SELECT coalesce(max(date) FILTER (WHERE date <= date('now', '+1 day')), max(date)) FROM days WHERE site = ''"""
"""A line dated far in the future doesn't move it."""

_BUSY_SECONDS = 30
_STATEMENT_ROWS = 1000


def _adding(table: str, keys: str, measures: str) -> str:
    columns = f"{keys} {measures}".split()
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in measures.split())
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {{}} ON CONFLICT DO UPDATE SET {sums}"


_WRITES = {
    "days": _adding("days", "site date", "pv uv visits bounces visit_seconds"),
    "hours": _adding("hours", "site date hour", "pv uv"),
    "depths": _adding("depths", "site date depth", "uv"),
    "pages": _adding("pages", "site date id path", "pv uv entries entry_uv exits exit_uv"),
    "breakdowns": _adding("breakdowns", "site panel date name", "hits uv"),
    "last_seen": _adding("last_seen", "site time", "uv"),
    "visitors": "INSERT INTO visitors VALUES {} ON CONFLICT DO UPDATE SET pv = max(pv, excluded.pv)",
    "lines": """UPDATE lines SET counted = counted + column1, filtered = filtered + column2,
        rejected = rejected + column3 FROM (VALUES {})""",
    "rejects": "INSERT INTO rejects VALUES {}",
    "sources": "INSERT OR REPLACE INTO sources VALUES {}",
}

_THIS_DAY = "site = :site AND date = :date"
_TIDYING_A_DAY = (
    f"DELETE FROM depths WHERE {_THIS_DAY} AND uv = 0",
    f"UPDATE days SET max_depth = (SELECT max(depth) FROM depths WHERE {_THIS_DAY}) WHERE {_THIS_DAY}",
    f"""DELETE FROM visitors WHERE {_THIS_DAY} AND id IN (
        SELECT id FROM visitors WHERE {_THIS_DAY} ORDER BY pv DESC, id LIMIT -1 OFFSET :busiest)""",
)


class Database:
    def __init__(self, path: Path, context: Context, busiest_count: int) -> None:
        self._path = path
        self._context = context
        self._busiest_count = busiest_count
        with self._explained():
            if not path.exists():
                _create(path)
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=24
            )
            check_version(self._connection, path)
            # The checkpoint forgets a transaction once it is committed here, so a commit must outlast a power cut.
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if context.run_name else 'OFF'}")
            self._connection.execute("PRAGMA cache_size = -32000")

    def claim(self, rules: Rules, may_change_rules: bool, following: ReadOptions | None) -> None:
        """Shuts out older incarnations, and records the rules."""
        # The lineage keys the visitors' fingerprints, so whoever is given the database must not learn it.
        lineage = sha256(self._context.lineage.encode()).hexdigest()
        with self._transaction() as sql:
            stored_lineage, commits, updated_at = sql.execute("SELECT lineage, commits, updated_at FROM job").fetchone()
            if stored_lineage != lineage and commits:
                raise self._out_of_step("was counted from other checkpoints")
            if stored_lineage == lineage:
                self._check_not_superseded()
            values = lineage, self._context.incarnation, json.dumps(following and asdict(following))
            sql.execute("UPDATE job SET lineage = ?, incarnation = ?, following = ?", values)
            if updated_at is None:
                sql.execute("DELETE FROM rules")
            if (stored := stored_rules(sql)) != rules:
                if stored is not None and not may_change_rules:
                    raise mixed_rules(self._context.run_name, stored, rules)
                insert = f"INSERT INTO rules VALUES (?, ({LATEST_DATE}), ?)"
                sql.execute(insert, (self._context.now(), json.dumps(asdict(rules))))

    def bind_rules(self) -> None:
        """Call it before the first counts are checkpointed. Until then, a run may start again by other rules."""
        with self._transaction() as sql:
            sql.execute("UPDATE job SET updated_at = ?", (self._context.now(),))

    def apply(self, number: int, tables: Sequence[tuple[str, DataFrame]]) -> None:
        """Adds the changes of commit `number`, unless they are in already."""
        with self._transaction() as sql:
            self._check_not_superseded()
            if number <= sql.execute("SELECT commits FROM job").fetchone()[0]:
                return
            self.check_holds(number - 1)
            for table, rows in tables:
                _write(sql, _WRITES[table], rows)
            days = {day for table, rows in tables if table == "days" for day in rows.select("site", "date").rows()}
            for statement in _TIDYING_A_DAY:
                sql.executemany(statement, ({"site": s, "date": d, "busiest": self._busiest_count} for s, d in days))
            now = self._context.now()
            oldest = (stored_rules(sql) or Rules()).earliest_clock(now) - LAST_SEEN_SECONDS
            sql.execute("DELETE FROM last_seen WHERE uv <= 0 OR time < ?", (oldest,))
            sql.execute("DELETE FROM rejects WHERE rowid <= (SELECT max(rowid) FROM rejects) - ?", (MOST_REJECTS,))
            sql.execute("UPDATE job SET commits = ?, updated_at = ?", (number, now))

    def check_holds(self, commits: int) -> None:
        (stored,) = self._connection.execute("SELECT commits FROM job").fetchone()
        if stored != commits:
            raise self._out_of_step(f"holds {stored:,} commits where the checkpoint expects {commits:,}")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StateError(f"Can't write {self._path}: {error}. Mend this and start again.") from None

    def _check_not_superseded(self) -> None:
        if self._connection.execute("SELECT incarnation FROM job").fetchone()[0] > self._context.incarnation:
            raise StateError(f"A later run has written {self._path}: it has taken over, or these checkpoints are old.")

    def _out_of_step(self, how: str) -> StateError:
        return StateError(
            f"{self._path} {how}: one of the two was deleted or replaced. Restore the whole folder from a backup, "
            f"or start from nothing with `waterspout forget {self._context.run_name}`."
        )


def stored_rules(sql: sqlite3.Connection) -> Rules | None:
    row = sql.execute("SELECT rules FROM rules ORDER BY rowid DESC LIMIT 1").fetchone()
    return None if row is None else Rules.of(json.loads(row[0]))


def check_version(sql: sqlite3.Connection, path: Path) -> None:
    (version,) = sql.execute("PRAGMA user_version").fetchone()
    if version != SCHEMA_VERSION:
        raise StateError(
            f"{path} has schema version {version}, and this release reads version {SCHEMA_VERSION}. "
            "It is damaged, or a newer Waterspout wrote it: upgrade."
        )


def _write(sql: sqlite3.Connection, statement: str, rows: DataFrame) -> None:
    """Many rows to a statement: after each one, this thread has to win the interpreter back from the others."""
    marks = f"({', '.join('?' * rows.width)})"
    for part in rows.iter_slices(_STATEMENT_ROWS):
        values: list[object] = [None] * (part.height * part.width)
        for index, column in enumerate(part):
            values[index :: part.width] = column.to_list()
        sql.execute(statement.format(", ".join([marks] * part.height)), values)


def _create(path: Path) -> None:
    """Readers see no file, or one with all its tables."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as sql:
        script = f"BEGIN; {SCHEMA.read_text()} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
        sql.executescript(f"PRAGMA journal_mode = MEMORY; {script} PRAGMA journal_mode = WAL;")
    draft.replace(path)
