"""Keyed state in NumPy columns, for bolts that update many keys at a time.

Rows lie densely in order of arrival. An open-addressing index, at most half full, leads from a fingerprint to its
row, and a whole batch probes it in step. So a call costs what its batch costs, however large the table is.
"""

from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from waterspout import key_groups
from waterspout.bolts.growing_frame import GrowingFrame, gathered
from waterspout.bolts.pieces import check_version

Hashes: TypeAlias = NDArray[np.uint64]
Rows: TypeAlias = NDArray[np.intp]

_VERSION = 1
_EMPTY = -1
# The temporary arrays of a slice stay in the processor's cache.
_SLICE_ROWS = 32_768
_HASH, _GROUP, _CHANGED, _REMOVED = "#hash", "#group", "#changed", "#removed"


class KeyTable:
    """A row of numbers for each 64-bit fingerprint. It is a `Store`: give it to `context.keep` in `prepare`.

        table = KeyTable(views=0, last_seen=float("-inf"))
        rows = table.add(key_hashes(batch, ["page"]))
        np.add.at(table["views"], rows, 1)

    Each keyword names a column and gives a new row's value, whose type is the column's. A checkpoint stores the rows
    that went through `add` or `touch`. Row numbers hold until the next `remove`, and `table[name]` until then or the
    next `add`.
    """

    def __init__(self, **initial: Any) -> None:
        self._initial = initial
        own = {_HASH: np.uint64(0), _GROUP: np.uint16(0), _CHANGED: False, _REMOVED: False}
        self._columns = {name: np.zeros(8, np.asarray(value).dtype) for name, value in (own | initial).items()}
        self._keys = GrowingFrame()
        self._index = np.full(16, _EMPTY, np.int32)
        self.end = 0
        """The next new key's row. So `add` made the rows from the `end` before it to the `end` after it."""
        self._removed_count = 0
        self._saved_end = 0
        self._removed_since_saved: list[Hashes] = []

    def __len__(self) -> int:
        return self.end - self._removed_count

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column, to read and change in place by row."""
        return self._columns[name][: self.end]

    @property
    def hashes(self) -> Hashes:
        """The fingerprints, by row."""
        return self[_HASH]

    def rows(self, where: NDArray[np.bool_] | None = None) -> Rows:
        """The rows in use, or those of them that pass a test such as `table["views"] > 9`."""
        return np.flatnonzero(~self[_REMOVED] if where is None else where & ~self[_REMOVED])

    def keys(self, rows: Rows) -> pl.DataFrame:
        """What `add` was given as `keys` for these rows, which must be in rising order."""
        return self._keys.take(rows)

    def find(self, hashes: Hashes) -> Rows:
        """The row of each fingerprint, or -1."""
        return self._probe(hashes)[0]

    def add(self, hashes: Hashes, keys: pl.DataFrame | None = None, routed_by: Hashes | None = None) -> Rows:
        """The row of each fingerprint, made if it is new. Fingerprints may repeat.

        Args:
            keys: One row for each fingerprint, remembered where that is new. Give it in every call or in none.
            routed_by: `key_hashes` of the bolt's grouping fields, where `hashes` covers others. A row follows
                them when the task count changes.
        """
        start = self.end
        rows, firsts = self._find_or_make(hashes)
        if len(firsts):
            self[_GROUP][start:] = key_groups((hashes if routed_by is None else routed_by)[firsts])
            if keys is not None:
                self._keys.append(gathered(keys, firsts))
        self.touch(rows)
        return rows

    def touch(self, rows: Rows) -> None:
        """Have the next checkpoint store these rows."""
        self._columns[_CHANGED][rows] = True

    def remove(self, rows: Rows) -> None:
        """Forget these different rows. The others may get new numbers."""
        if len(saved := rows[rows < self._saved_end]):
            self._removed_since_saved.append(self.hashes[saved])
        # The row stays in the index, where other searches pass through it, under a fingerprint that none looks for.
        self.hashes[rows] ^= np.uint64(0xA5A5_5A5A_0000_0000)
        self[_REMOVED][rows] = True
        self._removed_count += len(rows)
        if self._removed_count > len(self):
            self._compact()

    def widen(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        """The column, in a type that holds `dtype` too. One that is missing is made, with zeros in new rows."""
        if (column := self._columns.get(name)) is None:
            self._columns[name] = np.zeros(len(self._columns[_HASH]), dtype)
        elif (wider := np.result_type(column.dtype, dtype)) != column.dtype:
            self._columns[name] = column.astype(wider)
        return self[name]

    def snapshot(self, full: bool) -> Any:
        rows = self.rows(None if full else self[_CHANGED])
        removed = [] if full else self._removed_since_saved
        new_rows = rows if full else rows[rows.searchsorted(self._saved_end) :]
        self._saved_end, self._removed_since_saved = self.end, []
        if not len(rows) and not removed:
            return None
        self[_CHANGED][rows] = False
        is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        part = slice(rows[0], rows[-1] + 1) if is_run else rows
        return {
            "version": _VERSION,
            "removed": removed,
            "columns": {name: self[name][part] for name in self._columns if name not in (_CHANGED, _REMOVED)},
            "keys_of_last_rows": self.keys(new_rows) if len(self._keys) and len(new_rows) else None,
        }

    def restore(self, piece: Any, groups: range | None) -> None:
        check_version(piece["version"], _VERSION)
        if piece["removed"]:
            rows = self.find(np.concatenate(piece["removed"]))
            self.remove(rows[rows != _EMPTY])
        columns, keys = piece["columns"], piece["keys_of_last_rows"]
        if groups is not None:
            is_own = (columns[_GROUP] >= groups.start) & (columns[_GROUP] < groups.stop)
            columns = {name: values[is_own] for name, values in columns.items()}
            keys = None if keys is None else keys.filter(is_own[-len(keys) :])
        rows, firsts = self._find_or_make(columns[_HASH])
        if keys is not None and len(firsts):
            self._keys.append(gathered(keys, firsts - (len(rows) - len(keys))))
        for name, values in columns.items():
            self.widen(name, values.dtype)[rows] = values
        self._saved_end, self._removed_since_saved = self.end, []

    def _probe(self, hashes: Hashes) -> tuple[Rows, Rows, Rows]:
        """Each fingerprint's row or -1, the positions of the missing ones, and the empty slots where they belong."""
        index, known = self._index, self._columns[_HASH]
        slots = hashes.view(np.intp) & (len(index) - 1)
        rows = index.take(slots).astype(np.intp)
        pending = np.flatnonzero((known.take(rows) != hashes) & (rows != _EMPTY))
        while len(pending):
            wanted = hashes.take(pending)
            slots[pending] = tried = self._next_slots(slots.take(pending), wanted)
            rows[pending] = found = index.take(tried).astype(np.intp)
            pending = pending.compress((known.take(found) != wanted) & (found != _EMPTY))
        missing = np.flatnonzero(rows == _EMPTY)
        return rows, missing, slots.take(missing)

    def _next_slots(self, slots: Rows, hashes: Hashes) -> Rows:
        # The top bits choose the task and the low ones the first slot, so the stride comes from the middle.
        return (slots + (hashes.view(np.intp) >> 26 | 1)) & (len(self._index) - 1)

    def _find_or_make(self, hashes: Hashes) -> tuple[Rows, Rows]:
        """Each fingerprint's row, and for each new row a position where its fingerprint stands."""
        rows, firsts = np.empty(len(hashes), np.intp), [np.empty(0, np.intp)]
        for start in range(0, len(hashes), _SLICE_ROWS):
            part = hashes[start : start + _SLICE_ROWS]
            self._reserve(self.end + len(part))
            rows[start : start + len(part)], missing, slots = self._probe(part)
            while len(missing):
                # Of those that want one slot, one gets it. Its equals find it there, and the others search on.
                self._index[slots] = missing
                winners = np.flatnonzero(self._index.take(slots) == missing)
                firsts.append(missing.take(winners) + start)
                self._index[slots.take(winners)] = self._append(hashes.take(firsts[-1]))
                rows[missing + start] = found = self._index.take(slots)
                missing = missing.compress(self._columns[_HASH].take(found) != part.take(missing))
                slots = self._probe(part.take(missing))[2]
        return rows, np.concatenate(firsts)

    def _append(self, hashes: Hashes) -> Rows:
        start, self.end = self.end, self.end + len(hashes)
        self.hashes[start:] = hashes
        for name, value in self._initial.items():
            self[name][start:] = value
        return np.arange(start, self.end)

    def _reserve(self, row_count: int) -> None:
        if row_count > len(self._columns[_HASH]):
            # Zeros take no memory until they are written, so the columns may grow in large steps.
            for name, column in self._columns.items():
                self._columns[name] = np.zeros(3 * row_count, column.dtype)
                self[name][:] = column[: self.end]
        if 2 * row_count > len(self._index):
            self._build_index(row_count)

    def _build_index(self, row_count: int) -> None:
        slots_per_row = 8 if row_count < 2**20 else 2
        del self._index
        self._index = index = np.full(1 << (slots_per_row * row_count).bit_length(), _EMPTY, np.int32)
        for start in range(0, self.end, _SLICE_ROWS):
            rows = np.arange(start, min(start + _SLICE_ROWS, self.end))
            slots = self.hashes[start : start + _SLICE_ROWS].view(np.intp) & (len(index) - 1)
            while len(rows):
                is_free = index.take(slots) == _EMPTY
                index[slots.compress(is_free)] = rows.compress(is_free)
                losers = np.flatnonzero(index.take(slots) != rows)
                rows = rows.take(losers)
                slots = self._next_slots(slots.take(losers), self.hashes.take(rows))

    def _compact(self) -> None:
        rows = self.rows()
        old_keys, self._keys = self._keys, GrowingFrame()
        if len(old_keys) and len(rows):
            self._keys.append(old_keys.take(rows))
        for name, column in self._columns.items():
            self._columns[name] = np.zeros(2 * len(rows) + 8, column.dtype)
            self._columns[name][: len(rows)] = column[rows]
        self.end, self._removed_count, self._saved_end = len(rows), 0, int(rows.searchsorted(self._saved_end))
        self._build_index(self.end + 1)
