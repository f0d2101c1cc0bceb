"""What a task tells its subscribers of event time: its promise, or else the newest times that it has sent them."""

from math import inf
from typing import Any

from waterspout.core.messages import Parcel
from waterspout.core.placement import Seat
from waterspout.core.watermarks import NO_TRAIL, Trail, event_seconds


class EventTimes:
    def __init__(self, task: int, receivers: list[Seat], keeps_trails: bool) -> None:
        self._task = task
        self._receivers = receivers
        self._restored_trail = NO_TRAIL if keeps_trails else (task,)
        self._promise = self._told_promise = -inf
        self._newest: dict[str, dict[Trail, float]] = {}
        """By subscriber."""
        self._untold: dict[str, dict[Trail, float]] = {}
        self._advanced: set[str] = set()

    def promise(self, time: Any) -> None:
        self._promise = max(self._promise, event_seconds(time))

    def note(self, bolt: str, input_trail: Trail, time: Any) -> None:
        """Tuples up to this time are on their way to the bolt."""
        if time is not None and time == time:
            self._note(bolt, (*input_trail, self._task), event_seconds(time))

    def add_to(self, parcels: dict[int, Parcel]) -> None:
        """Every executor hears of an advance, so that time moves on for those whose keys don't recur."""
        if self._promise > self._told_promise:
            self._told_promise = self._promise
            for seat in self._receivers:
                self._parcel(parcels, seat).promise = self._promise
        if self._untold:
            for seat in self._receivers if self._promise == -inf else ():
                if seat.component in self._advanced or seat.executor in parcels:
                    self._parcel(parcels, seat).times = self._untold.get(seat.component)
            self._untold, self._advanced = {}, set()

    def snapshot(self) -> dict[str | None, float]:
        """By subscriber, and the promise under None. With these, time moves on after a restore with no tuple."""
        times: dict[str | None, float] = {bolt: max(trails.values()) for bolt, trails in self._newest.items()}
        return times if self._promise == -inf else times | {None: self._promise}

    def restore(self, old_tasks: list[dict[str | None, float]]) -> None:
        """Its tuples may now be those of any of these tasks, so it is only as far as the slowest."""
        for bolt in set().union(*old_tasks):
            time = min(times[bolt] for times in old_tasks if bolt in times)
            if bolt is None:
                self._promise = time
            else:
                self._note(bolt, self._restored_trail, time)

    def _note(self, bolt: str, trail: Trail, time: float) -> None:
        newest = self._newest.setdefault(bolt, {})
        if time > newest.get(trail, -inf):
            newest[trail] = time
            self._advanced.add(bolt)
        self._untold.setdefault(bolt, {})[trail] = newest[trail]

    def _parcel(self, parcels: dict[int, Parcel], seat: Seat) -> Parcel:
        return parcels.setdefault(seat.executor, Parcel(self._task, [], 0, 0))
