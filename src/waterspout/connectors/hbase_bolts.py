"""Writes to, looks up in and remembers keys in HBase.

`address` is the Thrift gateway's, as "host:9090", and `row` a template over the input's fields, such as
"{day}:{visitor}". Keyword arguments that are not named here go to `happybase.Connection`, as `transport=` does.
"""

from __future__ import annotations

from collections.abc import Sequence
from sys import getsizeof
from typing import TYPE_CHECKING, Any, TypeAlias

from waterspout import BatchBolt, Bolt, Grouping, Input, TopologyError, Transaction, Transactional, Tuple
from waterspout.connectors.fields import Fields, KeyTemplate, check_fields, common_fields, names, to_bytes
from waterspout.connectors.hbase_table import MOST_ROW_KEY_BYTES, Cells, HBaseTable
from waterspout.connectors.lookup import CACHE_KEYS, CACHE_SECONDS, CachedLookup
from waterspout.connectors.service import FORMAT_VERSION, OUTAGE_SECONDS, Allowance, check_version

if TYPE_CHECKING:
    from polars import DataFrame

Prepared: TypeAlias = tuple[int, int, dict[bytes, Cells]]

_ROW_OVERHEAD_BYTES = 300


class HBaseWriter(Transactional, Bolt):
    """Subclasses gather an epoch's cells in `_rows`.

    Cells carry the time of their checkpoint, so a put that is repeated or comes late never hides a newer one.
    """

    transient: Sequence[str] = ("_rows", "_time_ms")

    def __init__(
        self,
        address: str,
        table: str,
        row: str,
        family: str,
        *,
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        self._table, self._row = HBaseTable(address, table, family, outage_seconds, options), KeyTemplate(row)

    def prepare(self) -> None:
        self._rows: dict[bytes, Cells] = {}
        self._time_ms = 0
        self._allowance = Allowance(self.context, merges=True)
        self._table.open(self.log)

    def precommit(self, transaction: Transaction) -> Prepared | None:
        rows, self._rows = self._rows, {}
        self._allowance.renew()
        self._time_ms = max(self._time_ms + 1, round(self.context.now() * 1000))
        return (FORMAT_VERSION, self._time_ms, rows) if rows else None

    def commit(self, transaction: Transaction, prepared: Prepared) -> None:
        check_version(prepared[0], f"A transaction of {type(self).__name__}")
        _, time_ms, rows = prepared
        self._time_ms = max(self._time_ms, time_ms)
        self._table.put(rows, time_ms)

    def cleanup(self) -> None:
        self._table.close()

    def _row_key(self, fields: dict[str, Any]) -> bytes | None:
        """A tuple that has none is dead-lettered."""
        key = self._row.fill([fields[name] for name in self._row.fields])
        if key and len(key) <= MOST_ROW_KEY_BYTES:
            return key
        size_reason = f"A row key must have 1 to {MOST_ROW_KEY_BYTES:,} bytes."
        self.dead_letter(fields, self._row.null_reason if key is None else size_reason)
        return None


class HBaseSink(HBaseWriter):
    """Puts a cell for each of `fields`, by default for all. A null leaves its cell as it is."""

    def __init__(
        self, address: str, table: str, row: str, family: str, fields: str | Sequence[str] = (), **options: Any
    ) -> None:
        super().__init__(address, table, row, family, **options)
        self.fields = names(fields)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        check_fields(self, [*self._row.fields, *self.fields], inputs)

    def execute(self, tup: Tuple) -> None:
        values, column = tup._asdict(), self._table.column
        if key := self._row_key(values):
            cells = {column(name): to_bytes(values[name]) for name in self.fields or values if values[name] is not None}
            if cells:
                if key not in self._rows:
                    self._allowance.spend(len(key) + sum(map(getsizeof, cells.values())) + _ROW_OVERHEAD_BYTES)
                self._rows.setdefault(key, {}).update(cells)


class HBaseDistinct(HBaseWriter, BatchBolt):
    """Passes on the first tuple of each row key, for sets of keys that are too large for memory.

    A key reaches HBase only after the checkpoint that covers its tuple, so a replayed tuple is still the first.
    Each fresh run marks rows in a column of its own.
    """

    transient = ("_uncommitted",)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        self.outputs = common_fields(self, self._row.fields, inputs)
        ways = {(edge.grouping, edge.keys) for edge in inputs}
        for grouping, keys in ways:
            keys_meet = grouping in (Grouping.FIELDS, Grouping.GLOBAL) and set(keys) <= set(self._row.fields)
            if len(ways) > 1 or not keys_meet or not self._row.fields:
                raise TopologyError(
                    f"Equal row keys must meet in one task of HBaseDistinct. Group each input by the same fields of "
                    f"{self._row.text!r}."
                )

    def prepare(self) -> None:
        super().prepare()
        self._uncommitted: set[bytes] = set()
        self._mark = {self._table.column(f"{self.context.lineage}:{self.context.component}"): b""}

    def execute(self, batch: DataFrame) -> None:
        index_of: dict[bytes, int] = {}
        for index, fields in enumerate(batch.iter_rows(named=True)):
            if (key := self._row_key(fields)) and key not in self._uncommitted:
                index_of.setdefault(key, index)
        stored = self._table.get(list(index_of), list(self._mark))
        new = [key for key in index_of if key not in stored]
        self._uncommitted.update(new)
        self._rows |= dict.fromkeys(new, self._mark)
        self._allowance.spend(sum(map(len, new)) + len(new) * _ROW_OVERHEAD_BYTES)
        self.emit_batch(batch[[index_of[key] for key in new], :])

    def commit(self, transaction: Transaction, prepared: Prepared) -> None:
        super().commit(transaction, prepared)
        self._uncommitted.difference_update(prepared[2])


class HBaseLookup(CachedLookup):
    """Adds the row's cells of these names. They are text, unless `fields` maps names to str, bytes, int or float."""

    def __init__(
        self,
        address: str,
        table: str,
        row: str,
        family: str,
        fields: Fields,
        *,
        cache_seconds: float = CACHE_SECONDS,
        cache_keys: int = CACHE_KEYS,
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        super().__init__(row, fields, cache_seconds, cache_keys)
        self._table = HBaseTable(address, table, family, outage_seconds, options)

    def prepare(self) -> None:
        self._table.open(self.log)

    def fetch(self, keys: list[bytes]) -> list[Sequence[bytes | None]]:
        columns = [self._table.column(name) for name in self._added]
        rows = self._table.get(keys, columns)
        return [[rows.get(key, {}).get(column) for column in columns] for key in keys]

    def cleanup(self) -> None:
        self._table.close()
