"""Lines of cells: CSV and its kin, tracking logs, and the W3C format of IIS and CloudFront.

A record is one line. Quotes are as in CSV, and a line whose quotes aren't is mended first.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from waterspout.traffic.columns import patched, rows_where
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts import WHOLE, Layout, pick
from waterspout.traffic.formats.lines import Lines
from waterspout.traffic.formats.roles import ColumnError, assign_roles, by_role, plain, without_other_statuses
from waterspout.traffic.formats.spellings import is_time

W3C_FIELDS = "#Fields:"
_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe"}
_TRACKING_COLUMNS = ["host", "session", "time"]
MOST_TITLE_LINES = 50
_MOST_COLUMNS = 2000
_SAMPLE_ROWS = 20
_WORDS = re.compile(r"[^\W\d][\w ()/-]*")
_HOST_NAME = re.compile(r"(?:[\w-]+\.)+[A-Za-z]+")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")
HASH_CELL = r"^#(?:[0-9]|[^ \t,;|]*[^ \t,;|:] *[\t,;|]|[\t,;|])"
"""How a line begins whose # may belong to its first cell, as in the id #a1. A comment goes on with prose."""
_MAY_BE_LEFT_OFF = ("agent", "referrer", "query", "site", "forwarded")


class Delimited(Layout, frozen=True):
    separator: str
    header: str | None = None
    """The header line as it is written. Without one, lines may have any number of further cells."""

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        roles = assign_roles(self.columns, options)
        needed = [among[0] for role, among in roles.positions.items() if role not in _MAY_BE_LEFT_OFF]
        return self._split(lines, options, self.separator, last_needed=max(needed))

    def _split(self, lines: Lines, options: ReadOptions, separator: str, last_needed: int) -> pl.DataFrame:
        roles, width = assign_roles(self.columns, options), len(self.columns)
        quote = '"' if b'"' in lines.data else None
        if quote:
            odd = rows_where(~lines.texts.str.contains(_sound_line(separator)))
            lines = lines.mended(odd, lambda line: _requoted(line.decode(), separator, roles.used()[-1]).encode())
        beyond = [width] if self.header else []
        cells = lines.cells(separator, width + len(beyond), quote, sorted({*roles.used(), last_needed, *beyond}))

        def has_enough(odd: Lines) -> pl.DataFrame:
            texts = odd.texts.str.replace_all('"[^"]*"', "") if quote else odd.texts
            return (texts.str.count_matches(separator, literal=True) >= last_needed).to_frame(WHOLE)

        is_filled = cells[str(last_needed)] != ""
        whole = patched(is_filled.to_frame(WHOLE), ~is_filled, lambda rows: has_enough(lines.take(rows)))[WHOLE]
        if beyond:
            whole &= cells[str(width)] == ""
        return cells.select(whole, **pick(roles.positions, lambda position: pl.col(str(position))))


class W3C(Delimited, frozen=True):
    """IIS parts its cells by spaces, and CloudFront by tabs."""

    @classmethod
    def of(cls, directive: str) -> W3C:
        return cls("W3C", tuple(directive.removeprefix(W3C_FIELDS).split()[:_MOST_COLUMNS]), " ", directive)

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        has_tabs = b"\t" in lines.data
        if has_tabs:
            spaced = rows_where(~lines.texts.str.contains("\t", literal=True))
            lines = lines.mended(spaced, lambda line: line.replace(b" ", b"\t"))
        return self._split(lines, options, "\t" if has_tabs else " ", last_needed=len(self.columns) - 1)


def split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator, _MOST_COLUMNS)]
    cells = _cell(separator).findall(line + separator)[:_MOST_COLUMNS]
    return [quoted.replace('""', '"') or bare.strip() for quoted, bare in cells]


@lru_cache
def _cell(separator: str) -> re.Pattern[str]:
    padding, end = "" if separator == " " else " *", re.escape(separator)
    return re.compile(f'(?:{padding}"((?:[^"]++|"")*+)"{padding}|([^{end}]*)){end}')


def _sound_line(separator: str) -> str:
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    return f"^{cell}(?:[{separator}]{cell})*$"


def _requoted(line: str, separator: str, last_used: int) -> str:
    cells = split_line(line, separator)
    # Tab-separated logs write quotes as they come. In CSV, one that never closes leaves the rest in doubt.
    if separator in ",;" and line.count('"') % 2:
        unclosed = next((at for at, cell in enumerate(cells) if cell.startswith('"')), None)
        cells = cells if unclosed is None else cells[:unclosed] if unclosed > last_used else []
    return separator.join('"{}"'.format(cell.replace('"', '""')) for cell in cells)


def recognise(sample: Sequence[str], options: ReadOptions) -> tuple[int, Delimited] | ColumnError | None:
    """The layout that fits most lines and how many it fits, or what the lines lack, or None if they aren't cells."""
    found: list[tuple[int, Delimited]] = []
    problem = None
    for separator, word in _SEPARATORS.items():
        if not any(separator in line for line in sample):
            continue
        try:
            if fit := _recognise(sample, separator, f"{word}-separated", options):
                found.append(fit)
        except ColumnError as error:
            problem = problem or error
    return max(found, key=lambda fit: fit[0]) if found else problem


