"""The date ranges of the dashboard, and the points of its charts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, Self

_MOST_DAYS_BY_HOUR = 2
_MOST_DAYS_BY_DAY = 400
_HOUR_SECONDS = 3600

Unit = Literal["hour", "day", "month"]


@dataclass(frozen=True)
class Period:
    """Both days are inside it."""

    since: date
    until: date

    @property
    def days(self) -> int:
        return (self.until - self.since).days + 1

    @property
    def unit(self) -> Unit:
        """What one point of its chart stands for."""
        return "hour" if self.days <= _MOST_DAYS_BY_HOUR else "day" if self.days <= _MOST_DAYS_BY_DAY else "month"

    def shifted(self, lengths: int) -> Self | None:
        """None if that leaves the calendar."""
        try:
            step = timedelta(self.days * lengths)
            return type(self)(self.since + step, self.until + step)
        except OverflowError:
            return None


def between(since: date | None, until: date | None, whole: Period) -> Period:
    """An open end is that of `whole`, as far as the other end allows."""
    first = since or min(whole.since, until or date.max)
    return Period(first, until or max(whole.until, first))


def presets(whole: Period) -> dict[str, Period]:
    """Ranges count back from the last day with views, since a log may be years old."""

    def last(days: int) -> Period:
        return Period(date.fromordinal(max(1, whole.until.toordinal() - days + 1)), whole.until)

    month = Period(whole.until.replace(day=1), whole.until)
    return {"day": last(1), "7d": last(7), "30d": last(30), "month": month, "year": last(365), "all": whole}


def plotted(rows: Iterable[dict[str, Any]], period: Period, unit: Unit, fields: Sequence[str]) -> dict[str, list[int]]:
    """Columns with a value for every hour, day or month of the period. In `times`, the log's clock is taken as UTC."""
    sums: dict[int, Counter[str]] = defaultdict(Counter)
    for row in rows:
        day = date.fromisoformat(row["date"])
        time = _midnight(day.replace(day=1) if unit == "month" else day) + row.get("hour", 0) * _HOUR_SECONDS
        sums[time].update({field: row[field] for field in fields})
    times = _times(period, unit)
    return {"times": times} | {field: [sums[time][field] for time in times] for field in fields}


def _times(period: Period, unit: Unit) -> list[int]:
    if unit == "month":
        first, last = (day.year * 12 + day.month - 1 for day in (period.since, period.until))
        return [_midnight(date(month // 12, month % 12 + 1, 1)) for month in range(first, last + 1)]
    start, hours = _midnight(period.since), 1 if unit == "hour" else 24
    return [start + hour * _HOUR_SECONDS for hour in range(0, period.days * 24, hours)]


def _midnight(day: date) -> int:
    return int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())
