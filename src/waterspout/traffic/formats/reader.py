"""Reads one log, block by block: what is a hit, what is rejected, and what is neither."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, islice, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from waterspout import WaterspoutError
from waterspout.traffic.columns import rows_where, where
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.hits import UNREADABLE, make_hits, read_statuses, time_texts
from waterspout.traffic.formats.layouts import WHOLE, Layout
from waterspout.traffic.formats.layouts.combined import Combined
from waterspout.traffic.formats.layouts.delimited import W3C, W3C_FIELDS, Delimited
from waterspout.traffic.formats.layouts.json_lines import JsonLines
from waterspout.traffic.formats.layouts.margins import footer_rows, hash_rows, margin_rows, titles
from waterspout.traffic.formats.layouts.templates import Template
from waterspout.traffic.formats.lines import LineError, Lines
from waterspout.traffic.formats.recognition import (
    BLANK,
    FORMAT_HINT,
    ZIP,
    Unrecognised,
    has_content,
    is_blank,
    recognise,
)
from waterspout.traffic.formats.roles import ColumnError, assign_roles, plain
from waterspout.traffic.formats.spellings import evident_order, readings
from waterspout.traffic.formats.times import ANY_ORDER, AmbiguousDate, Clock

NOTES_VERSION = 1
SHOWN_CHARACTERS = 200
_SHORTEST_TIME_BYTES = 10
# In a log that looks like a format, so many unreadable lines may be torn ones. A live log has more lines to come.
_TORN_LINES, _LIVE_TORN_LINES = 2, 100
_DATE_WITH_ORDER = re.compile(rb"\d(?<![\d.-]\d)\d?[-/. ]+\d\d?[-/. ]+\d\d(?:\d\d)?(?!\.?\d)")

Evidence = Callable[[], Iterable[bytes]]
"""Gives a log's blocks from its start, for what one block leaves in doubt. A stream gives none."""


class Notes(msgspec.Struct):
    """What is kept with a log's position. Nothing in it comes from a hit."""

    version: int = NOTES_VERSION
    format: str | None = None
    """The option under which `layout` was recognised."""
    layout: Combined | Template | Delimited | W3C | JsonLines | None = None
    date_order: str | None = None
    unrecognised_lines: int = 0
    is_unproven: bool = False
    """The log has looked like a format, but no line has been read as a hit yet."""


class Parsed(NamedTuple):
    hits: list[pl.DataFrame]
    rejects: pl.DataFrame
    """`row` in the block, from 0, with `reason` and `text`."""
    is_hit: pl.Series
    """For each line of the block."""