def _recognise(sample: Sequence[str], separator: str, name: str, options: ReadOptions) -> tuple[int, Delimited] | None:
    rows = [split_line(line, separator) for line in sample]
    header_at = _find_header(rows, options)
    if header_at is None:
        body = [row for row, line in zip(rows, sample, strict=True) if sum(map(bool, row)) > 1 and line[0] != "#"]
        body = body or _hash_rows(sample, rows)
        if not body:
            return None
        columns, header = [""] * max(map(len, body)), None
    else:
        body = [row for row in rows[header_at + 1 :] if any(row) and not row[0].startswith("#")]
        body = body or _hash_rows(sample[header_at + 1 :], rows[header_at + 1 :])
        columns, header = rows[header_at], sample[header_at]
    if header is None or not (options.time or by_role(columns).keys() & {"time", "date"}):
        times = [at for at in _time_columns(body) if at < len(columns)]
        if header is None and not times:
            return None
        _name_by_values(columns, body, times, has_header=header is not None)
    names = without_other_statuses(columns, lambda at: (row[at] for row in body if len(row) > at), options)
    roles = assign_roles(names, options)
    at = [roles.positions[role][0] for role in ("date", "time") if role in roles.positions]
    times_written = [[row[position] for position in at] for row in body if len(row) > max(at)]
    fitting = sum(is_time(cells[-1]) or is_time(" ".join(cells)) or is_time(cells[0]) for cells in times_written)
    if not fitting and len(times_written) > (header is not None and options.time is None):
        label = f"column {at[-1] + 1} ({columns[at[-1]]})" if columns[at[-1]] else f"column {at[-1] + 1}"
        raise ColumnError(
            f"Its {label} holds no readable time, but {times_written[0][-1][:80]!r}. Pick one with --time."
        )
    for position in roles.positions.get("visitor", ()):
        rounded = [row[position] for row in body if len(row) > position and _ROUNDED.fullmatch(row[position])]
        if len(rounded) * 2 > len(body):
            raise ColumnError(
                f"A spreadsheet has rounded the ids in its column {position + 1}, as in {rounded[0]!r}, so visitors "
                "can't be told apart. Export that column as text."
            )
    name = "tracking log" if roles.tracking and header is None else name
    return fitting + (header is not None), Delimited(name, names, separator, header)


def _hash_rows(lines: Sequence[str], rows: Sequence[list[str]]) -> list[list[str]]:
    return [row for line, row in zip(lines, rows, strict=True) if re.match(HASH_CELL, line) and any(map(is_time, row))]


def _find_header(rows: Sequence[list[str]], options: ReadOptions) -> int | None:
    """The row that names most columns, before any row of data and after any titles."""
    chosen = {plain(choice) for choice in (options.visitor, options.time) if choice and not choice.isdecimal()}
    best, best_score = None, 0
    for at, row in enumerate(rows[:MOST_TITLE_LINES]):
        filled = [cell for cell in row if cell]
        if len(filled) < 2 or any(map(is_time, filled)):
            continue
        score = len(by_role(row)) + len(chosen & set(map(plain, row)))
        if score < 2:
            score = int(_is_header_of_unknown_names(rows, at, options))
        if score > best_score:
            best, best_score = at, score
    return best


def _is_header_of_unknown_names(rows: Sequence[list[str]], at: int, options: ReadOptions) -> bool:
    """Plain words right above the first data are a header, unless the data is plainly a tracking log."""
    row, below = rows[at], rows[at + 1] if at + 1 < len(rows) else []
    if len(below) != len(row) or not any(map(is_time, below)) or any(any(map(is_time, above)) for above in rows[:at]):
        return False
    is_tracking = len(below) == 3 and _HOST_NAME.fullmatch(below[0]) and not (options.visitor or options.time)
    return not is_tracking and all(map(_WORDS.fullmatch, row))


def _time_columns(body: Sequence[list[str]]) -> list[int]:
    """The columns in which most rows that have any time have one."""
    votes: Counter[int] = Counter()
    voters = 0
    for row in body:
        # A number of five digits is a spreadsheet's day, or just as likely an id.
        if found := [at for at, cell in enumerate(row) if len(cell) > 5 and is_time(cell)]:
            votes.update(found)
            if (voters := voters + 1) == _SAMPLE_ROWS:
                break
    return sorted(at for at, count in votes.items() if count * 2 > voters) or [at for at, _ in votes.most_common(1)]


def _name_by_values(columns: list[str], body: Sequence[list[str]], times: list[int], *, has_header: bool) -> None:
    """Name the one column of times, and without a header, those of a tracking log."""
    timed = [row for row in body if times and len(row) > times[-1] and is_time(row[times[-1]])]
    shape = Counter(tuple(at for at, cell in enumerate(row) if cell) for row in timed).most_common(1)
    if not has_header and shape:
        filled, time = shape[0][0], times[-1]
        clocks = sum(len(row) > time + 1 and bool(re.match(r"\d\d?:\d\d", row[time + 1])) for row in timed)
        names = ["host", "session", "date", "time"] if clocks * 2 > len(timed) else _TRACKING_COLUMNS
        first = time - 2
        is_tracking = first >= 0 and first <= filled[0] and filled[-1] == first + len(names) - 1
        if is_tracking and not any(row[first + 1].startswith(("/", "http:", "https:")) for row in timed[:1]):
            columns[first : first + len(names)] = names
            return
        if names != _TRACKING_COLUMNS:
            columns[time : time + 2] = ["date", "time"]
            return
    if len(times) == 1:
        columns[times[0]] = "time"
