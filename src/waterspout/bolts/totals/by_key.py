"""The state of an aggregate: a `KeyTable` row for each key or window, with a column for each `Part`.

`Distinct` and `MaxRepeats` also keep a table of the (row, value) pairs that they have met.
"""

import decimal
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from waterspout import WaterspoutError
from waterspout.bolts.growing_frame import check_fits, common_type
from waterspout.bolts.key_table import Hashes, KeyTable, Rows
from waterspout.bolts.measures import ROW_COUNT, Mean, Measure, Part
from waterspout.bolts.pieces import check_definition, check_version
from waterspout.bolts.totals import fingerprints
from waterspout.bolts.totals.partials import DECIMAL_DIGITS, MERGES, parts_of, values_column

_VERSION = 1
_MOST_FRAME_ROWS = 262_144


class Totals:
    """A `Store`. Only a `removable` one can `fold` and `remove`, which costs memory for each pair."""

    def __init__(self, keys: Sequence[str], measures: Mapping[str, Measure], *, removable: bool) -> None:
        self.table = KeyTable()
        self.parts = parts_of(measures.values())
        self._keys = list(keys)
        self._measures = measures
        self._removable = removable
        self._definition = f"{', '.join(sorted(set(map(repr, measures.values()))))} by ({', '.join(keys)})"
        self._types: dict[str, pl.DataType] = {}
        """Of each sum, min and max that has had a value."""
        self._pairs = {part.field: KeyTable() for part in self.parts if part.operation in ("distinct", "repeats")}

    @property
    def unsent(self) -> NDArray[np.bool_]:
        """For the bolt to mark the rows whose results it has yet to emit."""
        return self.table.widen("#unsent", bool)

    def add(self, partials: pl.DataFrame, hashes: Hashes, routed_by: Hashes) -> Rows:
        """Merges each partial into the row of its fingerprint, and returns those rows."""
        keys = pl.DataFrame(dict(zip(self._keys, partials.get_columns(), strict=False))) if self._keys else None
        rows = self.table.add(hashes, keys, routed_by)
        counts = partials.get_column(ROW_COUNT.column).to_numpy() if ROW_COUNT.column in partials else 1
        for part in self.parts:
            if part == ROW_COUNT:
                self._merge(part, rows, counts)
            elif part.column in partials:
                self._merge_column(part, rows, partials.get_column(part.column))
        for field in self._pairs:
            values = partials.get_column(values_column(field)).to_numpy()
            known: Any = values != fingerprints.NULL
            if known.all():
                known = slice(None)  # Which copies nothing.
            pairs = fingerprints.paired(hashes[known], values[known])
            self._meet(field, rows[known], pairs, routed_by[known], np.broadcast_to(counts, len(rows))[known])
        return rows

    def add_keyless_row(self) -> None:
        """Without keys there is a result even where no tuple came."""
        self.table.add(np.zeros(1, np.uint64))

    def results(self, rows: Rows) -> Iterator[tuple[Rows, pl.DataFrame]]:
        """The keys and measures of rows that are given in rising order, in frames of a bounded size."""
        for start in range(0, len(rows), _MOST_FRAME_ROWS):
            some = rows[start : start + _MOST_FRAME_ROWS]
            columns = self.table.keys(some).get_columns() if self._keys else []
            columns += [self._result(measure, some).alias(name) for name, measure in self._measures.items()]
            yield some, pl.DataFrame(columns)

    def fold(self, sources: Rows, targets: Rows, routed_by: Hashes) -> None:
        """Merges each source row into its target row. No row may be both."""
        table = self.table
        table.touch(targets)
        for part in self.parts:
            if part.operation in ("count", "sum"):
                self._merge(part, targets, table.widen(part.column, np.int64)[sources])
            elif part.column in self._types:
                seen = self._seen(part)[sources]
                self._merge(part, targets[seen], table[part.column][sources[seen]])
        order = np.argsort(sources)
        for field, pairs in self._pairs.items():
            moved = self._pairs_of(pairs, sources)
            owners = pairs["owner"][moved]
            places = order[sources.searchsorted(table.find(owners), sorter=order)]
            values = fingerprints.second_of(pairs.hashes[moved], owners)
            new_pairs = fingerprints.paired(table.hashes[targets[places]], values)
            counts = pairs.widen("repeats", np.int64)[moved] if Part("repeats", field) in self.parts else 1
            self._meet(field, targets[places], new_pairs, routed_by[places], counts)

    def remove(self, rows: Rows) -> None:
        for pairs in self._pairs.values():
            pairs.remove(self._pairs_of(pairs, rows))
        self.table.remove(rows)

    def snapshot(self, full: bool) -> Any:
        if (table := self.table.snapshot(full)) is None:
            return None
        pairs = {field: piece for field, pairs in self._pairs.items() if (piece := pairs.snapshot(full))}
        return {
            "version": _VERSION,
            "definition": self._definition,
            "types": self._types,
            "table": table,
            "pairs": pairs,
        }

    def restore(self, piece: Any, groups: range | None) -> None:
        check_version(piece["version"], _VERSION)
        check_definition(piece["definition"], self._definition)
        for part in self.parts:
            if part.column in piece["types"]:
                self._note_type(part, piece["types"][part.column], piece["table"]["columns"].get(part.column))
        self.table.restore(piece["table"], groups)
        for field, pairs in piece["pairs"].items():
            self._pairs[field].restore(pairs, groups)

    def _note_type(self, part: Part, kind: pl.DataType, values: Any) -> None:
        field, earlier = str(part.field), self._types.get(part.column, kind)
        common = common_type(field, earlier, kind)
        if earlier != kind and common.is_temporal():
            # NumPy wraps round on the way to a finer unit.
            check_fits(_to_series(self.table[part.column], earlier, part).alias(field), common)
            check_fits(_to_series(values, kind, part).alias(field), common)
        self._types[part.column] = common

    def _merge_column(self, part: Part, rows: Rows, column: pl.Series) -> None:
        if column.has_nulls():
            rows, column = rows[column.is_not_null().to_numpy()], column.drop_nulls()
        if len(rows):
            is_native = column.dtype in (pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.Datetime, pl.Duration)
            values = column.to_numpy() if is_native else np.array(column.to_list(), object)
            self._note_type(part, column.dtype, values)
            self._merge(part, rows, values)

    def _merge(self, part: Part, rows: Rows, values: Any) -> None:
        column = self.table.widen(part.column, np.asarray(values).dtype)
        if part.operation == "sum" and column.dtype == np.int64 and _may_overflow(column[rows], values):
            column = self.table.widen(part.column, object)
        values = np.asarray(values, column.dtype)
        if part.operation in ("count", "sum"):
            with decimal.localcontext(prec=80), np.errstate(all="ignore"):
                np.add.at(column, rows, values)
            return
        if column.dtype.kind in "mM":
            column, values = column.view(np.int64), values.view(np.int64)
        seen = self._seen(part)
        fresh = np.flatnonzero(~seen.take(rows))
        column[rows[fresh]], seen[rows[fresh]] = values[fresh], True
        MERGES[part.operation].at(column, rows, values)

    def _seen(self, part: Part) -> NDArray[np.bool_]:
        return self.table.widen(f"#seen {part.field}{part.operation}", bool)

    def _meet(self, field: str | None, rows: Rows, hashes: Hashes, routed_by: Hashes, counts: Any) -> None:
        pairs = self._pairs[field]
        start = pairs.end
        pair_rows = pairs.add(hashes, routed_by=routed_by)
        new = np.flatnonzero(pair_rows >= start)
        owners = np.empty(pairs.end - start, np.intp)
        owners[pair_rows.take(new) - start] = rows.take(new)
        np.add.at(self.table.widen(Part("distinct", field).column, np.int64), owners, 1)
        if self._removable:
            pairs.widen("owner", np.uint64)[start:] = self.table.hashes[owners]
        if (part := Part("repeats", field)) in self.parts:
            repeats = pairs.widen("repeats", np.int64)
            np.add.at(repeats, pair_rows, counts)
            np.maximum.at(self.table.widen(part.column, np.int64), rows, repeats.take(pair_rows))

    def _pairs_of(self, pairs: KeyTable, rows: Rows) -> Rows:
        owners = pl.Series(pairs.widen("owner", np.uint64))
        return pairs.rows(owners.is_in(pl.Series(self.table.hashes[rows]).implode()).to_numpy())

    def _result(self, measure: Measure, rows: Rows) -> pl.Series:
        if isinstance(measure, Mean):
            total, count = measure.parts
            sums = pl.Series(self.table.widen(total.column, np.int64)[rows].astype(np.float64))
            return sums / self._values(count, rows).replace(0, None)
        return self._values(measure.parts[0], rows)

    def _values(self, part: Part, rows: Rows) -> pl.Series:
        kind = self._types.get(part.column)
        if part.operation not in ("min", "max"):
            return _to_series(self.table.widen(part.column, np.int64)[rows], kind or pl.Int64(), part)
        if kind is None:
            return pl.Series([None] * len(rows))
        seen = self._seen(part)[rows]
        found = _to_series(self.table[part.column][rows[seen]], kind, part)
        return found if seen.all() else found.gather(pl.Series(seen.cumsum() - 1).set(pl.Series(~seen), None))


def _may_overflow(sums: NDArray[np.int64], values: NDArray[np.int64]) -> bool:
    def size(numbers: NDArray[np.int64]) -> int:
        return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))

    return size(sums) + size(values) * len(values) >= 2**63


def _to_series(values: NDArray[Any], kind: pl.DataType, part: Part) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values.view(np.int64) if values.dtype.kind in "mM" else values).cast(kind)
    items = values.tolist()
    if kind.is_integer():
        size = max(max(items, default=0), -1 - min(items, default=0))
        if size >= 2**127:
            raise WaterspoutError(f"The sum of {part.field!r} is beyond 128 bits. Emit floats in that field.")
        kind = pl.Int64() if size < 2**63 else pl.Int128()
    if isinstance(kind, pl.Decimal):
        limit = 10 ** (DECIMAL_DIGITS - kind.scale)
        if (large := next((item for item in items if not -limit < item < limit), None)) is not None:
            raise WaterspoutError(
                f"The {part.operation} of {part.field!r} is {large}, which with {kind.scale} decimal places is beyond "
                f"{DECIMAL_DIGITS} digits. Round that field's values, or emit floats."
            )
    return pl.Series(list(map(float, items)) if kind.is_float() else items, dtype=kind)
