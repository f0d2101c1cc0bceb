"""What people and spreadsheets put round a table: titles, comments, totals, footers and further headers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from waterspout.traffic.columns import Column, rows_where
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts import Layout
from waterspout.traffic.formats.layouts.delimited import HASH_CELL, MOST_TITLE_LINES, Delimited, split_line
from waterspout.traffic.formats.layouts.json_lines import JsonLines
from waterspout.traffic.formats.lines import LineError, Lines
from waterspout.traffic.formats.recognition import has_content, is_blank
from waterspout.traffic.formats.roles import ColumnError, assign_roles, by_role, role_of
from waterspout.traffic.formats.spellings import is_time

_TOTAL = r'(?i)^[ \t,;|"]*(?:(?:grand|sub)[ -]?)?(?:totals?|sum) *:?"? *[\t,;|]'
_LABELS = ("Total", "Totals", "Sum", "Subtotal", "Grand total", "Exported", "Generated", "Printed", "Created")
_LABEL = re.compile(rf"#?(?i:(?:{'|'.join(_LABELS)})(?: (?:on|at|by)\b.*)?) *:?")
_BEFORE_LABEL = ' \t,;|"#'
_OPENS_WITH_LABEL = re.compile(rf'[{_BEFORE_LABEL}]*{_LABEL.pattern}"? *[\t,;|]')
_OPENS_WITH_WORDS = rf'^[{_BEFORE_LABEL}]*\pL+[ :"\t,;|]'
_SAMPLE_BYTES = 1 << 16
_SPREADSHEET_ERROR = r"^#(?:N/A|[A-Z/0]+[!?])"
_LONGEST_DATE_BYTES = len("May 31, 2024")
_FIGURES = r"[0-9]{2}"
_TRAITS = [re.compile(trait).search for trait in (r"\d", " ", r":\d\d:", r"\w\.\w")]
_PROSE = re.compile(r"[^\W\d] | [^\W\d]|^[A-Z][a-z]+:?$")


def titles(layout: Layout, head: bytes) -> list[str]:
    found = []
    if type(layout) is Delimited:
        found = (_above_header if layout.header else _above_data)(layout, head.decode().split("\n"))
    elif isinstance(layout, JsonLines):
        found = _above_gap(head.partition(b"{")[0].decode().split("\n")[:-1])
    return [line for line in found if has_content(line) or re.match(HASH_CELL, line)]


def hash_rows(layout: Delimited, lines: Lines, options: ReadOptions) -> Column:
    """The rows whose # may begin their first cell. No site or address begins so: such a row is commented out."""
    if not len(rows := np.flatnonzero(lines.starting_with("#"))):
        return rows
    positions = assign_roles(layout.columns, options).positions
    is_host_first = any(0 in positions.get(role, ()) for role in ("site", "client", "forwarded"))
    return rows[rows_where(lines.take(rows).texts.str.contains(_SPREADSHEET_ERROR if is_host_first else HASH_CELL))]


def footer_rows(layout: Delimited, lines: Lines, times: pl.Series, head: bytes, options: ReadOptions) -> list[int]:
    """The rows that have a time and yet are no data. They are told from the log's first rows, in whatever block.

    Words alone never make a footer, since an event or a page may have any name. A label such as Total needs a time
    without the data's clock, or a count or a gap in the visitor's place. Other prose needs an odd time and visitor.
    """
    labelled = lines.opening_with([*_LABELS, *map(str.upper, _LABELS)], _BEFORE_LABEL)
    short = rows_where(times.str.len_bytes() <= _LONGEST_DATE_BYTES)
    if not len(labelled) and not len(short):
        return []
    positions = assign_roles(layout.columns, options).positions
    time_at = positions["time"][0]
    visitor_at = (positions.get("visitor") or positions.get("client") or positions["forwarded"])[0]
    data = _first_rows(layout, head, time_at) or _first_rows(layout, lines.data, time_at)
    if not data:
        return []
    rows = [split_line(line, layout.separator) for line in data]
    has_clocks = all(":" in row[time_at] for row in rows)
    visitors = [row[visitor_at] for row in rows if len(row) > visitor_at]

    def is_footer(cells: list[str]) -> bool:
        if len(cells) <= max(time_at, visitor_at) or not cells[time_at]:
            return False
        first, visitor = next(at for at, cell in enumerate(cells) if cell), cells[visitor_at]
        lacks_clock = has_clocks and ":" not in cells[time_at]
        lacks_visitor = (not visitor or visitor.isdigit()) and all(
            len(other) > len(visitor) and not other.isdigit() for other in visitors
        )
        if _LABEL.fullmatch(cells[first]):
            return lacks_clock or (lacks_visitor and all(_traits(cells[first]) != _traits(row[first]) for row in rows))
        return (
            lacks_clock
            and (lacks_visitor or _traits(visitor) not in map(_traits, visitors))
            and bool(_PROSE.search(cells[first]))
            and _stands_out(cells, data, layout.separator)
        )

    doubtful = np.union1d(labelled, short if has_clocks else short[:0])
    if len(doubtful):
        doubtful = doubtful[rows_where(lines.take(doubtful).texts.str.contains(_OPENS_WITH_WORDS))]
    return [row for row in doubtful.tolist() if is_footer(split_line(lines[row], layout.separator))]


