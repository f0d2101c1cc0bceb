"""Cuts content into whole lines, and deals it out to tasks.

A line belongs to the stripe in which it starts, a stripe to a lane, and a lane to a task. None of that depends on a
file's name, size or compression, so tasks agree on it without talking, whenever they look.
"""

from enum import Enum, auto
from typing import NamedTuple

from waterspout.connectors.files.content import Content

STRIPE_BYTES = 8 * 2**20
LANES = 120
"""It divides evenly among 1 to 6, 8, 10 or 12 tasks. A set of lanes is a bit mask."""
ALL_LANES = 2**LANES - 1
_PROBE_BYTES = 4096
_SHOWN_BYTES = 1024


def lanes_of(task_index: int, task_count: int) -> int:
    return sum(1 << lane for lane in range(task_index, LANES, task_count))


class Kind(Enum):
    LINES = auto()
    LONG_LINE = auto()
    UNFINISHED_LINE = auto()
    NOTHING = auto()


class Cut(NamedTuple):
    """All the lines that start from the given position up to `end`."""

    kind: Kind
    end: int
    offset: int = 0
    raw: bytes = b""


def bytes_per_line(content: Content, offset: int) -> float:
    sample = content.text.newlines(content.read(offset, _PROBE_BYTES))
    return max(1, len(sample)) / max(1, sample.count(b"\n"))


def cut_lines(content: Content, start: int, stop: int, max_line_bytes: int) -> Cut:
    """Lines that start in [start, stop): all of them, or those before one that is too long or unfinished.

    `start` may be in the middle of a line, which is then someone else's.
    """
    newlines, unit = content.text.newlines, content.text.unit_bytes
    if start and not newlines(content.read(start - unit, unit)).endswith(b"\n"):
        start = _line_end(content, start, stop) or content.reach(stop)
        if start == stop or not newlines(content.read(start - unit, unit)).endswith(b"\n"):
            return Cut(Kind.NOTHING, start)
    longest_bytes = max_line_bytes - max_line_bytes % unit + unit
    # Finding the end first lets the block be read in one piece and never copied.
    farthest = stop - unit + longest_bytes
    raw = content.read(start, (_line_end(content, stop - unit, farthest) or farthest) - start)
    marked, size = newlines(raw), 0
    while size < stop - start and (newline := marked.rfind(b"\n", size, size + longest_bytes)) >= 0:
        size = newline + 1
    if size > stop - start:
        # A pipe may have brought more since the end was looked for.
        size = marked.find(b"\n", stop - start - 1) + 1
    if size:
        return Cut(Kind.LINES, start + size, start, raw[:size])
    if len(raw) >= longest_bytes:
        return Cut(Kind.LONG_LINE, start + longest_bytes, start, raw[:_SHOWN_BYTES])
    return Cut(Kind.UNFINISHED_LINE if raw else Kind.NOTHING, start + len(raw), start, raw)


def _line_end(content: Content, start: int, stop: int) -> int | None:
    """The offset after the first newline in [start, stop)."""
    size = _PROBE_BYTES
    while start < stop and (raw := content.read(start, min(size, stop - start))):
        if (newline := content.text.newlines(raw).find(b"\n")) >= 0:
            return start + newline + 1
        start, size = start + len(raw), min(size * 4, 2**20)
    return None
