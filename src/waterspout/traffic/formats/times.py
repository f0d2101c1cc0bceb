"""Reads a column of times.

Minutes and seconds are spelled alike everywhere, so they are taken out for the whole column at once. What is left
differs only from hour to hour, and `spellings` reads each such hour once. Servers put them at the same place in every
time, where NumPy reads their digits. In all other times Polars has to search for them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from waterspout.traffic.columns import Column, nulls, patched, per_distinct, run_numbers, run_starts, where
from waterspout.traffic.formats import DAY_SECONDS
from waterspout.traffic.formats.lines import LineError, as_binary
from waterspout.traffic.formats.spellings import (
    COMPACT,
    EPOCH,
    LAST_SECOND,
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
_WORD_BYTES = 8
_PROBE_ROWS = 1000
_NO_SECONDS = r"^([^:]*[ T][0-9]{1,2}:[0-5][0-9])([^:0-9].*)?$"
_SCHEMA = {"time": pl.Int64, "offset": pl.Int64}

_TEXT = pl.col("text")
_CUT = pl.col("cut")
_FIND_CUT = _TEXT.str.find(r":[0-5][0-9]:(?:[0-5][0-9]|60)(?:[^:0-9]|$)").cast(pl.Int64).alias("cut")
_AFTER_CUT = _TEXT.str.slice(_CUT + 6).str.replace(r"^[.,][0-9]+", "")
_HOUR = pl.concat_str(_TEXT.str.head(_CUT), _AFTER_CUT, separator=WITHIN_HOUR)
_MINUTES, _SECONDS = (_TEXT.str.slice(_CUT + start, 2).cast(pl.Int64) for start in (1, 4))
_WITHIN = _MINUTES * 60 + _SECONDS.clip(upper_bound=LAST_SECOND)


class _Clockface(NamedTuple):
    """The part of a time that changes quickly, as it can be found at one place in a whole column."""

    pattern: re.Pattern[bytes]
    digits: dict[int, tuple[int | None, int]]
    """By place: the seconds that a digit stands for, or None if it stays in the text, and its highest value.
    Other digits are a fraction."""


_CLOCKFACES = (
    _Clockface(
        re.compile(rb":[0-5][0-9]:[0-5][0-9](?:[.,][0-9]+)?(?:[^:0-9]|$)"),
        {1: (600, 5), 2: (60, 9), 4: (10, 5), 5: (1, 9)},
    ),
    _Clockface(re.compile(EPOCH.encode()), {at: (10 ** (9 - at) if at > 5 else None, 9) for at in range(10)}),
)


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
        runs, hours, within = _split_in_place(texts)
        split = pl.DataFrame({"hour": hours, "within": np.zeros(len(runs), np.int64)})
        split = patched(split, hours.is_null(), lambda odd: _split(texts.gather(runs[odd])))

        def first_of(hour: str) -> tuple[int, str]:
            row = int(runs[split["hour"].index_of(hour) or 0])
            return row, texts[row]

        def read_hours(hours: pl.Series) -> pl.DataFrame:
            times, offsets = zip(*(self._read_hour(hour, first_of) for hour in hours.to_list()), strict=True)
            return pl.DataFrame({"time": times, "offset": offsets}, _SCHEMA)

        times, offsets = per_distinct(split["hour"], read_hours)
        run_of_row = pl.Series(run_numbers(runs, len(texts)).astype(np.uint32))
        return self._in_zone(
            (times + split["within"]).gather(run_of_row) + pl.Series(within), offsets.gather(run_of_row)
        )

    def _read_hour(self, hour: str | None, first_of: Callable[[str], tuple[int, str]]) -> tuple[int | None, int | None]:
        if hour is None or len(hour) >= _LONGEST_BYTES:
            return None, None
        ways = readings(hour)
        reading: Reading | None = ways.get(self.date_order) or ways.get(None)
        if reading is None and ways and self.date_order in (None, ANY_ORDER):
            reading, *others = set(ways.values())
            if others or self.date_order is None:
                row, text = first_of(hour)
                flags = " or ".join(f"--date-order {order}" for order in ways)
                raise AmbiguousDate(f"The day and month of {text!r} are ambiguous. Say which with {flags}.", row)
        if reading is None:
            return None, None
        if reading.unknown_zone and self.tz:
            row, text = first_of(hour)
            problem = f"The zone {reading.unknown_zone} of {text!r} is ambiguous, so --tz can't convert it."
            raise LineError(f"{problem} Without --tz, days are taken as written.", row)
        return reading.seconds, 0 if reading.offset_seconds is None and self.utc else reading.offset_seconds

    def _in_zone(self, times: pl.Series, offsets: pl.Series) -> pl.DataFrame:
        if self.tz is None:
            return pl.DataFrame({"time": times, "offset": offsets.fill_null(0)})
        instants, target = times - offsets, zone(self.tz)
        if isinstance(target, ZoneInfo):
            local = (pl.first() * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(target.key)
            offset = (local.dt.base_utc_offset() + local.dt.dst_offset()).dt.total_seconds()
            offsets = per_distinct(instants, lambda distinct: distinct.to_frame().select(offset)).to_series()
        else:
            offsets = instants * 0 + int(fixed.total_seconds() if (fixed := target.utcoffset(None)) else 0)
        return pl.select(time=pl.coalesce(instants + offsets, times), offset=offsets.fill_null(0))


def _split_in_place(texts: pl.Series) -> tuple[Column, pl.Series, Column]:
    """Where each run of times in one hour begins, each run's time on the hour, and each row's seconds since then.

    A time whose minutes and seconds aren't where a sample has them is a run of its own, with no hour.
    """
    sample = str(texts[len(texts) // 2] or texts.first(ignore_nulls=True) or "")
    width, within = len(sample.encode()), np.zeros(len(texts), np.int16)
    matches = [(found, face) for face in _CLOCKFACES if (found := face.pattern.search(sample.encode()))]
    if not (matches and _WORD_BYTES <= width < _LONGEST_BYTES):
        return np.arange(len(texts)), nulls(len(texts)), within
    found, face = matches[0]
    fits = texts.str.len_bytes().to_numpy() == width
    even = where(fits, texts, otherwise=sample).cast(pl.Binary)
    matrix = even.bin.reinterpret(dtype=pl.Array(pl.UInt8, width)).to_numpy(writable=True)
    for place, byte in enumerate(found[0]):
        column = matrix[:, found.start() + place]
        if chr(byte).isdigit():
            seconds, most = face.digits.get(place, (0, 9))
            digits = column - np.uint8(ord("0"))
            fits &= digits <= most
            if seconds is not None:
                within += digits * np.int16(seconds)
                column[:] = ord("0")
        else:
            fits &= column == byte
    word_starts = {*range(0, width - _WORD_BYTES, _WORD_BYTES), width - _WORD_BYTES}
    words = [matrix[:, at : at + _WORD_BYTES].view(np.uint64)[:, 0] for at in word_starts]
    runs = run_starts(*words) if fits.all() else run_starts(*words, np.where(fits, -1, np.arange(len(texts))))
    return runs, where(fits[runs], as_binary(matrix.take(runs, axis=0))).cast(pl.String), within * fits


def _split(texts: pl.Series) -> pl.DataFrame:
    """Each time as the text of its `hour`, and the seconds `within` that."""

    def split_each(texts: pl.Series) -> pl.DataFrame:
        frame = texts.to_frame("text").with_columns(_FIND_CUT)
        return _split_unusual(frame) if frame["cut"].has_nulls() else frame.select(hour=_HOUR, within=_WITHIN)

    # Where times have fractions of a second, nearly all differ.
    some = texts.head(_PROBE_ROWS)
    return split_each(texts) if some.n_unique() == len(some) else per_distinct(texts, split_each)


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
        within=pl.coalesce("epoch", "serial", _WITHIN, 0),
    )
