"""What people and spreadsheets put round a table: titles, totals and further headers."""

import re
from contextlib import suppress

from waterspout.traffic.columns import Column, rows_where
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts import Layout
from waterspout.traffic.formats.layouts.delimited import MOST_TITLE_LINES, Delimited, split_line
from waterspout.traffic.formats.layouts.json_lines import JsonLines
from waterspout.traffic.formats.lines import LineError, Lines
from waterspout.traffic.formats.recognition import has_content, is_blank
from waterspout.traffic.formats.roles import ColumnError, assign_roles, by_role
from waterspout.traffic.formats.spellings import is_time

_TOTAL = r'(?i)^[ \t,;|"]*(?:(?:grand|sub)[ -]?)?(?:totals?|sum) *:?"? *[\t,;|]'
_FIGURES = r"[0-9]{2}"
_TRAITS = [re.compile(trait).search for trait in (r"\d", " ", r":\d\d:", r"\w\.\w")]
_PROSE = re.compile(r"[^\W\d] | [^\W\d]|^[A-Z][a-z]+:?$")


def titles(layout: Layout, head: bytes) -> list[str]:
    found = []
    if type(layout) is Delimited:
        found = (_above_header if layout.header else _above_data)(layout, head.decode().split("\n"))
    elif isinstance(layout, JsonLines):
        found = _above_gap(head.partition(b"{")[0].decode().split("\n")[:-1])
    return list(filter(has_content, found))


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
        return has_time and is_filled and not _stands_out(cells, lines[header_at + 1 :], layout.separator)

    return [line for line in lines[:header_at] if not is_data(line)]


def _above_data(layout: Delimited, lines: list[str]) -> list[str]:
    """Without a header, junk looks much like a title. A title has an empty row below it, or empty cells beside it.

    One with a date and enough cells looks much like data instead, and has to stand out from the lines further down.
    """
    filled = list(filter(has_content, lines[: 2 * MOST_TITLE_LINES]))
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
