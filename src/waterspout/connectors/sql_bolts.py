"""Writes to and looks up in SQLite or PostgreSQL.

`url` is postgresql://USER:PASSWORD@HOST/NAME, sqlite:///PATH or a file's path. Keyword arguments that are not named
here go to the driver's `connect`. `outage_seconds` is how long the database may be unavailable.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from math import isfinite
from operator import itemgetter
from pathlib import Path
from typing import Any
from uuid import UUID

from waterspout import Bolt, Input, TopologyError, Transaction, Transactional, Tuple, WaterspoutError
from waterspout.connectors.fields import PLAIN, Fields, by_instant, common_fields, names, typed
from waterspout.connectors.lookup import Lookup, Row
from waterspout.connectors.service import OUTAGE_SECONDS, Allowance
from waterspout.connectors.sql_commit import PREPARED_VERSION, Prepared, TableWriter, pack, size_bytes
from waterspout.connectors.sql_database import Values, database, quote, quote_table
from waterspout.connectors.sql_keys import comparable, kind_of, kinds_of
from waterspout.connectors.sql_sums import added

_PIECE_BYTES = 2**18
_MOST_PIECE_VALUES = 9000
_ROWS_PER_SAMPLE = 64


class SqlSink(Transactional, Bolt):
    """Writes each tuple exactly once as a row, with a column for each field. A missing table is created.

    Rows wait in the checkpoint, and are written after it.

    Args:
        key: Upsert by these fields, which the table needs a unique index on. Without them, rows are appended.
        add: In an upsert, the fields that are added to the stored values instead of replacing them.
    """

    transient = ("_by_key", "_values", "_packed", "_piece_values", "_committed_epoch")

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

    @cached_property
    def adds_up(self) -> bool:  # type: ignore[override]
        return bool(self.add)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        common_fields(self, [*self.key, *self.add], inputs)

    def local_paths(self) -> list[str]:
        return self._database.local_paths

    def prepare(self) -> None:
        self._columns = self.context.inputs[0].fields
        self._key_at = [self._columns.index(name) for name in self.key]
        if self._key_at:
            self._key_of = itemgetter(*self._key_at)
        self._add_at = [self._columns.index(name) for name in self.add]
        self._by_key: dict[Any, Values] = {}
        self._values: Values = []
        self._packed: list[bytes | Values] = []
        self._piece_values = 1
        self._committed_epoch = 0
        self._allowance = Allowance(self.context, merges=bool(self.key))
        may_skip, may_repeat = self.on_error == "skip", self.context.run_name is not None
        self._writer = TableWriter(self._database, self.table, self.key, self.add, may_skip, may_repeat)
        self._database.open(self.log)
        self._database.transact(lambda: self._writer.check_tables(self._columns))

    def execute(self, tup: Tuple) -> None:
        if self._key_at:
            self._merge(tup)
            return
        values = self._values
        values += tup
        if len(values) >= self._piece_values:
            self._allowance.spend(packed_bytes := self._pack())
            self._piece_values = min(len(values) * _PIECE_BYTES // packed_bytes, 2 * len(values), _MOST_PIECE_VALUES)

    def precommit(self, transaction: Transaction) -> tuple[Any, ...] | None:
        self._values += chain.from_iterable(self._by_key.values())
        if self._values:
            self._pack()
        packed, self._packed, self._by_key = self._packed, [], {}
        self._allowance.renew()
        return tuple(Prepared(PREPARED_VERSION, self._columns, packed, self._committed_epoch)) if packed else None

    def commit(self, transaction: Transaction, prepared: tuple[Any, ...]) -> None:
        loaded = Prepared.load(prepared)
        if refusals := self._database.transact(lambda: self._writer.commit(transaction, loaded)):
            for place, row in enumerate(loaded.rows()):
                if place in refusals:
                    self.dead_letter(row, refusals[place])
        self._committed_epoch = transaction.epoch

    def cleanup(self) -> None:
        if self.context.run_name is None:
            task = self.context.lineage, self.context.component, self.context.task_index
            self._database.transact(lambda: self._writer.remove_marker(*task))
        self._database.close()

    def _pack(self) -> int:
        """Returns the size in bytes."""
        self._packed.append(pack(self._values))
        self._values = []
        return size_bytes(self._packed[-1])

    def _merge(self, tup: Tuple) -> None:
        by_key, row = self._by_key, [*tup]
        key = self._key_of(row)
        if None in row and any(row[index] is None for index in self._key_at + self._add_at):
            self.dead_letter(tup, f"One of {', '.join(self.key + self.add)} is null.")
            return
        earlier = by_key.get(key)
        # Times are kept in UTC. Python finds those from any zone, except in a repeated hour.
        if not earlier and type(key) not in PLAIN:
            if len(self._key_at) == 1:
                earlier = by_key.get(key := by_instant(key))
            elif not PLAIN.issuperset(map(type, key)):
                earlier = by_key.get(key := tuple(map(by_instant, key)))
        for index in self._add_at:
            total, amount = earlier[index] if earlier else 0, row[index]
            if type(amount) is int is type(total):
                row[index] = total + amount
            elif isfinite(amount):
                row[index] = total + amount if type(amount) is float else added(total, amount)
            else:
                self.dead_letter(tup, f"Adding {amount} would wipe out the total of {self._columns[index]!r}.")
                return
        by_key[key] = row
        if not earlier and len(by_key) % _ROWS_PER_SAMPLE == 0:
            self._allowance.spend(_ROWS_PER_SAMPLE * size_bytes(row))


class SqlLookup(Lookup):
    """Adds columns from a table or view that is small enough for memory, and reads it anew every `refresh_seconds`.

    Args:
        key: The fields that must equal the table's columns of the same names.
        fields: The columns to add.
    """

    transient = ("_table", "_stale_at", "_kinds", "_text_forms")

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

    def find(self, keys: list[Row], are_plain: bool = False) -> list[Row]:
        if self.context.now() >= self._stale_at:
            self._refresh()
        if not are_plain or any(self._text_forms):
            keys = comparable(keys, self._text_forms)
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

        def read() -> list[Row]:
            cursor = self._database.execute(query)
            self._text_forms = self._database.text_forms(cursor)[:width]
            return list(cursor.fetchall())

        rows = self._database.transact(read, writes=False)
        for at, kind in enumerate(self._added.values(), width):
            if kind is not object and isinstance(next((row[at] for row in rows if row[at] is not None), None), UUID):
                rows = [(*row[:at], row[at] and str(row[at]), *row[at + 1 :]) for row in rows]
        self._table: dict[Row, Row] = {}
        for key, row in zip(comparable([row[:width] for row in rows], self._text_forms), rows, strict=True):
            if None not in key and self._table.setdefault(key, row[width:]) != row[width:]:
                raise WaterspoutError(f"The table {self.table!r} has two rows that differ for the key {key!r}.")
        self._kinds = [kinds_of(values) for values in zip(*self._table, strict=True)]
        self._stale_at = self.context.now() + self.refresh_seconds

    def _check_comparable(self, keys: list[Row]) -> None:
        for name, kinds, values in zip(self._key_fields, self._kinds, zip(*keys, strict=True), strict=False):
            value = next((value for value in values if value is not None), None)
            if value is not None and kind_of(value) not in kinds:
                raise WaterspoutError(
                    f"The field {name!r} holds values such as {value!r:.100}, but that column of {self.table!r} holds "
                    f"no {kind_of(value)}, so nothing would match. It holds {min(kinds)}: convert one of them."
                )