class LogReader:
    """With `private`, nothing but hits carries a line's text: other things may end up on the disk."""

    def __init__(self, source: str, options: ReadOptions, kept: dict[str, Any], *, private: bool) -> None:
        self.source, self._options, self.kept, self._private = source, options, kept, private
        if kept.get("version", NOTES_VERSION) != NOTES_VERSION:
            raise WaterspoutError(f"What is stored about {source} comes from another version of Waterspout.")
        self.notes = msgspec.convert(kept, Notes)
        if self.notes.format != options.format:
            self.notes = Notes(format=options.format)
        self.unrecognised: WaterspoutError | None = None
        """Why no format fits the lines so far."""
        self._titles: list[str] | None = None
        self._head, self._patience_lines = b"", 0
        self._sample = b""
        """The lines that showed the layout, while it is unproven."""
        self._description: dict[str, Any] | None = None
        self._is_described = False

    @property
    def is_live(self) -> bool:
        return self._patience_lines > 0

    def recognise(self, head: bytes, data: bytes, patience_lines: int = 0, evidence: Evidence = tuple) -> None:
        """Settle the layout from a log's `head`, or else from the block at hand, or from what follows the head.

        A source whose next lines are yet to come may begin with `patience_lines` that fit no format.
        """
        head = _tidied(head)
        self._head, self._patience_lines = head, patience_lines
        if self.notes.layout:
            self._titles = titles(self.notes.layout, head) if self._titles is None else self._titles
            return
        problem = None
        for sample in _samples(head, data, evidence):
            try:
                layout: Any = recognise(sample, self._options)
            except Unrecognised as error:
                problem = problem or self._unknown_format(sample, error)
                continue
            if layout:
                self.notes.layout, self.unrecognised, self._titles = layout, None, titles(layout, sample)
                self.notes.is_unproven, self._sample = True, sample
                break
        else:
            self._bear(problem, sum(map(has_content, data.decode().split("\n"))))
        self._keep()

    def judge(self, data: bytes, has_hits: bool, rejected_lines: int, evidence: Evidence = tuple) -> None:
        """Take in how a block has fared. A layout under which no line is a hit doesn't fit, whatever it looked like.

        Trying each layout in `recognise` would cost every small file a parse of its own.
        """
        layout = self.notes.layout
        if layout is None or not self.notes.is_unproven or not (has_hits or rejected_lines):
            return
        if not has_hits and (problem := self._trial(layout, data, evidence)):
            # A header isn't sent again. Without one, later lines may show another format.
            if not (isinstance(layout, Delimited) and layout.header):
                self.notes.layout = None
            self._bear(problem, rejected_lines)
        else:
            self.notes.is_unproven, self.unrecognised, self._sample = False, None, b""
        self._keep()

    def read(self, data: bytes, evidence: Evidence = tuple) -> Parsed:
        lines = Lines(_tidied(data))
        parts = []
        for first, end in self._sections(lines):
            try:
                hits, rejects, is_hit = self._read_section(lines.between(first, end), evidence)
            except LineError as error:
                raise LineError(str(error), first + error.row) from None
            except ColumnError as error:
                raise LineError(str(error), first) from None
            parts.append((hits, rejects.with_columns(pl.col("row") + first) if first else rejects, is_hit))
        frames, rejected, masks = zip(*parts, strict=True)
        return Parsed([hits for hits in frames if hits.height], pl.concat(rejected), pl.concat(masks))

    def note_long_line(self, start: bytes) -> None:
        """Should the log hold nothing else, it is in no known format."""
        if not self.notes.layout and not self.unrecognised:
            self.unrecognised = self._unknown_format(start, Unrecognised("It has no line shorter than 1 MB."))

    def can_share(self, data: bytes) -> bool:
        """Whether another reader with equal notes would make the same of this first block."""
        layout = self.notes.layout
        if layout is None or self._titles or (isinstance(layout, W3C) and data.count(W3C_FIELDS.encode()) > 1):
            return False
        # Where people choose the spelling, a date's order is for each file to settle.
        is_spelled_freely = type(layout) is Delimited or layout.name in ("JSON", "--format")
        return not (is_spelled_freely and _DATE_WITH_ORDER.search(data))

    def take_description(self) -> dict[str, Any] | None:
        """A row of `SOURCE_FIELDS`, once there is one, and only once."""
        description, self._description = self._description, None
        return description

    def _bear(self, problem: WaterspoutError | None, lines: int) -> None:
        """Put up with more lines that fit no format, while patience lasts."""
        self.notes.unrecognised_lines += lines
        patience_lines = self._patience_lines
        if self.notes.is_unproven:
            if self.notes.unrecognised_lines <= _TORN_LINES:
                return
            patience_lines = _LIVE_TORN_LINES if self.is_live else 0
        self.unrecognised = problem or self.unrecognised
        if problem and (max(self.notes.unrecognised_lines, 1) > patience_lines or self._head.startswith(ZIP)):
            raise problem

    def _trial(self, layout: Layout, data: bytes, evidence: Evidence) -> WaterspoutError | None:
        """Why the log doesn't fit, unless its start has hits: the block at hand may be a stretch of junk."""
        reasons: list[str] = []
        for sample in filter(None, chain(_samples(self._head, data, evidence), [self._sample, data])):
            trial = LogReader(self.source, self._options, msgspec.to_builtins(self.notes), private=True)
            trial.recognise(self._head, sample)
            try:
                parsed = trial.read(sample)
            except LineError:
                # It has lines that can be read, and whoever reads them reports the place.
                return None
            if parsed.hits:
                return None
            reasons += parsed.rejects["reason"].head(1).to_list()
        cause = f"It looks like {layout.name}, but no line can be read so: the first {''.join(reasons[:1])}."
        return self._unknown_format(self._head or data, Unrecognised(f"{cause} {FORMAT_HINT}"))

    def _sections(self, lines: Lines) -> Iterator[tuple[int, int]]:
        """Runs of lines with one layout, which is the current one while a run is being read."""
        changes: dict[int, W3C] = {}
        if isinstance(current := self.notes.layout, W3C):
            for row in np.flatnonzero(lines.starting_with("#")).tolist():
                if lines[row].startswith(W3C_FIELDS) and lines[row] != current.header:
                    current = changes[row] = W3C.of(lines[row])
        for first, end in pairwise(sorted({0, *changes, len(lines)})):
            if first in changes:
                self.notes.layout = changes[first]
                self._keep()
            yield first, end

    def _read_section(self, lines: Lines, evidence: Evidence) -> tuple[pl.DataFrame, pl.DataFrame, pl.Series]:
        layout = self.notes.layout
        if layout is None:
            rejects = self._rejects(lines, pl.Series(~lines.starting_with("#")), pl.lit("is in no known format"))
            return pl.DataFrame(), rejects, pl.repeat(False, len(lines), eager=True)
        cells, is_content, may_be_hit = self._split(layout, lines)
        texts = time_texts(cells)
        is_whole = is_sound = cells[WHOLE].fill_null(False) & may_be_hit
        if "status" in cells:
            cells = cells.with_columns(read_statuses(cells["status"]))
            is_sound = is_whole & cells["status"].ne_missing(UNREADABLE)
        if type(layout) is Delimited and (footers := footer_rows(layout, lines, texts, self._head, self._options)):
            is_content = is_content.scatter(footers, False)
            is_sound = is_sound.clone().scatter(footers, False)
        texts = where(is_sound, texts)
        times = self._times(layout, texts, evidence)
        is_hit = times["time"].is_not_null()
        if type(layout) is Delimited:
            # A total may pass for a spreadsheet's serial day.
            doubtful = rows_where(is_content & (~is_hit | (texts.str.len_bytes() < _SHORTEST_TIME_BYTES)))
            if margins := margin_rows(layout, lines, doubtful, self._options):
                is_content, is_hit = is_content.scatter(margins, False), is_hit.scatter(margins, False)
        is_rejected = ~is_hit & is_content
        reason = (
            pl.when(is_sound.filter(is_rejected))
            .then(pl.lit("has no readable time"))
            .when(is_whole.filter(is_rejected))
            .then(pl.lit(f"has no HTTP status in {self._label(layout, 'status')}"))
            .otherwise(pl.lit(f"does not fit the format ({layout.name})"))
        )
        rejects = self._rejects(lines, is_rejected, reason)
        if not is_hit.all():
            cells, times, texts = cells.filter(is_hit), times.filter(is_hit), texts.filter(is_hit)
        if not times.height:
            return times, rejects, is_hit
        hits = make_hits(cells, times, layout, assign_roles(layout.columns, self._options))
        if not self._is_described:
            self._is_described, self._description = True, self._describe(layout, hits, texts[0])
        return hits, rejects, is_hit

    def _split(self, layout: Layout, lines: Lines) -> tuple[pl.DataFrame, pl.Series, pl.Series]:
        """The cells, which lines are neither comments nor titles nor headers, and which may be hits.

        A line that may be either a comment or a row is a hit if it can be read as one.
        """
        is_content = ~lines.starting_with("#")
        may_be_hit = is_content.copy()
        if type(layout) is Delimited and not is_content.all():
            may_be_hit[hash_rows(layout, lines, self._options)] = True
        for text in [*(self._titles or []), *filter(None, [layout.header] if isinstance(layout, Delimited) else [])]:
            rows = lines.equal_to(text)
            is_content[rows] = may_be_hit[rows] = False
        return layout.split(lines, self._options), pl.Series(is_content), pl.Series(may_be_hit)

    def _is_in_utc(self, layout: Layout) -> bool:
        names = [plain(name) for name in layout.columns]
        time_name = names[assign_roles(layout.columns, self._options).positions["time"][0]]
        # CloudFront's JSON and CSV have W3C's fields.
        return layout.name in ("W3C", "Caddy") or "cip" in names or "utc" in time_name

    def _times(self, layout: Layout, texts: pl.Series, evidence: Evidence) -> pl.DataFrame:
        clock = Clock(self._options.tz, self._options.date_order or self.notes.date_order, self._is_in_utc(layout))
        with suppress(AmbiguousDate):
            return clock.read(texts)
        order = evident_order([_distinct_dates(texts)])
        if order is None:
            with suppress(AmbiguousDate):
                return replace(clock, date_order=ANY_ORDER).read(texts)
            blocks = (time_texts(layout.split(Lines(_tidied(data)), self._options)) for data in evidence() if data)
            order = evident_order(map(_distinct_dates, chain([texts], blocks)))
        self.notes.date_order = order
        self._keep()
        return replace(clock, date_order=order or ANY_ORDER).read(texts)

    def _rejects(self, lines: Lines, is_odd: pl.Series, reason: pl.Expr) -> pl.DataFrame:
        if not is_odd.any():
            return _NO_REJECTS
        rows = rows_where(is_odd)
        odd = pl.DataFrame({"row": rows, "text": lines.take(rows).texts}).with_columns(reason=reason)
        text = pl.lit("") if self._private else pl.col("text").str.head(SHOWN_CHARACTERS)
        return odd.filter(pl.col("text").str.strip_chars(BLANK) != "").select("row", "reason", text=text)

    def _label(self, layout: Layout, *roles: str) -> str:
        positions = assign_roles(layout.columns, self._options).positions
        found = [positions[role][0] for role in roles if role in positions]
        return " and ".join(f"column {at + 1} ({layout.columns[at]})".removesuffix(" ()") for at in found)

    def _describe(self, layout: Layout, hits: pl.DataFrame, time: str) -> dict[str, Any]:
        positions, label = assign_roles(layout.columns, self._options).positions, partial(self._label, layout)
        role = "visitor" if "visitor" in positions else "client"
        visitor = (hits[role].drop_nulls().head(1).to_list() or [""])[0][:SHOWN_CHARACTERS]
        return {
            "source": self.source,
            "format": layout.name,
            "visitor_column": label("visitor") or label("client" if "client" in positions else "forwarded", "agent"),
            "visitor_sample": _shape(visitor) if self._private else visitor,
            "time_column": label("date", "time"),
            "time_sample": time,
            "has_zone": self._is_in_utc(layout)
            or any(way.offset_seconds is not None for way in readings(time).values()),
        }

    def _unknown_format(self, sample: bytes, cause: Unrecognised) -> WaterspoutError:
        first = next(filterfalse(is_blank, sample.decode(errors="replace").split("\n")), "")[: SHOWN_CHARACTERS * 2]
        details = f"{cause}\nIts first line: {first!r}"
        shown = _without_addresses(details) if self._private else details
        return WaterspoutError(f"{self.source} is in no known format. {shown}")

    def _keep(self) -> None:
        self.kept.update(msgspec.to_builtins(self.notes))


