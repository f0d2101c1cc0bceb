"""Rows that belong to a day and a site: their keys, and their sums as rows of the `COUNTS` stream."""

from collections.abc import Iterator

import numpy as np

from waterspout.traffic.columns import (
    Column,
    Columns,
    concat,
    constant,
    is_uniform,
    joined_key,
    length,
    only,
    run_starts,
    sorted_by,
    summed,
    take,
)
from waterspout.traffic.counting.streams import ALL_SITES, COUNT_MEASURES, Panel

PLACE = ("day", "site")

_GROUP_BITS = 10
"""So many leading bits of a visitor's key are its key group."""


def within(visitor_keys: Column, ids: Column) -> Column:
    """A key for each (visitor, well-spread id) that stays in the visitor's key group. Done twice, it is undone."""
    keys: Column = visitor_keys ^ ((ids[:1] if is_uniform(ids) else ids) >> np.uint64(_GROUP_BITS))
    return keys


def placed_key(rows: Columns, ids: Column) -> Column:
    """A key for each day, site and id."""
    varying = [rows[name] for name in PLACE if not is_uniform(rows[name])]
    return joined_key(ids, *varying) if varying else ids


def with_all_sites(rows: Columns) -> Columns:
    """The rows, and those that name a site once more under `ALL_SITES`."""
    copies = take(rows, rows["site"] != ALL_SITES)
    return concat([rows, copies | {"site": constant(ALL_SITES, length(copies), np.uint64)}])


def counts(panel: Panel, rows: Columns, ids: Column, **measures: Column) -> Columns:
    """Rows of the `COUNTS` stream, summed by id and by the day and site in `rows`."""
    sums = summed(only(rows, *PLACE) | {"id": ids, **measures}, placed_key(rows, ids), COUNT_MEASURES)
    count = length(sums)
    zero = constant(0, count, np.int32)
    amounts = {name: sums[name].astype(np.int32) if name in sums else zero for name in COUNT_MEASURES}
    return sums | amounts | {"panel": constant(panel, count, np.uint8), "id": sums["id"].astype(np.uint64)}


def by_day(rows: Columns, least_rows: int = 1) -> Iterator[tuple[int, Columns]]:
    """Each day and its rows, which keep their order. A day with fewer than `least_rows` takes the next ones along."""
    rows, start = sorted_by(rows, "day"), 0
    for stop in [*run_starts(rows["day"])[1:].tolist(), length(rows)]:
        if stop - start >= least_rows or start < stop == length(rows):
            yield int(rows["day"][start]), take(rows, slice(start, stop))
            start = stop


def on_day(day: int, rows: Columns) -> Columns:
    return rows | {"day": constant(day, length(rows), np.int32)}