def _first_rows(layout: Delimited, text: bytes, time_at: int) -> list[str]:
    """Lines of data. A short log's later half is left out, since it holds the footers."""

    def timed() -> Iterator[str]:
        above = titles(layout, start := text[: text.find(b"\n", _SAMPLE_BYTES) + 1 or None])
        for line in start.decode().split("\n"):
            cells = split_line(line, layout.separator)
            if len(cells) > time_at and re.search(_FIGURES, cells[time_at]) and line not in above:
                yield line

    found = list(islice(timed(), 2 * MOST_TITLE_LINES))
    return found[: max(1, len(found) // 2)]


def margin_rows(layout: Delimited, lines: Lines, doubtful: Column, options: ReadOptions) -> list[int]:
    """The totals and headers among these rows. A header that moves the columns stops the run."""
    if not len(doubtful):
        return []
    texts = lines.take(doubtful).texts
    rows: list[int] = doubtful[rows_where(texts.str.contains(_TOTAL))].tolist()
    for row in doubtful[rows_where(~texts.str.contains(_FIGURES))].tolist() if layout.header else ():
        names = tuple(split_line(lines[row], layout.separator))
        if len(by_role(names)) < 2:
            continue
        if assign_roles(layout.columns, options).tracking:
            names = tuple("" if role_of(name) == "status" else name for name in names)
        with suppress(ColumnError):
            if assign_roles(names, options) != assign_roles(layout.columns, options):
                raise LineError(
                    "This header has other columns than the first. Put each table in a file of its own.", row
                )
            rows.append(row)
    return rows


def _above_header(layout: Delimited, lines: list[str]) -> list[str]:
    """All but any that are data."""
    header_at = lines.index(layout.header) if layout.header in lines else 0

    def is_data(line: str) -> bool:
        cells = split_line(line, layout.separator)
        has_time = any(is_time(cell) and (":" in cell or cell.isdigit()) for cell in cells)
        is_filled = sum(map(bool, cells)) >= sum(map(bool, layout.columns))
        return (
            has_time
            and is_filled
            and line[0] != "#"
            and not _stands_out(cells, lines[header_at + 1 :], layout.separator)
        )

    return [line for line in lines[:header_at] if not is_data(line)]


def _above_data(layout: Delimited, lines: list[str]) -> list[str]:
    """Without a header, junk looks much like a title. A title has an empty row below it, or empty cells beside it.

    One with a date and enough cells looks much like data instead, and has to stand out from the lines further down.
    """
    filled = [line for line in lines[: 2 * MOST_TITLE_LINES] if has_content(line) and not _OPENS_WITH_LABEL.match(line)]
    found: list[str] = []
    for at, line in enumerate(lines[:MOST_TITLE_LINES]):
        cells = split_line(line, layout.separator)
        if len(cells) >= sum(map(bool, layout.columns)) and any(map(is_time, cells)):
            if not _stands_out(cells, filled[len(filled) // 2 :], layout.separator):
                return _above_gap(lines[:at]) + found
            found.append(line)
        elif len(cells) >= len(layout.columns) and sum(map(bool, cells)) == 1:
            found.append(line)
    return []


def _stands_out(cells: list[str], data: list[str], separator: str) -> bool:
    """One cell unlike any in its column may be chance. It takes two: prose and another, or the first and the date."""
    odd = {at: cell for at, cell in enumerate(cells) if len(cell) > 1}
    first = min(odd, default=0)
    rows = [split_line(line, separator) for line in data[:MOST_TITLE_LINES] if has_content(line)]
    for row in rows:
        odd = {at: cell for at, cell in odd.items() if at >= len(row) or _traits(cell) != _traits(row[at])}
        if len(odd) < 2:
            return False
    return bool(rows) and any(first in odd if is_time(cell) else _PROSE.search(cell) for cell in odd.values())


def _traits(cell: str) -> list[bool]:
    return [bool(has(cell)) for has in _TRAITS]


def _above_gap(lines: list[str]) -> list[str]:
    return lines[: max((at for at, line in enumerate(lines[:MOST_TITLE_LINES]) if is_blank(line)), default=0)]
