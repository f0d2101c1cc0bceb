"""Writes to and looks up in SQLite or PostgreSQL.

`url` is postgresql://USER:PASSWORD@HOST/NAME, sqlite:///PATH or a file's path. Keyword arguments that are not named
here go to the driver's `connect`. `outage_seconds` is how long the database may be unavailable.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from waterspout import Bolt, Input, TopologyError, Transaction, Transactional, Tuple, WaterspoutError
from waterspout.connectors.fields import Fields, common_fields, names, typed
from waterspout.connectors.lookup import Lookup, Row
from waterspout.connectors.service import FORMAT_VERSION, OUTAGE_SECONDS, check_version, fenced
from waterspout.connectors.sql_database import Rows, database, quote, quote_table

Prepared: TypeAlias = tuple[int, tuple[str, ...], Rows]

MARKERS = "waterspout_commits"
_MARKER_COLUMNS = (
    "lineage text, component text, task integer, version integer, incarnation bigint, epoch bigint",
    "PRIMARY KEY (lineage, component, task)",
)
_LOCK_MARKER = f"""
INSERT INTO {MARKERS} VALUES (?, ?, ?, {FORMAT_VERSION}, 0, -1)
ON CONFLICT (lineage, component, task) DO UPDATE SET task = excluded.task RETURNING version, incarnation, epoch
"""
_WHERE_TASK = "WHERE lineage = ? AND component = ? AND task = ?"


class SqlSink(Transactional, Bolt):
    """Writes each tuple exactly once as a row, with a column for each field. A missing table is created.

    Rows wait in the checkpoint, and are written after it in one transaction with a marker that names their epoch.

    Args:
        key: Upsert by these fields, which the table needs a unique index on. Without them, rows are appended.
        add: In an upsert, the fields that are added to the stored values instead of replacing them.
    """

    transient = ("_rows",)

    def __init__(
        self,
        url: str | Path,
        table: str,
        *,
        key: str | Sequence[str] = (),
        add: str | Sequence[str] = (),
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        self.table, self.key, self.add = table, names(key), names(add)
        if self.add and (not self.key or set(self.key) & set(self.add)):
            raise TopologyError("With `add`, SqlSink needs a `key` of other fields: key='page', add='views'.")
        self._database = database(url, outage_seconds, options)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        common_fields(self, [*self.key, *self.add], inputs)

    def local_paths(self) -> list[str]:
        return self._database.local_paths

    def prepare(self) -> None:
        self._columns = self.context.inputs[0].fields
        self._key_at = [self._columns.index(name) for name in self.key]
        self._add_at = [self._columns.index(name) for name in self.add]
        self._rows: dict[Any, Sequence[Any]] = {}
        self._database.open(self.log)
        self._database.transact(self._check_tables)

    def execute(self, tup: Tuple) -> None:
        rows, row = self._rows, [*tup]
        if not self._key_at:
            rows[len(rows)] = row
            return
        key = tuple([row[index] for index in self._key_at])
        if None in row and any(row[index] is None for index in self._key_at + self._add_at):
            self.dead_letter(tup, f"One of {', '.join(self.key + self.add)} is null.")
            return
        earlier = rows.get(key)
        for index in self._add_at:
            # Starting from 0 refuses text, which `+` would join.
            row[index] = (earlier[index] if earlier else 0) + row[index]
        rows[key] = row

    def precommit(self, transaction: Transaction) -> Prepared | None:
        rows, self._rows = list(self._rows.values()), {}
        return (FORMAT_VERSION, self._columns, rows) if rows else None

    def commit(self, transaction: Transaction, prepared: Prepared) -> None:
        check_version(prepared[0], "A transaction of SqlSink")
        for row, reason in self._database.transact(lambda: self._commit_once(transaction, *prepared[1:])):
            self.dead_letter(row, reason)

    def cleanup(self) -> None:
        if self.context.run_name is None:
            task = self.context.lineage, self.context.component, self.context.task_index
            self._database.transact(lambda: self._database.execute(f"DELETE FROM {MARKERS} {_WHERE_TASK}", *task))
        self._database.close()

    def _check_tables(self) -> None:
        """A missing column or index shows now, and not only at the first commit."""
        if not self._database.has_table(MARKERS):
            self._database.create_table(MARKERS, _MARKER_COLUMNS)
        if self._database.has_table(self.table):
            self._database.insert(self.table, self._columns, [], self.key, self.add)

    def _commit_once(self, transaction: Transaction, columns: tuple[str, ...], rows: Rows) -> list[tuple[Any, str]]:
        database, task = self._database, (transaction.lineage, transaction.component, transaction.task)
        ((version, incarnation, epoch),) = database.execute(_LOCK_MARKER, *task).fetchall()
        check_version(version, f"A row of the table {MARKERS}")
        if incarnation > transaction.incarnation:
            raise fenced(database.name, transaction)
        mark = f"UPDATE {MARKERS} SET incarnation = ?, epoch = ? {_WHERE_TASK}"
        database.execute(mark, transaction.incarnation, max(epoch, transaction.epoch), *task)
        if epoch >= transaction.epoch:
            return []
        if not database.has_table(self.table):
            kinds = map(database.column_type, zip(*rows, strict=True))
            definitions = [f"{quote(name)} {kind}" for name, kind in zip(columns, kinds, strict=True)]
            database.create_table(self.table, definitions + [f"PRIMARY KEY ({quote(*self.key)})"] * bool(self.key))
        return self._insert(columns, rows)

    def _insert(self, columns: tuple[str, ...], rows: Rows) -> list[tuple[Any, str]]:
        """Returns the rows that the table refuses, each with the reason. They are found by halving."""
        database, refused = self._database, []
        database.execute("SAVEPOINT part")
        try:
            database.insert(self.table, columns, rows, self.key, self.add)
        except database.row_errors as error:
            database.execute("ROLLBACK TO part")
            if half := len(rows) // 2:
                refused = self._insert(columns, rows[:half]) + self._insert(columns, rows[half:])
            else:
                refused = [self._refusal(dict(zip(columns, rows[0], strict=True)), error)]
        database.execute("RELEASE part")
        return refused

    def _refusal(self, row: dict[str, Any], error: Exception) -> tuple[Any, str]:
        reason = f"The table {self.table!r} refused the row {row!r:.300}: {str(error).splitlines()[0]}"
        if self.on_error != "skip":
            raise WaterspoutError(
                f"{reason}\nNone of its checkpoint's rows were written, and a named run keeps them. "
                "Change the table, or set the sink's on_error = 'skip' to dead-letter such rows."
            ) from None
        return row, reason


class SqlLookup(Lookup):
    """Adds columns from a table or view that is small enough for memory, and reads it anew every `refresh_seconds`.

    Args:
        key: The fields that must equal the table's columns of the same names.
        fields: The columns to add.
    """

    transient = ("_table", "_stale_at", "_textual")

    def __init__(
        self,
        url: str | Path,
        table: str,
        key: str | Sequence[str],
        fields: Fields,
        *,
        refresh_seconds: float = 60,
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        super().__init__(names(key), typed(fields))
        self.table, self.refresh_seconds = table, refresh_seconds
        self._database = database(url, outage_seconds, options)

    def local_paths(self) -> list[str]:
        return self._database.local_paths

    def prepare(self) -> None:
        self._database.open(self.log)
        self._refresh()

    def find(self, keys: list[Row]) -> list[Row]:
        if self.context.now() >= self._stale_at:
            self._refresh()
        rows = [self._table.get(key, self._unknown) for key in keys]
        if not any(key in self._table for key in keys):
            self._check_comparable(keys)
        return rows

    def cleanup(self) -> None:
        self._database.close()

    def _refresh(self) -> None:
        # SQLite reads a quoted name that is no column as text, unless the table's name stands before it.
        columns = ", ".join(f"t.{quote(name)}" for name in (*self._key_fields, *self._added))
        query, width = f"SELECT {columns} FROM {quote_table(self.table)} AS t", len(self._key_fields)
        self._table: dict[Row, Row] = {}
        for row in self._database.transact(lambda: self._database.execute(query).fetchall(), writes=False):
            if None not in (key := row[:width]) and self._table.setdefault(key, row[width:]) != row[width:]:
                raise WaterspoutError(f"The table {self.table!r} has two rows that differ for the key {key!r}.")
        self._textual = [{isinstance(value, str) for value in values} for values in zip(*self._table, strict=True)]
        self._stale_at = self.context.now() + self.refresh_seconds

    def _check_comparable(self, keys: list[Row]) -> None:
        for name, textual, values in zip(self._key_fields, self._textual, zip(*keys, strict=True), strict=False):
            value = next((value for value in values if value is not None), None)
            if value is not None and isinstance(value, str) not in textual:
                raise WaterspoutError(
                    f"The field {name!r} holds values such as {value!r:.100}, but that column of {self.table!r} holds "
                    f"{'no ' * isinstance(value, str)}text, so nothing would match. Convert one of them."
                )
