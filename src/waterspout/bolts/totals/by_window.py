"""The open windows of a `WindowAggregate`: rows of `Totals`, fingerprinted by key and window number.

Results are frames whose `start` and `end` are whole numbers. They are generated lazily, and a window is forgotten
once its frame has been taken. The end of input emits windows but keeps them, so that a rerun with more input emits
those that grew again, with their whole totals.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from waterspout import Store
from waterspout.bolts.growing_frame import gathered
from waterspout.bolts.key_table import Hashes, KeyTable, Rows
from waterspout.bolts.measures import Measure
from waterspout.bolts.totals.by_key import Totals
from waterspout.bolts.totals.fingerprints import numbered
from waterspout.bolts.totals.partials import KEY, combined
from waterspout.bolts.window_shapes import Session, Shape, Sliding

_MOST_SPREAD_ROWS = 262_144
_START, _END, _OWNER, _FIRST, _LAST = "#start", "#end", "#owner", "#first", "#last"


class WindowTotals:
    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self.stores: dict[str, Store] = {"totals": totals}

    def add(self, partials: pl.DataFrame, micros: Rows) -> Iterable[pl.DataFrame]:
        """Returns the results of the windows that this completes."""
        raise NotImplementedError

    def close_until(self, horizon: int) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

    def open_results(self) -> Iterator[pl.DataFrame]:
        """Of the open windows that have changed since the last call."""
        totals, table = self.totals, self.totals.table
        yield from self._all_results()
        rows = table.rows(totals.unsent)
        totals.unsent[rows] = False
        table.touch(rows)

    def _all_results(self) -> Iterator[pl.DataFrame]:
        return self._results(self.totals.table.rows())

    def _column(self, name: str) -> Rows:
        return self.totals.table.widen(name, np.int64)

    def _results(self, rows: Rows) -> Iterator[pl.DataFrame]:
        for some, frame in self.totals.results(rows[self.totals.unsent[rows]]):
            starts, ends = self._column(_START)[some], self._column(_END)[some]
            yield frame.with_columns(pl.Series("start", starts), pl.Series("end", ends)).sort("end")

    def _close(self, rows: Rows) -> Iterator[pl.DataFrame]:
        if len(rows):
            yield from self._results(rows)
            self.totals.remove(rows)


class _ByTime(WindowTotals):
    """A row is a window. Its *owner* is the fingerprint of its key."""

    def __init__(self, totals: Totals, shape: Sliding) -> None:
        super().__init__(totals)
        self._shape = shape

    def add(self, partials: pl.DataFrame, micros: Rows) -> Iterable[pl.DataFrame]:
        shape = self._shape
        owners, first = partials.get_column(KEY).to_numpy(), shape.first_number(micros)
        if shape.overlap == 1:
            self._add_to(partials, owners, first)
            return ()
        # Tuples that share all their windows are merged first, and only then copied into each.
        last = shape.last_number(micros)
        columns = {KEY: numbered(owners, first + last), _OWNER: owners, _FIRST: first, _LAST: last}
        panes = combined(partials.with_columns(map(pl.Series, columns, columns.values())), self.totals.parts)
        for some in panes.iter_slices(_MOST_SPREAD_ROWS // shape.overlap):
            owners, first, last = (some.get_column(name).to_numpy() for name in (_OWNER, _FIRST, _LAST))
            sources, steps = np.nonzero(np.arange(shape.overlap) <= (last - first)[:, None])
            self._add_to(gathered(some.drop(_OWNER, _FIRST, _LAST), sources), owners[sources], first[sources] + steps)
        return ()

    def close_until(self, horizon: int) -> Iterator[pl.DataFrame]:
        return self._close(self.totals.table.rows(self._column(_END) <= horizon))

    def _add_to(self, partials: pl.DataFrame, owners: Hashes, numbers: Rows) -> None:
        start = self.totals.table.end
        rows = self.totals.add(partials, numbered(owners, numbers), owners)
        self.totals.unsent[rows] = True
        ends = self._column(_END)
        ends[rows] = self._shape.end(numbers)
        self._column(_START)[start:] = self._shape.start_of(ends[start:])


class _ByCount(_ByTime):
    """A tuple's position among those of its key takes the place of its time."""

    def __init__(self, totals: Totals, shape: Sliding) -> None:
        super().__init__(totals, shape)
        self._counts = self.stores["window counts"] = KeyTable(count=0)

    def add(self, partials: pl.DataFrame, micros: Rows) -> Iterable[pl.DataFrame]:
        owners = partials.get_column(KEY).to_numpy()
        positions = self._positions(owners)
        super().add(partials, positions)
        first = self._shape.first_number(positions)
        completes = self._shape.end(first) == positions + 1
        return self._close(np.sort(self.totals.table.find(numbered(owners[completes], first[completes]))))

    def _positions(self, owners: Hashes) -> Rows:
        rows, places = self._counts.add(owners), np.arange(len(owners))
        # One plain sort of (row, place) packed in a number is several times as fast as a stable argsort.
        packed = np.sort(rows << 32 | places)
        sorted_rows, order = packed >> 32, packed & 0xFFFF_FFFF
        run_starts = np.maximum.accumulate(places * (np.diff(sorted_rows, prepend=-1) != 0))
        positions = np.empty_like(places)
        positions[order] = self._counts["count"].take(sorted_rows) + places - run_starts
        np.add.at(self._counts["count"], rows, 1)
        return positions


