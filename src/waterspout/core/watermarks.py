"""Event time as a bolt executor sees it: the least of the times on its trails, leaving out the idle ones."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from math import inf, isfinite
from numbers import Real
from typing import Any, TypeAlias

from waterspout.model.errors import WaterspoutError

Trail: TypeAlias = tuple[int, ...]
"""The tasks that a tuple has come through, its sender last. What a task emits by itself has that task alone."""

NO_TRAIL: Trail = ()
"""Of a restored time, which shows how far the sender had got, but not on which trail."""

_EPOCH = datetime(1970, 1, 1)
FIRST_SECOND = (datetime.min - _EPOCH).total_seconds()
"""A promise before this one says only that real ones will follow."""

# A sender's queue may hold a trail's next tuples, but not if so many of its parcels in a row have had none.
_MOST_MISSED_PARCELS = 1000


@dataclass(slots=True)
class _Heard:
    at: float
    parcel: int = 0
    time: float = -inf


class Watermarks:
    def __init__(self, trails: Mapping[int, Iterable[Trail]], idle_seconds: float, now: float) -> None:
        """`trails` are those to expect from each sending task."""
        self.current = -inf
        self.next_idle_at = inf
        """When a trail that holds the watermark back will count as idle."""
        self._idle_seconds = idle_seconds
        self._heard = {task: {trail: _Heard(now) for trail in expected} for task, expected in trails.items()}
        self._parcels = dict.fromkeys(trails, 0)
        self._newest = -inf

    def hear(self, task: int, promise: float | None, times: Mapping[Trail, float] | None, now: float) -> None:
        """Notes a parcel."""
        if (trails := self._heard.get(task)) is None:
            return
        self._parcels[task] += 1
        own = (task,)
        news = {own: promise} if promise is not None else times or {}
        if own in news and (promise is not None or own not in trails):
            # A promise speaks for all its trails, and a bolt that emits by itself may never use them.
            unused = [trail for trail, heard in trails.items() if promise is not None or not heard.parcel]
            for trail in set(unused) - {own}:
                del trails[trail]
        for trail, time in (news or dict.fromkeys(trails.keys() & {own}, -inf)).items():
            self._newest = max(self._newest, time)
            if trail != NO_TRAIL:
                earlier = trails[trail].time if trail in trails else -inf
                trails[trail] = _Heard(now, self._parcels[task], max(earlier, time))

    def advance(self, now: float, has_queued: Callable[[int], bool]) -> float | None:
        """The new watermark, if it moved. When every trail is idle it is the newest time of any."""
        self.next_idle_at = inf
        least = self._newest
        for task, trails in self._heard.items():
            if least <= self.current:
                break
            for heard in trails.values():
                if heard.time < least:
                    idle_at = heard.at + self._idle_seconds
                    if (
                        idle_at <= now
                        and has_queued(task)
                        and self._parcels[task] - heard.parcel < _MOST_MISSED_PARCELS
                    ):
                        idle_at = now + self._idle_seconds
                    if idle_at > now:
                        least, self.next_idle_at = heard.time, idle_at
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
