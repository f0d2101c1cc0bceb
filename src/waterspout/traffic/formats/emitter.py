"""Turns blocks into a spout's three streams, whatever the blocks come from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from waterspout import Spout, WaterspoutError
from waterspout.traffic.columns import Column
from waterspout.traffic.formats import REJECTS, SOURCES, ReadOptions
from waterspout.traffic.formats.layouts import Layout
from waterspout.traffic.formats.lines import LineError
from waterspout.traffic.formats.reader import SHOWN_CHARACTERS, Evidence, LogReader, Parsed

Places = Callable[[Column], tuple[pl.Series, Column]]
"""Turns rows of a block into their sources and line numbers."""

_KEPT_READERS = 256
_SMALL_BYTES = 1 << 18
_GATHERED_BYTES = 1 << 23


class Emitter:
    def __init__(self, spout: Spout, options: ReadOptions) -> None:
        self._spout, self._options = spout, options
        self._private = spout.context.run_name is not None
        self._readers: dict[str, LogReader] = {}
        self._gathered: list[tuple[LogReader, bytes]] = []
        self._gathered_bytes = 0
        self._proven: Layout | None = None
        """The layout of the last small log that had hits, since the last `flush`."""

    def reader(self, source: str, notes: dict[str, Any]) -> LogReader:
        """The reader of the log that these notes belong to. After a rotation, that is another one."""
        reader = self._readers.pop(source, None)
        if reader is None or reader.kept is not notes:
            reader = LogReader(source, self._options, notes, private=self._private)
        if len(self._readers) == _KEPT_READERS:
            del self._readers[next(iter(self._readers))]
        self._readers[source] = reader
        return reader

    def emit(
        self, reader: LogReader, data: bytes, numbers: Callable[[Column], Column], evidence: Evidence = tuple
    ) -> None:
        """`numbers` turns rows of the block into line numbers. It is called only if one is needed."""
        self.flush()
        parsed = self._emit(
            [reader], data, lambda rows: (pl.repeat(reader.source, len(rows), eager=True), numbers(rows)), evidence
        )
        reader.judge(data, bool(parsed.hits), parsed.rejects.height, evidence)

    def gather(self, reader: LogReader, data: bytes, evidence: Evidence = tuple) -> None:
        """As `emit`, for a log's first block. Small ones of one layout wait for `flush` and are parsed as one.

        Load balancers write thousands of tiny files, and parsing has a fixed cost of milliseconds.
        """
        # A follower outlives a handed file's error only if it comes at once, so the first of a series doesn't wait.
        is_untried = reader.is_live and reader.notes.layout != self._proven
        if len(data) > _SMALL_BYTES or is_untried or not reader.can_share(data):
            self.emit(reader, data, lambda rows: rows + 1, evidence)
            self._proven = None if reader.notes.is_unproven else reader.notes.layout
            return
        if self._gathered and reader.notes != self._gathered[0][0].notes:
            self.flush()
        self._gathered.append((reader, data))
        self._gathered_bytes += len(data)
        if self._gathered_bytes > _GATHERED_BYTES:
            self.flush()

    def flush(self) -> None:
        gathered, self._gathered, self._gathered_bytes = self._gathered, [], 0
        self._proven = None
        if not gathered:
            return
        readers, blocks = zip(*gathered, strict=True)
        firsts = np.cumsum([0, *(block.count(b"\n") for block in blocks)])

        def places(rows: Column) -> tuple[pl.Series, Column]:
            which = np.searchsorted(firsts, rows, side="right") - 1
            return pl.Series([reader.source for reader in readers]).gather(which), rows - firsts[which] + 1

        parsed = self._emit(readers, b"".join(blocks), places)
        have_hits = np.logical_or.reduceat(parsed.is_hit.to_numpy(), firsts[:-1]).tolist()
        rejected = np.diff(parsed.rejects["row"].to_numpy().searchsorted(firsts)).tolist()
        for reader, block, has_hits, rejected_lines in zip(readers, blocks, have_hits, rejected, strict=True):
            if has_hits or not reader.is_live:
                reader.judge(block, has_hits, rejected_lines)

    def reject_long_line(self, reader: LogReader, line: int, start: bytes) -> None:
        reader.note_long_line(start)
        text = "" if self._private else start.decode(errors="replace")[:SHOWN_CHARACTERS]
        reject = {"source": [reader.source], "line": [line], "reason": ["is longer than 1 MB"], "text": [text]}
        self._spout.emit_batch(pl.DataFrame(reject), stream=REJECTS)

    def finish(self) -> None:
        """The input is over, so a source that has shown no format yet never will."""
        self.flush()
        for reader in self._readers.values():
            if reader.unrecognised:
                raise reader.unrecognised

    def _emit(self, readers: Sequence[LogReader], data: bytes, places: Places, evidence: Evidence = tuple) -> Parsed:
        try:
            parsed = readers[0].read(data, evidence)
        except LineError as error:
            sources, numbers = places(np.array([error.row]))
            raise WaterspoutError(f"{sources[0]}, line {numbers[0]}: {error}") from None
        if first := readers[0].take_description():
            others = [
                first | {"source": other.source, "visitor_sample": "", "time_sample": ""} for other in readers[1:]
            ]
            self._spout.emit_batch(pl.DataFrame([first, *others]), stream=SOURCES)
        for hits in parsed.hits:
            self._spout.emit_batch(hits)
        if parsed.rejects.height:
            sources, numbers = places(parsed.rejects["row"].to_numpy())
            rejects = parsed.rejects.with_columns(source=sources, line=pl.Series(numbers, dtype=pl.Int64))
            self._spout.emit_batch(rejects.select("source", "line", "reason", "text"), stream=REJECTS)
        return parsed