_NO_REJECTS = pl.DataFrame(schema={"row": pl.Int64, "reason": pl.String, "text": pl.String})


def _tidied(data: bytes) -> bytes:
    """Without the byte order marks of joined files, the zeros that truncation leaves, and stray carriage returns."""
    for stray in (codecs.BOM_UTF8, b"\0", b"\r"):
        data = data.replace(stray, b"") if stray[:1] in data else data
    return data


def _samples(head: bytes, data: bytes, evidence: Evidence) -> Iterator[bytes]:
    yield head
    yield _tidied(b"".join(islice(evidence(), 3)) or data)


def _distinct_dates(times: pl.Series) -> list[str]:
    return times.str.extract(r"^\W*([0-9]{1,2}[-/. ]+[0-9]{1,2}[-/. ]+[0-9]{2,4})").drop_nulls().unique().to_list()


def _shape(text: str) -> str:
    return re.sub(r"\d", "#", re.sub(r"[^\W\d]", "x", text))


def _without_addresses(text: str) -> str:
    """Hides IP addresses, and host names wherever they stand, since a client may be logged by one."""
    return re.sub(
        r"[\w-]+(?:\.[\w-]+){2,}|[0-9A-Fa-f]*(?::[0-9A-Fa-f]*){2,}[0-9A-Fa-f]", lambda found: _shape(found[0]), text
    )
