"""Reads one time, however it is spelled. Nothing is guessed: a date that can be read in two ways says so."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from waterspout import WaterspoutError
from waterspout.traffic.formats import DAY_SECONDS

WITHIN_HOUR = "\x1f"
"""Stands for minutes and seconds that the caller has taken out, so that one reading serves a whole hour."""

EPOCH = r"^(?:[0-9]{10}(?:[0-9]{3}){0,3})(?:[.,][0-9]+)?$"
"""Seconds, or milli-, micro- or nanoseconds: the first ten digits are the seconds."""

COMPACT = r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})[T _]?([0-9]{2})([0-9]{2})([0-9]{2})(?:[0-9]{3})?([^0-9].*)?$"

SPREADSHEET_DAYS = r"^[3-5][0-9]{4}(?:[.,][0-9]+)?$"
SPREADSHEET_DAYS_TO_1970 = 25_569

LAST_SECOND = 59
"""A leap second, written as 60, counts as the one before it, and so stays in its day."""

_DIGIT = re.compile(r"\d")
_MINUTE_AND_SECOND = re.compile(r":[0-5][0-9]:[0-5][0-9](?![:0-9])")
_FIRST_DAY = date(1970, 1, 1)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_OFFSET = r"(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?"
_CLOCK = re.compile(
    rf"""(?<!\d)(?P<hour>[012]?\d)(?:{WITHIN_HOUR}|:(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60)(?:[.,]\d+)?)?)
    (?![:\d{WITHIN_HOUR}])
    \s*(?:(?P<half>[ap])\.?m\b\.?)?
    \s*(?P<name>[a-z]{{1,5}}\b)?\s*(?:{_OFFSET}\b)?(?:\s*\(.*\)|\s*\[.*\]|\ [a-z]{{3,5}}$)?""",
    re.VERBOSE | re.ASCII,
)
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?{_PART}([-/., 年]+){_PART}[-/., 月]+{_PART}(?:[t:,._ 日-]|at)*",
    re.ASCII,
)


class Reading(NamedTuple):
    seconds: int
    """Since 1970, on the clock of whoever wrote it."""
    offset_seconds: int | None = None
    unknown_zone: str | None = None
    """An abbreviation such as CST, which stands for several zones."""


@lru_cache(maxsize=1 << 16)
def readings(text: str) -> dict[str | None, Reading]:
    """The ways to read a time, by date order. Under None is the one that holds unless an order is known."""
    text = re.sub(r"[ \t\xa0\u202f]+", " ", text).strip(" []'\"").lower()
    if reading := _number(text):
        return {None: reading}
    text = re.sub(COMPACT, r"\1-\2-\3 \4:\5:\6\7", text, flags=re.IGNORECASE)
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?=[ t]|$)", r"\1-\2-\3", text)
    text = re.sub(r"(?<=\d )(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", text)
    if clock := _CLOCK.search(text):
        time, text = _time_of_day(clock), f"{text[: clock.start()]} {text[clock.end() :]}".strip()
    else:
        # Without a clock, a lone last digit is more likely a cut line than a day.
        time = None if re.fullmatch(r"\d{4}-\d\d-\d", text) else Reading(0)
    if time is None:
        return {}
    return {order: time._replace(seconds=days * DAY_SECONDS + time.seconds) for order, days in _days(text).items()}


def is_time(text: str) -> bool:
    if not 5 <= len(text) < 80 or not _DIGIT.search(text):
        return False
    # On the hour, most times of a log have been read before.
    return bool(readings(_MINUTE_AND_SECOND.sub(":00:00", text)))


def evident_order(batches: Iterable[Iterable[str]]) -> str | None:
    """The one date order that fits the first of these batches of dates, or as many as it takes to leave one."""
    fitting = {"dmy", "mdy", "ymd"}
    for batch in batches:
        fitting.intersection_update(*(ways for ways in map(readings, batch) if ways.keys() - {None}))
        if len(fitting) <= 1:
            return next(iter(fitting), None)
    return None


def zone(name: str) -> tzinfo:
    """A zone by its IANA name, or a fixed offset such as +08:00."""
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := re.fullmatch(f"(?:UTC|GMT)?{_OFFSET}", name, re.IGNORECASE):
        return timezone(timedelta(seconds=_offset_seconds(offset)))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        from difflib import get_close_matches
        from zoneinfo import available_timezones

        near = get_close_matches(name.title(), available_timezones(), n=1) or ["Europe/Berlin"]
        raise WaterspoutError(f"--tz {name!r} is no time zone. Give a name such as {near[0]}, or +08:00.") from None


def _number(text: str) -> Reading | None:
    if re.match(EPOCH, text):
        return Reading(int(text[:10]), 0)
    if re.fullmatch(r"[6-9]\d{8}(?:\.\d+)?|[1-9]\.\d{9,}e\+?0?9", text):
        return Reading(int(float(text)), 0)
    if re.match(SPREADSHEET_DAYS, text):
        return Reading(round((float(text.replace(",", ".")) - SPREADSHEET_DAYS_TO_1970) * DAY_SECONDS))
    return None


def _time_of_day(clock: re.Match[str]) -> Reading | None:
    hour = int(clock["hour"])
    if hour > (12 if clock["half"] else 23):
        return None
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    seconds = hour * 3600 + int(clock["minute"] or 0) * 60 + min(int(clock["second"] or 0), LAST_SECOND)
    if clock["sign"]:
        return Reading(seconds, _offset_seconds(clock))
    if clock["name"] in ("z", "utc", "gmt", "ut"):
        return Reading(seconds, 0)
    return Reading(seconds, None, clock["name"] and clock["name"].upper())


def _offset_seconds(offset: re.Match[str]) -> int:
    return int(f"{offset['sign']}1") * (int(offset["hours"]) * 3600 + int(offset["minutes"] or 0) * 60)


def _days(text: str) -> dict[str | None, int]:
    """Days since 1970, by date order."""
    if not (match := _DATE.fullmatch(text)):
        return {}
    first, separator, second, third = match.groups()
    if first.isalpha():
        orders = ["mdy"]
    elif len(first) == 4:
        orders = ["ymd"]
    elif second.isalpha():
        orders = ["dmy"]
    else:
        orders = ["dmy", "mdy"] if len(third) == 4 or separator.startswith(".") else ["dmy", "mdy", "ymd"]
    found: dict[str | None, int] = {}
    for order in orders:
        part = dict(zip(order, (first, second, third), strict=True))
        with suppress(ValueError):
            year = int(part["y"]) + (0 if len(part["y"]) != 2 else 2000 if int(part["y"]) < 70 else 1900)
            month = _MONTHS.index(part["m"][:3]) + 1 if part["m"].isalpha() else int(part["m"])
            if 1970 <= year < 3000:
                found[order if len(orders) > 1 else None] = (date(year, month, int(part["d"])) - _FIRST_DAY).days
    if separator.startswith(".") and len(third) == 4 and "dmy" in found:
        found[None] = found["dmy"]
    return found
