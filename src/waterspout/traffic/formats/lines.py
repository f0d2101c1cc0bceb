"""A block of lines, cut and searched as a whole. Odd lines are mended one by one, and then all read as ordinary."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from waterspout import WaterspoutError
from waterspout.connectors import Block
from waterspout.traffic.columns import Column

_ESCAPE = re.compile(rb'\\(?:x([0-9A-Fa-f]{2})|["\\])')


class LineError(WaterspoutError):
    """A line can't be read without the user's say. The caller knows the source and where the block begins."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


class Lines:
    """Whole lines of valid UTF-8, each ending in a line feed. Positions count bytes from the start of `data`."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._bytes = np.frombuffer(data, np.uint8)
        self.ends = _positions(self._bytes, "\n")
        self.starts = np.concatenate(([0], self.ends + 1))[:-1]

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, row: int) -> str:
        return self.data[self.starts[row] : self.ends[row]].decode()

    @cached_property
    def texts(self) -> pl.Series:
        return Block(self.data).lines().to_series()

    @cached_property
    def _initials(self) -> Column:
        return self.bytes_at(self.starts)

    def cells(
        self, separator: str, width: int, quote: str | None = None, only: list[int] | None = None
    ) -> pl.DataFrame:
        """One row for each line, in columns named "0", "1" and so on. A cell that is missing is empty."""
        return Block(self.data).cells(separator, list(map(str, range(width))), quote, only)

    def cut(self, starts: Column, stops: Column) -> pl.Series:
        """The text between each pair of positions. `cells` is several times as fast."""
        whole = pl.lit(as_binary(self._bytes.reshape(1, -1)))
        return pl.select(whole.bin.slice(pl.Series(starts), pl.Series(stops - starts)).cast(pl.String)).to_series()

    def bytes_at(self, positions: Column) -> Column:
        return self._bytes.take(positions, mode="clip")

    def starting_with(self, character: str) -> Column:
        found: Column = self._initials == ord(character)
        return found

    def opening_with(self, words: Sequence[str], after: str) -> Column:
        """The rows that begin as one of these words does, in its first three letters, `after` any such characters."""
        is_skipped, is_initial = np.zeros((2, 256), bool)
        is_skipped[list(after.encode())] = is_initial[[ord(word[0]) for word in words]] = True
        rows = np.flatnonzero((is_skipped | is_initial).take(self._initials))
        at, moving = self.starts[rows], np.arange(len(rows))
        while len(moving := moving[is_skipped.take(self._bytes[at[moving]])]):
            at[moving] += 1
        openings = sum(self.bytes_at(at + place).astype(np.int32) << 8 * place for place in range(3))
        found: Column = rows[np.isin(openings, [int.from_bytes(word[:3].encode(), "little") for word in words])]
        return found

    def holding(self, character: str) -> Column:
        if character.encode() not in self.data:
            return np.empty(0, np.intp)
        return np.unique(np.searchsorted(self.ends, _positions(self._bytes, character)))

    def equal_to(self, text: str) -> list[int]:
        alike = np.flatnonzero((self.ends - self.starts == len(line := text.encode())) & (len(line) > 0))
        for at in range(min(len(line), 4)):
            alike = alike[self._bytes[self.starts[alike] + at] == line[at]]
        return [row for row in alike.tolist() if self[row] == text]

    def take(self, rows: Column) -> Lines:
        if len(rows) == len(self):
            return self
        spans = zip(self.starts[rows].tolist(), (self.ends[rows] + 1).tolist(), strict=True)
        return Lines(b"".join([self.data[start:end] for start, end in spans]))

    def between(self, first_row: int, end_row: int) -> Lines:
        if end_row - first_row == len(self):
            return self
        return Lines(self.data[self.starts[first_row] : self.ends[end_row - 1] + 1])

    def mended(self, rows: Column | Sequence[int], mend: Callable[[bytes], bytes]) -> Lines:
        """These lines with some, in rising order, put through `mend`, which adds no line feed."""
        if not len(rows):
            return self
        pieces: list[bytes | memoryview] = []
        view, done = memoryview(self.data), 0
        for start, end in zip(self.starts[rows].tolist(), self.ends[rows].tolist(), strict=True):
            pieces += view[done:start], mend(self.data[start:end])
            done = end
        return Lines(b"".join([*pieces, view[done:]]))

    def unescaped(self) -> Lines:
        r"""With the escapes of Apache and nginx (\", \\, \x22) percent-encoded, so that every quote ends a field."""
        return self.mended(self.holding("\\"), _percent_encode_escapes)


def as_binary(matrix: Column) -> pl.Series:
    """A value for each row of a matrix of bytes, which isn't copied."""
    return pl.Series(matrix).cast(pl.List(pl.UInt8)).cast(pl.Binary)


def _percent_encode_escapes(line: bytes) -> bytes:
    return _ESCAPE.sub(lambda escape: b"%" + (escape[1] or b"%X" % escape[0][1]).upper(), line)


def _positions(data: Column, character: str) -> Column:
    """Where an ASCII character is. Looking at eight bytes at a time first is twice as fast as `flatnonzero`."""
    is_there = np.empty(-(-len(data) // 8) * 8, bool)
    np.equal(data, ord(character), out=is_there[: len(data)])
    is_there[len(data) :] = False
    words = is_there.view(np.uint64)
    filled = np.flatnonzero(words != 0)
    within = np.flatnonzero(words.take(filled).view(bool))
    positions: Column = filled.take(within >> 3) << 3 | within & 7
    return positions
