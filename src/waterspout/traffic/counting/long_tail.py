"""Bounds the rows that a day adds to the database, however many distinct pages or referrers it has.

A panel lists its first `MOST_LISTED` values of a day, and after those any value with `HITS_TO_BE_LISTED` hits. The rest
are summed in one row. Their own figures wait in day files, so a value that is listed late is still exact.
"""

from pathlib import Path

import numpy as np

from waterspout import Context
from waterspout.traffic.columns import (
    Column,
    Columns,
    concat,
    constant,
    joined_key,
    length,
    negated,
    sorted_by,
    summed,
    take,
)
from waterspout.traffic.counting.day_files import DayFiles
from waterspout.traffic.counting.streams import ALL_SITES, COUNT_MEASURES, NO_ID

HITS_TO_BE_LISTED = 10

_TYPES = {"listed": "<i4", **dict.fromkeys(COUNT_MEASURES, "i1")}
"""A value's row has `listed` 1, or else its figures, all under `HITS_TO_BE_LISTED`. A list's own row has its length."""


class LongTail:
    def __init__(self, folder: Path, context: Context, most_listed: int) -> None:
        self.files = DayFiles("tail", _TYPES, folder, context)
        self._most_listed = most_listed

    def listed(self, day: int, changes: Columns) -> Columns:
        """Takes changes with a `key` that is sorted and distinct. In those returned, `NO_ID` is the rest's row."""
        stored = self._stored(day, changes["key"])
        was_listed = stored["listed"] > 0
        before = changes | {name: stored[name] for name in COUNT_MEASURES}
        after = changes | {name: stored[name] + changes[name] for name in COUNT_MEASURES}
        is_listed = was_listed | (after["hits"] >= HITS_TO_BE_LISTED)
        # The sites share one list for each panel, and their sum has its own.
        lists = changes["panel"].astype(np.uint64) * 2 + (changes["site"] != ALL_SITES)
        list_keys = np.unique(lists)
        lengths = self._stored(day, list_keys)
        for index, key in enumerate(list_keys):
            is_new = (lists == key) & ~was_listed
            room = self._most_listed - lengths["listed"][index] - np.count_nonzero(is_new & is_listed)
            is_listed[np.flatnonzero(is_new & ~is_listed)[: max(room, 0)]] = True
            lengths["listed"][index] += np.count_nonzero(is_new & is_listed)
        if not was_listed.all():
            kept = {name: np.where(is_listed, 0, after[name]) for name in COUNT_MEASURES}
            rows = concat([lengths, take(kept | {"key": changes["key"], "listed": is_listed}, ~was_listed)])
            self.files.put(day, sorted_by(rows, "key"))
        promoted = take(before, is_listed & (before["hits"] > 0))
        rest = concat([take(changes, ~is_listed), negated(promoted, COUNT_MEASURES)])
        rest = summed(rest, joined_key(rest["panel"], rest["site"]), COUNT_MEASURES)
        return concat([take(after, is_listed), rest | {"id": constant(NO_ID, length(rest), np.uint64)}])

    def _stored(self, day: int, keys: Column) -> Columns:
        """A row for each key, of zeros if there is none."""
        found = self.files.find(day, keys)
        places = np.searchsorted(keys, found["key"])
        rows: Columns = {name: np.zeros(len(keys), np.int64) for name in _TYPES}
        for name, column in rows.items():
            column[places] = found[name]
        return rows | {"key": keys}
