"""A block of lines, and the one way to deal with odd ones: mend just those, then read all as ordinary."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from waterspout import WaterspoutError
from waterspout.connectors import Block

Rows = NDArray[np.intp]

_ESCAPE = re.compile(rb'\\(?:x([0-9A-Fa-f]{2})|["\\])')


class LineError(WaterspoutError):
    """A line can't be read without the user's say. The caller knows the source and where the block begins."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


class Lines:
    """Whole lines of valid UTF-8, each ending in a line feed."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._bytes = np.frombuffer(data, np.uint8)
        self._ends = np.flatnonzero(self._bytes == ord("\n"))
        self._starts = np.concatenate(([0], self._ends + 1))[:-1]

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, row: int) -> str:
        return self.data[self._starts[row] : self._ends[row]].decode()

    @property
    def lengths(self) -> pl.Series:
        return pl.Series(self._ends - self._starts)

    @cached_property
    def texts(self) -> pl.Series:
        return Block(self.data).lines().to_series()

    def cells(
        self, separator: str, width: int, quote: str | None = None, only: list[int] | None = None
    ) -> pl.DataFrame:
        """One row for each line, in columns named "0", "1" and so on. A cell that is missing is empty."""
        return Block(self.data).cells(separator, list(map(str, range(width))), quote, only)

    def starting_with(self, character: str) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._bytes[self._starts] == ord(character)
        return found

    def holding(self, character: str) -> Rows:
        if character.encode() not in self.data:
            return np.empty(0, np.intp)
        return np.unique(np.searchsorted(self._ends, np.flatnonzero(self._bytes == ord(character))))

    def equal_to(self, text: str) -> list[int]:
        alike = np.flatnonzero((self._ends - self._starts == len(line := text.encode())) & (len(line) > 0))
        for at in range(min(len(line), 4)):
            alike = alike[self._bytes[self._starts[alike] + at] == line[at]]
        return [row for row in alike.tolist() if self[row] == text]

    def take(self, rows: Rows) -> Lines:
        if len(rows) == len(self):
            return self
        spans = zip(self._starts[rows].tolist(), (self._ends[rows] + 1).tolist(), strict=True)
        return Lines(b"".join([self.data[start:end] for start, end in spans]))

    def between(self, first_row: int, end_row: int) -> Lines:
        if end_row - first_row == len(self):
            return self
        return Lines(self.data[self._starts[first_row] : self._ends[end_row - 1] + 1])

    def mended(self, rows: Rows | Sequence[int], mend: Callable[[bytes], bytes]) -> Lines:
        """These lines with some, in rising order, put through `mend`, which adds no line feed."""
        if not len(rows):
            return self
        pieces: list[bytes | memoryview] = []
        view, done = memoryview(self.data), 0
        for start, end in zip(self._starts[rows].tolist(), self._ends[rows].tolist(), strict=True):
            pieces += view[done:start], mend(self.data[start:end])
            done = end
        return Lines(b"".join([*pieces, view[done:]]))

    def unescaped(self) -> Lines:
        r"""With the escapes of Apache and nginx (\", \\, \x22) percent-encoded, so that every quote ends a field."""
        return self.mended(self.holding("\\"), percent_encode_escapes)


def percent_encode_escapes(line: bytes) -> bytes:
    return _ESCAPE.sub(lambda escape: b"%" + (escape[1] or b"%X" % escape[0][1]).upper(), line)


def rows_where(mask: pl.Series) -> Rows:
    return mask.arg_true().to_numpy().astype(np.intp)


def patched(frame: pl.DataFrame, odd: pl.Series, redo: Callable[[Rows], pl.DataFrame]) -> pl.DataFrame:
    """`frame` with its odd rows replaced by what `redo` makes of them."""
    if not odd.any():
        return frame
    rows = rows_where(odd)
    fixed = redo(rows).select(frame.columns)
    if len(rows) == frame.height:
        return fixed
    return pl.DataFrame([column.clone().scatter(rows, fixed[column.name]) for column in frame])


def per_distinct(texts: pl.Series, work: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """What `work` makes of each text, having shown it each one once. A null gives a row of nulls."""
    distinct = texts.unique().drop_nulls()
    return work(distinct).select(pl.all().gather(texts.cast(pl.Enum(distinct)).to_physical()))
