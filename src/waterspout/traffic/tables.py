"""Finds the rows by which an exported table is known again, whatever becomes of its title and its total."""

from functools import lru_cache
from itertools import dropwhile, islice, takewhile

from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts.delimited import MOST_TITLE_LINES, Delimited, split_line
from waterspout.traffic.formats.layouts.margins import titles
from waterspout.traffic.formats.recognition import Unrecognised, has_content, recognise
from waterspout.traffic.formats.spellings import is_time

_ROWS = 8
"""Two logs may have a line in common, but hardly so many in a row."""
_SAMPLE_LINES = (1 + _ROWS, MOST_TITLE_LINES + 1 + _ROWS)
"""Most tables have no title, and there may be thousands of small ones."""
_SERIAL_DAY_DIGITS = 5


def first_rows(head: bytes, options: ReadOptions) -> bytes:
    """Nothing for a log that is no table."""
    for size in _SAMPLE_LINES:
        rows = _rows_in(b"\n".join([*head.split(b"\n", size)[:-1], b""]), options)
        if rows is None or rows.count(b"\n") == _ROWS:
            break
    return rows or b""


@lru_cache
def _rows_in(sample: bytes, options: ReadOptions) -> bytes | None:
    """None if it is in another known format."""
    try:
        layout = recognise(sample, options)
    except Unrecognised:
        return b""
    if type(layout) is not Delimited:
        return b"" if layout is None else None
    above = titles(layout, sample)

    def is_row(line: str) -> bool:
        # A total may pass for a spreadsheet's serial day.
        cells = (cell for cell in split_line(line, layout.separator) if len(cell) > _SERIAL_DAY_DIGITS)
        return has_content(line) and line not in above and any(map(is_time, cells))

    rows = takewhile(is_row, dropwhile(lambda line: not is_row(line), sample.decode().split("\n")))
    return "".join(f"{row}\n" for row in islice(rows, _ROWS)).encode()
