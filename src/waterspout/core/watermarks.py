"""Event time as a bolt executor sees it: the least of the times on its trails, leaving out the idle ones.

A trail is idle once it has been silent for a while, but only a silence of its source counts:

- Its clock stands still while a task that feeds it is stalled, and while its sender's parcels wait here.
- When a source speaks after all its trails were idle, all of them wake, since another may bring earlier times.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain
from math import inf, isfinite
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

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
_LOOK_AGAIN_SECONDS = 0.1


class Upstream(NamedTuple):
    """What lies before the first task of a trail."""

    tasks: frozenset[int]
    spouts: frozenset[str]
    """With the task's own component, if that is one."""


@dataclass(slots=True)
class _Heard:
    at: float
    parcel: int = 0
    time: float = -inf
    excused_until: float = -inf


class Watermarks:
    def __init__(
        self,
        trails: Mapping[int, Iterable[Trail]],
        upstream_of: Callable[[int], Upstream],
        idle_seconds: float,
        now: float,
    ) -> None:
        """`trails` are those to expect from each sending task."""
        self.current = -inf
        self.next_idle_at = inf
        """When a trail that holds the watermark back will count as idle."""
        self._upstream_of = upstream_of
        self._idle_seconds = idle_seconds
        self._heard = {task: {trail: _Heard(now) for trail in expected} for task, expected in trails.items()}
        self._parcels = dict.fromkeys(trails, 0)
        self._newest = -inf

    def hear(self, task: int, times: Mapping[Trail, float], promises: Mapping[Trail, float], now: float) -> None:
        """Notes a parcel."""
        if (trails := self._heard.get(task)) is None:
            return
        self._parcels[task] += 1
        for trail, time in chain(times.items(), promises.items()):
            self._newest = max(self._newest, time)
            if trail == NO_TRAIL:
                continue
            if (heard := trails.get(trail)) is None:
                # A promise speaks for the trails that lead to its maker. One who emits by itself may never use them.
                for longer in [other for other in trails if other[-len(trail) :] == trail]:
                    if trail in promises or not trails[longer].parcel:
                        del trails[longer]
                heard = trails[trail] = _Heard(now)
            elif self._is_idle(heard, now):
                self._wake_with(trail, now)
            heard.at, heard.parcel, heard.time = now, self._parcels[task], max(heard.time, time)

    def excuse(self, tasks: range, since: float, until: float) -> None:
        """These tasks have been stalled for this time."""
        for trail, heard in self._trails():
            is_fed = any(task in tasks for task in trail) or tasks[0] in self._upstream_of(trail[0]).tasks
            if is_fed and not self._is_idle(heard, since):
                heard.at += max(0, until - max(since, heard.at, heard.excused_until))
                heard.excused_until = until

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
                        idle_at = now + _LOOK_AGAIN_SECONDS
                    if idle_at > now:
                        least, self.next_idle_at = heard.time, idle_at
        if least <= self.current:
            return None
        self.current = least
        return least

    def _trails(self) -> Iterator[tuple[Trail, _Heard]]:
        return chain.from_iterable(trails.items() for trails in self._heard.values())

    def _is_idle(self, heard: _Heard, now: float) -> bool:
        return heard.at + self._idle_seconds <= now

    def _wake_with(self, woken: Trail, now: float) -> None:
        spouts = self._upstream_of(woken[0]).spouts
        kin = [heard for trail, heard in self._trails() if spouts & self._upstream_of(trail[0]).spouts]
        if all(self._is_idle(heard, now) for heard in kin):
            for heard in kin:
                heard.at = now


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
