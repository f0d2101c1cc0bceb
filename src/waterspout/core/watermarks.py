"""Event time as a bolt executor sees it: the least of its senders' times, leaving out the idle ones."""

from collections.abc import Callable, Iterable
from datetime import date, datetime
from math import inf, isfinite
from numbers import Real
from typing import Any

from waterspout.model.errors import WaterspoutError

_EPOCH = datetime(1970, 1, 1)


class Watermarks:
    def __init__(self, sender_tasks: Iterable[int], idle_seconds: float, now: float) -> None:
        self.current = -inf
        self.next_idle_at = inf
        """When a sender that holds the watermark back will count as idle."""
        self._idle_seconds = idle_seconds
        self._times = dict.fromkeys(sender_tasks, -inf)
        self._heard_at = dict.fromkeys(self._times, now)
        self._newest = -inf

    def hear(self, task: int, time: float | None, now: float) -> None:
        if task in self._times:
            self._heard_at[task] = now
            if time is not None:
                self._times[task] = max(self._times[task], time)
                self._newest = max(self._newest, time)

    def advance(self, now: float, has_queued: Callable[[int], bool]) -> float | None:
        """The new watermark, if it moved. When every sender is idle it is the newest time of any."""
        self.next_idle_at = inf
        least = self._newest
        if least <= self.current:
            return None
        for task, time in self._times.items():
            if time < self._newest:
                if has_queued(task):
                    self._heard_at[task] = now
                if (idle_at := self._heard_at[task] + self._idle_seconds) > now:
                    least = min(least, time)
                    self.next_idle_at = min(self.next_idle_at, idle_at)
        if least <= self.current:
            return None
        self.current = least
        return least


def event_seconds(time: Any) -> float:
    """An event time as seconds since the epoch. A date or datetime without a zone is read as UTC."""
    if isinstance(time, datetime):
        return time.timestamp() if time.utcoffset() is not None else (time - _EPOCH).total_seconds()
    # `Real` alone would do, but it is slow to check.
    if isinstance(time, (float, int, Real)) and isfinite(time):
        return float(time)
    if isinstance(time, date):
        return (time - _EPOCH.date()).total_seconds()
    raise WaterspoutError(f"{time!r:.200} is no event time. Use seconds since the epoch, a date or a datetime.")
