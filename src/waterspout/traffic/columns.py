"""Grouping on NumPy columns. Sorting one 64-bit key is several times as fast as a Polars `group_by` on a few."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from waterspout.traffic.figures import ALL_SITES, COUNT_MEASURES, Panel

Column: TypeAlias = NDArray[Any]
Columns: TypeAlias = dict[str, Column]

GROUP_BITS = 10
"""So many leading bits of a visitor's key are its key group."""

_ODD = np.uint64(0x9E3779B97F4A7C15)


def length(rows: Columns) -> int:
    return len(next(iter(rows.values())))


def take(rows: Columns, index: Column | slice) -> Columns:
    if isinstance(index, np.ndarray) and index.dtype == bool:
        if index.all():
            return dict(rows)
        index = np.flatnonzero(index)
    return {name: column[index] for name, column in rows.items()}


def concat(parts: Sequence[Columns]) -> Columns:
    filled = [part for part in parts if length(part)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    return {name: np.concatenate([part[name] for part in filled]) for name in filled[0]}


def as_columns(frame: pl.DataFrame) -> Columns:
    return {column.name: column.to_numpy() for column in frame}


def run_starts(keys: Column) -> Column:
    """Where each run of equal keys begins."""
    begins = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def run_lengths(starts: Column, total: int) -> Column:
    return np.diff(starts, append=total)


def spread(values: Column, starts: Column, total: int) -> Column:
    """Each run's value, on every row of the run."""
    return np.repeat(values, run_lengths(starts, total))


def summed(rows: Columns, keys: Column, measures: Sequence[str]) -> Columns:
    """One row for each key, in key order. Columns other than `measures` must be the same within a key."""
    order = np.argsort(keys)
    starts = run_starts(keys[order])
    firsts = order[starts]
    return {
        name: _run_sums(column, order, starts) if name in measures else column[firsts] for name, column in rows.items()
    }


def constant(value: int, count: int, dtype: type = np.int64) -> Column:
    """A column that takes no memory."""
    return np.broadcast_to(dtype(value), count)


def joined_key(*columns: Column) -> Column:
    """One well-spread 64-bit key for several columns of whole numbers."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key ^= column.astype(np.uint64, copy=False)
        key *= _ODD
        key ^= key >> np.uint64(32)
    return key


def within(visitor_keys: Column, ids: Column) -> Column:
    """A key for each (visitor, well-spread id) that stays in the visitor's key group. Done twice, it is undone."""
    keys: Column = visitor_keys ^ (ids >> np.uint64(GROUP_BITS))
    return keys


def with_all_sites(rows: Columns) -> Columns:
    """The rows, and those that name a site once more under `ALL_SITES`. A `key` column is freed of its site."""
    copies = take(rows, rows["site"] != ALL_SITES)
    if "key" in copies:
        copies["key"] = within(copies["key"], copies["site"])
    return concat([rows, copies | {"site": constant(ALL_SITES, length(copies), np.uint64)}])


def counts(panel: Panel, site: Column, ids: Column, **measures: Column) -> Columns:
    """Rows of the `COUNTS` stream but for their day, summed by site and id."""
    rows = summed({"site": site, "id": ids, **measures}, joined_key(ids, site), COUNT_MEASURES)
    count = length(rows)
    zeros = {name: constant(0, count) for name in COUNT_MEASURES}
    return zeros | rows | {"panel": constant(panel, count, np.uint8), "id": rows["id"].astype(np.uint64)}


def negated(rows: Columns, measures: Sequence[str]) -> Columns:
    return rows | {name: -rows[name] for name in measures}


def by_day(rows: Columns) -> Iterator[tuple[int, Columns]]:
    days = rows["day"]
    if len(days) and (days[1:] < days[:-1]).any():
        # NumPy sorts 16-bit numbers in linear time.
        since_first = days - days.min()
        rows = take(rows, np.argsort(since_first.astype(np.uint16) if since_first.max() < 2**16 else days, stable=True))
    starts = run_starts(rows["day"]).tolist()
    for start, stop in zip(starts, [*starts[1:], len(days)], strict=False):
        yield int(rows["day"][start]), take(rows, slice(start, stop))


def on_day(day: int, rows: Columns) -> Columns:
    return rows | {"day": constant(day, length(rows), np.int32)}


def _run_sums(column: Column, order: Column, starts: Column) -> Column:
    if column.strides == (0,) and len(column):
        sums: Column = run_lengths(starts, len(order)) * column[0]
        return sums
    return np.add.reduceat(column[order], starts, dtype=np.int64)
