"""Tells a log's format from its first lines. The format that fits most of them wins, so junk among them is harmless."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import filterfalse

from waterspout import WaterspoutError
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.format_strings import BUILT_IN
from waterspout.traffic.formats.layouts import WHOLE, Layout, delimited, json_lines
from waterspout.traffic.formats.layouts.combined import SIGNATURE, Combined
from waterspout.traffic.formats.layouts.delimited import W3C, W3C_FIELDS
from waterspout.traffic.formats.layouts.templates import AWS_SIGNATURES, Template
from waterspout.traffic.formats.lines import Lines
from waterspout.traffic.formats.roles import ColumnError, assign_roles

BLANK = ' \t,;|"[]\xa0\x1a'
"""Spreadsheets save an empty row as its separators, and a JSON array has its brackets on lines of their own."""

ZIP = b"PK\x03\x04"
"""How a zip archive begins. No later line makes a log of it, though it may hold some as they are."""

_SAMPLE_LINES = (60, 2000)
FORMAT_HINT = "Describe its lines with --format, or pick its columns with --visitor and --time."


class Unrecognised(WaterspoutError):
    """The message says what is wrong, or what to do, without the log's name."""


def is_blank(line: str) -> bool:
    return not line.strip(BLANK)


def has_content(line: str) -> bool:
    return not is_blank(line) and not line.startswith("#")


def recognise(head: bytes, options: ReadOptions) -> Layout | None:
    """The layout, or None if there are only blank lines and comments so far."""
    if head.startswith(ZIP):
        raise Unrecognised("It is a zip archive, as a workbook is too. Unpack it, or save the sheet as CSV.")
    is_combined = not options.format and _is_plainly_combined(head)
    texts = [] if is_combined else head.decode().split("\n", _SAMPLE_LINES[-1] * 10)[:-1]
    lines = list(filterfalse(is_blank, texts))
    try:
        layout = Combined() if is_combined else _recognise(lines, options)
        if layout:
            assign_roles(layout.columns, options)
    except ColumnError as error:
        raise Unrecognised(str(error)) from None
    if layout is None and any(not line.startswith("#") for line in lines):
        raise Unrecognised(_hint(lines))
    return layout


def speaks_for_all_lines(head: bytes, options: ReadOptions) -> bool:
    """Whether a log with this head can be read from any line on."""
    try:
        layout = recognise(head, options)
    except Unrecognised:
        return False
    return layout is not None and not isinstance(layout, W3C)


def _is_plainly_combined(head: bytes) -> bool:
    """Servers leave thousands of small files, and this settles most of them at a glance."""
    majority = head.split(b"\n", _SAMPLE_LINES[0] // 2 + 1)[:-1]
    return bool(majority) and all(SIGNATURE.match(line.decode()) for line in majority)


def _recognise(lines: Sequence[str], options: ReadOptions) -> Layout | None:
    if options.format and options.format not in BUILT_IN:
        return _given(lines, options)
    if directive := next((line for line in lines if line.startswith(W3C_FIELDS)), None):
        return W3C.of(directive)
    problem = None
    for size in _SAMPLE_LINES:
        sample = lines[:size]
        fits: list[tuple[int, Layout]] = [(_count(SIGNATURE, sample), Combined())]
        fits += [(_count(signature, sample), Template.of(name)) for name, signature in AWS_SIGNATURES.items()]
        fits += filter(None, [json_lines.recognise(sample, lines[: _SAMPLE_LINES[-1]], options)])
        if not any(count * 2 > len(sample) for count, _ in fits):
            cells = delimited.recognise([line for line in sample if not line.startswith("{")], options)
            if isinstance(cells, ColumnError):
                problem = problem or cells
            elif cells:
                fits.append(cells)
        count, layout = max(fits, key=lambda fit: fit[0])
        if count * 2 > len(sample) or len(lines) <= size:
            break
    if count:
        return layout
    if problem:
        raise problem
    return None


def _given(lines: Sequence[str], options: ReadOptions) -> Layout | None:
    layout = Template.of("--format", options.format)
    if not (lines := [line for line in lines if not line.startswith("#")]):
        return None
    if not layout.split(Lines("\n".join([*lines, ""]).encode()), options)[WHOLE].any():
        raise Unrecognised("None of its first lines fits --format.")
    return layout


def _count(signature: re.Pattern[str], sample: Sequence[str]) -> int:
    return sum(bool(signature.match(line)) for line in sample)


def _hint(lines: Sequence[str]) -> str:
    if lines[0].strip() in ("{", "[{") or lines[0].lstrip().startswith("[{"):
        return "It is one JSON document, where a log has one object on each line. `jq -c '.[]'` makes it so."
    return FORMAT_HINT
