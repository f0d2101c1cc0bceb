"""Reads a column of times.

Minutes and seconds are spelled alike everywhere, so they are cut out in Polars. What is left differs only from hour
to hour, and `spellings` reads each such hour once.
"""

from __future__ import annotations

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import polars as pl

from waterspout.traffic.formats.lines import LineError, per_distinct
from waterspout.traffic.formats.spellings import (
    COMPACT,
    DAY_SECONDS,
    EPOCH,
    SPREADSHEET_DAYS,
    SPREADSHEET_DAYS_TO_1970,
    WITHIN_HOUR,
    Reading,
    readings,
    zone,
)

ANY_ORDER = "any"
"""A date order that accepts whatever can be read in one way only."""

_LONGEST_BYTES = 80
_PROBE_ROWS = 1000
_NO_SECONDS = r"^([^:]*[ T][0-9]{1,2}:[0-5][0-9])([^:0-9].*)?$"
_SCHEMA = {"time": pl.Int64, "offset": pl.Int64}

_TEXT = pl.col("text")
_CUT = pl.col("cut")
_FIND_CUT = _TEXT.str.find(r":[0-5][0-9]:[0-5][0-9](?:[^:0-9]|$)").cast(pl.Int64).alias("cut")
_AFTER_CUT = _TEXT.str.slice(_CUT + 6).str.strip_chars_start(".,0123456789")
_HOUR = pl.concat_str(_TEXT.str.head(_CUT), _AFTER_CUT, separator=WITHIN_HOUR)
_MINUTES, _SECONDS = (_TEXT.str.slice(_CUT + start, 2).cast(pl.Int64) for start in (1, 4))


class AmbiguousDate(LineError):
    """Day and month could be either way round."""


@dataclass(frozen=True)
class Clock:
    """How one log's times are read."""

    tz: str | None = None
    date_order: str | None = None
    utc: bool = False
    """Times without an offset are in UTC, as in W3C logs."""

    def read(self, texts: pl.Series) -> pl.DataFrame:
        """`time` and `offset` as in `HIT_FIELDS`. `time` is null where the text is no time."""
        # Where times have fractions of a second, nearly all differ.
        if (some := texts.head(_PROBE_ROWS)).n_unique() == len(some):
            return self._read_each(texts.to_frame("text"), texts)
        return per_distinct(texts, lambda distinct: self._read_each(distinct.to_frame("text"), texts))

    def _read_each(self, frame: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
        frame = frame.with_columns(_FIND_CUT)
        if not frame["cut"].null_count():
            frame = frame.select(hour=_HOUR, within=_MINUTES * 60 + _SECONDS)
        else:
            frame = _split_unusual(frame)
        times = per_distinct(
            frame["hour"],
            lambda hours: pl.DataFrame([self._read_hour(hour, texts) for hour in hours], _SCHEMA, orient="row"),
        )
        return self._in_zone(times.with_columns(pl.col("time") + frame["within"]))

    def _read_hour(self, hour: str, texts: pl.Series) -> tuple[int | None, int | None]:
        ways = readings(hour) if len(hour) < _LONGEST_BYTES else {}
        reading: Reading | None = ways.get(self.date_order) or ways.get(None)
        if reading is None and ways and self.date_order in (None, ANY_ORDER):
            reading, *others = set(ways.values())
            if others or self.date_order is None:
                row, text = _first_of_hour(hour, texts)
                flags = " or ".join(f"--date-order {order}" for order in ways)
                raise AmbiguousDate(f"The day and month of {text!r} are ambiguous. Say which with {flags}.", row)
        if reading is None:
            return None, None
        if reading.unknown_zone and self.tz:
            row, text = _first_of_hour(hour, texts)
            problem = f"The zone {reading.unknown_zone} of {text!r} is ambiguous, so --tz can't convert it."
            raise LineError(f"{problem} Without --tz, days are taken as written.", row)
        return reading.seconds, 0 if reading.offset_seconds is None and self.utc else reading.offset_seconds

    def _in_zone(self, times: pl.DataFrame) -> pl.DataFrame:
        if self.tz is None:
            return times.with_columns(pl.col("offset").fill_null(0))
        instant, target = pl.col("time") - pl.col("offset"), zone(self.tz)
        if isinstance(target, ZoneInfo):
            local = (instant * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(target.key)
            offset = (local.dt.base_utc_offset() + local.dt.dst_offset()).dt.total_seconds()
        else:
            offset = instant * 0 + int(fixed.total_seconds() if (fixed := target.utcoffset(None)) else 0)
        return times.select(time=pl.coalesce(instant + offset, "time"), offset=offset.fill_null(0))


def _split_unusual(frame: pl.DataFrame) -> pl.DataFrame:
    """As the usual split, where some times are numbers, are run together as in 20190629110120, or lack seconds."""
    for spelling, usual in (COMPACT, "$1-$2-$3 $4:$5:$6$7"), (_NO_SECONDS, "${1}:00$2"):
        if frame["text"].str.contains(spelling).any():
            frame = frame.select(_TEXT.str.replace(spelling, usual)).with_columns(_FIND_CUT)
    days = _TEXT.str.extract(SPREADSHEET_DAYS, 0).str.replace(",", ".", literal=True).cast(pl.Float64)
    frame = frame.with_columns(
        epoch=pl.when(_TEXT.str.contains(EPOCH)).then(_TEXT.str.head(10)).cast(pl.Int64),
        serial=((days - SPREADSHEET_DAYS_TO_1970) * DAY_SECONDS).round().cast(pl.Int64),
    )
    return frame.select(
        hour=pl.coalesce(
            pl.when(pl.col("epoch").is_not_null()).then(pl.lit("1970-01-01 00:00Z")),
            pl.when(pl.col("serial").is_not_null()).then(pl.lit("1970-01-01 00:00")),
            _HOUR,
            _TEXT,
        ),
        within=pl.coalesce("epoch", "serial", _MINUTES * 60 + _SECONDS, 0),
    )


def _first_of_hour(hour: str, texts: pl.Series) -> tuple[int, str]:
    row = texts.str.starts_with(hour.partition(WITHIN_HOUR)[0]).arg_max() or 0
    return row, texts[row]