class _Sessions(WindowTotals):
    """A row is a cell, from its first time to its last. When its time is up it closes, or moves into the next cell."""

    def __init__(self, totals: Totals, shape: Session) -> None:
        super().__init__(totals)
        self._gap = shape.gap_micros

    def add(self, partials: pl.DataFrame, micros: Rows) -> Iterable[pl.DataFrame]:
        owners, start = partials.get_column(KEY).to_numpy(), self.totals.table.end
        rows = self.totals.add(partials, numbered(owners, micros // self._gap), owners)
        self.totals.unsent[rows] = True
        self.totals.table.widen(_OWNER, np.uint64)[rows] = owners
        starts, ends = self._column(_START), self._column(_END)
        starts[start:], ends[start:] = np.iinfo(np.int64).max, np.iinfo(np.int64).min
        np.minimum.at(starts, rows, micros)
        np.maximum.at(ends, rows, micros)
        return ()

    def close_until(self, horizon: int) -> Iterator[pl.DataFrame]:
        due = self.totals.table.rows(self._column(_END) < horizon - self._gap)
        if len(due):
            yield from self._results(self._join_cells(due))
            self.totals.remove(due)

    def _all_results(self) -> Iterator[pl.DataFrame]:
        # The cells themselves must stay apart, since a rerun may put others between them.
        spare = copy.deepcopy(self)
        if len(cells := spare.totals.table.rows()):
            yield from spare._results(spare._join_cells(cells))

    def _join_cells(self, due: Rows) -> Rows:
        """Folds each of these cells into the last of its session, or into a later one. Returns the former."""
        table, starts, ends = self.totals.table, self._column(_START), self._column(_END)
        owners, places = table[_OWNER][due], np.arange(len(due))
        successors = table.find(numbered(owners, ends[due] // self._gap + 1))
        goes_on = (successors >= 0) & (starts[successors] - ends[due] <= self._gap)
        # Each step doubles the stretch of cells that a cell has looked along.
        place_of = np.minimum(due.searchsorted(successors), len(due) - 1)
        last = np.where(goes_on & (due[place_of] == successors), place_of, places)
        while not np.array_equal(further := last.take(last), last):
            last = further
        sources, targets = due[goes_on], np.where(goes_on, successors, due).take(last)[goes_on]
        self.totals.fold(sources, targets, owners[goes_on])
        np.minimum.at(starts, targets, starts[sources])
        self.totals.unsent[targets[self.totals.unsent[sources]]] = True
        return due[~goes_on]


def totals_for(shape: Shape, keys: Sequence[str], measures: Mapping[str, Measure]) -> WindowTotals:
    totals = Totals(keys, measures, removable=True)
    if isinstance(shape, Session):
        return _Sessions(totals, shape)
    assert isinstance(shape, Sliding)
    return _ByCount(totals, shape) if shape.by_count else _ByTime(totals, shape)
