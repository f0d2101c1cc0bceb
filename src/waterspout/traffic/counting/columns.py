"""Grouping on NumPy columns. Sorting one 64-bit key is several times as fast as a Polars `group_by` on a few."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from waterspout.traffic.counting.streams import ALL_SITES, COUNT_MEASURES, Panel

Column: TypeAlias = NDArray[Any]
Columns: TypeAlias = dict[str, Column]

PLACE = ("day", "site")

GROUP_BITS = 10
"""So many leading bits of a visitor's key are its key group."""

_ODD = np.uint64(0x9E3779B97F4A7C15)


def length(rows: Columns) -> int:
    return len(next(iter(rows.values())))


def only(rows: Columns, *names: str) -> Columns:
    return {name: rows[name] for name in names}


def take(rows: Columns, index: Column | slice) -> Columns:
    if isinstance(index, np.ndarray) and index.dtype == bool:
        if index.all():
            return dict(rows)
        index = np.flatnonzero(index)
    return {name: pick(column, index) for name, column in rows.items()}


def pick(column: Column, index: Column | slice) -> Column:
    """`column[index]`, which for a `constant` is one again."""
    if isinstance(index, np.ndarray) and _is_constant(column):
        return np.broadcast_to(column[0], len(index))
    return column[index]


def concat(parts: Sequence[Columns]) -> Columns:
    filled = [part for part in parts if length(part)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    return {name: _concatenated([part[name] for part in filled]) for name in filled[0]}


def as_columns(frame: pl.DataFrame) -> Columns:
    return {column.name: column.to_numpy() for column in frame}


def in_order(keys: Column) -> tuple[Column, Column]:
    """The stable order of these whole numbers, and the numbers in that order.

    Sorting numbers is three times as fast as sorting indexes by them, so each carries its index in its last bits.
    """
    if not len(keys):
        return np.empty(0, np.intp), keys
    index_bits, least = len(keys).bit_length(), keys.min()
    spare_bits = 64 - (int(keys.max()) - int(least)).bit_length()
    packed = (keys - least).astype(np.uint64, copy=False)
    packed <<= np.uint64(min(spare_bits, index_bits))
    if spare_bits < index_bits:
        packed &= ~np.uint64(2**index_bits - 1)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64(2**index_bits - 1)
    order = packed.view(np.intp)
    ordered = keys[order]
    if spare_bits < index_bits and (ordered[1:] < ordered[:-1]).any():
        # Some keys differ only in the bits that the index took.
        mended = np.argsort(ordered, stable=True)
        return order[mended], ordered[mended]
    return order, ordered


def sorted_by(rows: Columns, name: str) -> Columns:
    return take(rows, in_order(rows[name])[0])


def run_starts(keys: Column) -> Column:
    """Where each run of equal keys begins."""
    begins = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def run_lengths(starts: Column, total: int) -> Column:
    lengths = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1:] = total - starts[-1:]
    return lengths


def spread(values: Column, starts: Column, total: int) -> Column:
    """Each run's value, on every row of the run."""
    return np.repeat(values, run_lengths(starts, total))


def summed(rows: Columns, keys: Column, measures: Sequence[str]) -> Columns:
    """One row for each key, in key order. Columns other than `measures` must be the same within a key."""
    order, ordered = in_order(keys)
    starts = run_starts(ordered)
    firsts = order[starts]
    return {
        name: run_sums(column, order, starts) if name in measures else pick(column, firsts)
        for name, column in rows.items()
    }


def constant(value: int, count: int, dtype: type = np.int64) -> Column:
    """A column that takes no memory."""
    return np.broadcast_to(dtype(value), count)


def is_uniform(column: Column) -> bool:
    return _is_constant(column) or bool((column[1:] == column[:-1]).all())


def joined_key(*columns: Column) -> Column:
    """One well-spread 64-bit key for several columns of whole numbers."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        np.bitwise_xor(key, column, out=key, dtype=np.uint64, casting="unsafe")
        key *= _ODD
        key ^= key >> np.uint64(32)
    return key


def within(visitor_keys: Column, ids: Column) -> Column:
    """A key for each (visitor, well-spread id) that stays in the visitor's key group. Done twice, it is undone."""
    keys: Column = visitor_keys ^ ((ids[:1] if _is_constant(ids) else ids) >> np.uint64(GROUP_BITS))
    return keys


def with_all_sites(rows: Columns) -> Columns:
    """The rows, and those that name a site once more under `ALL_SITES`."""
    copies = take(rows, rows["site"] != ALL_SITES)
    return concat([rows, copies | {"site": constant(ALL_SITES, length(copies), np.uint64)}])


def placed_key(rows: Columns, ids: Column) -> Column:
    """A key for each day, site and id."""
    varying = [rows[name] for name in PLACE if not is_uniform(rows[name])]
    return joined_key(ids, *varying) if varying else ids


def counts(panel: Panel, rows: Columns, ids: Column, **measures: Column) -> Columns:
    """Rows of the `COUNTS` stream, summed by id and by the day and site in `rows`."""
    sums = summed(only(rows, *PLACE) | {"id": ids, **measures}, placed_key(rows, ids), COUNT_MEASURES)
    count = length(sums)
    zeros = {name: constant(0, count) for name in COUNT_MEASURES}
    return zeros | sums | {"panel": constant(panel, count, np.uint8), "id": sums["id"].astype(np.uint64)}


def negated(rows: Columns, measures: Sequence[str]) -> Columns:
    return rows | {name: -rows[name] for name in measures}


def in_day_order(rows: Columns) -> Columns:
    """Within a day, they keep their order."""
    days = rows["day"]
    return sorted_by(rows, "day") if not _is_constant(days) and (days[1:] < days[:-1]).any() else rows


def by_day(rows: Columns, least_rows: int = 1) -> Iterator[tuple[int, Columns]]:
    """Each day and its rows. A day with fewer than `least_rows` takes the next ones along."""
    rows, start = in_day_order(rows), 0
    for stop in [*run_starts(rows["day"])[1:].tolist(), length(rows)]:
        if stop - start >= least_rows or start < stop == length(rows):
            yield int(rows["day"][start]), take(rows, slice(start, stop))
            start = stop


def on_day(day: int, rows: Columns) -> Columns:
    return rows | {"day": constant(day, length(rows), np.int32)}


def _concatenated(columns: Sequence[Column]) -> Column:
    if all(_is_constant(column) and column[0] == columns[0][0] for column in columns):
        return np.broadcast_to(columns[0][0], sum(map(len, columns)))
    return np.concatenate(columns)


def _is_constant(column: Column) -> bool:
    return column.strides == (0,) and len(column) > 0


def run_sums(column: Column, order: Column, starts: Column) -> Column:
    if _is_constant(column):
        sums: Column = run_lengths(starts, len(order)) * column[0]
        return sums
    return np.add.reduceat(column[order], starts, dtype=np.int64)
