"""From a log's bytes to frames of hits. This module is what the counter relies on, and it loads no Polars.

The spouts of `waterspout.traffic.sources` emit three streams, all as frames:

- the default stream, of `HIT_FIELDS`: one row for each line that could be parsed;
- `REJECTS`, of `REJECT_FIELDS`: one row for each line that could not;
- `SOURCES`, of `SOURCE_FIELDS`: how a source is being read. Rows may repeat, so keep the last for each source.

Blank, comment, title and header lines are in none of them. In a named run, only hits hold client addresses.

A log's first lines go through `recognition`, which picks one of the `layouts`. For each block of `lines`, the `reader`
has that layout cut out the text of the `roles`, `times` read the clock, and `hits` tidy the rest. `emitter` sends it.
"""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from typing import Literal

DAY_SECONDS = 86_400

REJECTS = "rejects"
SOURCES = "sources"

HIT_FIELDS: dict[str, type] = {
    # Seconds since 1970 on the clock that days are counted by: as written in the line, or converted to `tz`.
    "time": int,
    # Seconds by which that clock is ahead of UTC, so `time - offset` is the instant. 0 if nothing says.
    "offset": int,
    # True in a tracking log, where every line with a `visitor` is a page view.
    "tracking": bool,
    # The session, or the column that `visitor` names. Null if there is none or it is empty.
    "visitor": str,
    # The leftmost forwarded address, or else the peer's, without its port.
    "client": str,
    # Each of the rest is null where the log does not record it, and "" (status: 0) where it is empty, "-" or junk.
    "agent": str,
    "method": str,
    # Path and query, still percent-encoded, without scheme and host.
    "target": str,
    "status": int,
    "referrer": str,
    # In lower case, without its port. An IP address is no site.
    "site": str,
}

REJECT_FIELDS: dict[str, type] = {
    "source": str,
    # From 1. For Kafka it is the offset, and `source` names the partition.
    "line": int,
    "reason": str,
    # The start of the line. It is hostile text, and "" in a named run.
    "text": str,
}

SOURCE_FIELDS: dict[str, type] = {
    "source": str,
    "format": str,
    # Such as "column 2 (session)", and a value from it, which in a named run shows only its shape.
    "visitor_column": str,
    "visitor_sample": str,
    "time_column": str,
    "time_sample": str,
    # Whether that time, or the format, says what zone it is in.
    "has_zone": bool,
}

OUTPUTS = {"default": HIT_FIELDS, REJECTS: REJECT_FIELDS, SOURCES: SOURCE_FIELDS}

PERCENT_ENCODE = "waterspout-percent-encode"
"""A codec error handler. Bytes that aren't text become %HH: they stay distinct, and break no format's syntax."""


def _percent_encode(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return "%" + error.object[error.start : error.end].hex("%").upper(), error.end


codecs.register_error(PERCENT_ENCODE, _percent_encode)


@dataclass(frozen=True)
class ReadOptions:
    """The command line's say in how logs are read. A value that can't work raises `WaterspoutError` at once."""

    format: str | None = None
    """An nginx `log_format` or Apache `LogFormat` string."""

    visitor: str | None = None
    """A column, by name or by position from 1."""

    time: str | None = None
    """A column, by name or by position from 1."""

    encoding: str = "utf-8"

    tz: str | None = None
    """The zone to which times that carry an offset are converted."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """Settles dates such as 01/02/2024."""

    def __post_init__(self) -> None:
        from waterspout.traffic.formats.checks import check_options

        check_options(self)
