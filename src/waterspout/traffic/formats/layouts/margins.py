"""What people and spreadsheets put round a table: titles, totals and further headers."""

from contextlib import suppress
from itertools import takewhile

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

    def is_data(line: str) -> bool:
        cells = split_line(line, layout.separator)
        has_time = any(is_time(cell) and (":" in cell or cell.isdigit()) for cell in cells)
        return has_time and sum(map(bool, cells)) >= sum(map(bool, layout.columns))

    above = lines[: lines.index(layout.header)] if layout.header in lines else []
    return [line for line in above if not is_data(line)]


def _above_data(layout: Delimited, lines: list[str]) -> list[str]:
    """Without a header, junk looks much like a title. A title has an empty row below it, or empty cells beside it."""

    def is_no_data(line: str) -> bool:
        cells = split_line(line, layout.separator)
        return len(cells) < sum(map(bool, layout.columns)) or not any(map(is_time, cells))

    def is_padded(line: str) -> bool:
        cells = split_line(line, layout.separator)
        return len(cells) >= len(layout.columns) and sum(map(bool, cells)) == 1

    above = list(takewhile(is_no_data, lines[:MOST_TITLE_LINES]))
    if len(above) == len(lines[:MOST_TITLE_LINES]):
        return []
    return _above_gap(above) + list(filter(is_padded, above))


def _above_gap(lines: list[str]) -> list[str]:
    return lines[: max((at for at, line in enumerate(lines[:MOST_TITLE_LINES]) if is_blank(line)), default=0)]
