"""What a task tells its subscribers of event time: for each trail a promise, or else the newest time sent."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from waterspout.core.messages import Parcel
from waterspout.core.placement import Seat
from waterspout.core.watermarks import NO_TRAIL, Trail, event_seconds

# Times that stand still are repeated this often while tuples flow, or their trails would seem idle.
_REPEAT_SECONDS = 0.25


class EventTimes:
    def __init__(self, task: int, receivers: list[Seat], keeps_trails: bool, clock: Callable[[], float]) -> None:
        self._own: Trail = (task,)
        self._receivers = receivers
        self._restored_trail = NO_TRAIL if keeps_trails else self._own
        self._clock = clock
        self._times: dict[str, dict[Trail, float]] = {}
        """By subscriber."""
        self._promises: dict[Trail, float] = {}
        self._untold_times: dict[str, dict[Trail, float]] = {}
        self._untold_promises: dict[Trail, float] = {}
        self._tell_all_at = -inf

    def trail_after(self, input_trail: Trail) -> Trail:
        """The trail of what is emitted for such an input. It begins anew at a task that promises."""
        return self._own if self._own in self._promises else input_trail + self._own

    def promise(self, time: Any) -> None:
        self._record(self._promises, self._untold_promises, self._own, event_seconds(time))

    def repeat_promise(self) -> None:
        if self._own in self._promises:
            self._untold_promises[self._own] = self._promises[self._own]

    def relay(self, promises: Mapping[Trail, float]) -> None:
        """Passes on its senders' promises, unless it makes its own."""
        for trail, time in promises.items() if self._own not in self._promises else ():
            self._record(self._promises, self._untold_promises, trail + self._own, time)

    def note(self, bolt: str, input_trail: Trail, time: Any) -> None:
        """Tuples up to this time are on their way to the bolt."""
        trail = self.trail_after(input_trail)
        # What it emits by itself stems from its inputs, so their promises cover that too.
        is_promised = bool(self._promises) if trail == self._own else trail in self._promises
        if time is not None and time == time and not is_promised:
            self._note(bolt, trail, event_seconds(time))

    def add_to(self, parcels: dict[int, Parcel]) -> None:
        """Every executor hears of an advance, so that time moves on for those whose keys don't recur."""
        if parcels:
            self.repeat_promise()
        if not (self._untold_times or self._untold_promises):
            return
        times, promises, self._untold_times, self._untold_promises = self._untold_times, self._untold_promises, {}, {}
        if tells_all := (now := self._clock()) >= self._tell_all_at:
            self._tell_all_at = now + _REPEAT_SECONDS
        for seat in self._receivers:
            if (promises or seat.component in times) and (tells_all or seat.executor in parcels):
                parcel = parcels.setdefault(seat.executor, Parcel(self._own[0], [], 0, 0))
                parcel.times, parcel.promises = times.get(seat.component, {}), promises

    def snapshot(self) -> dict[str | None, float]:
        """How far it has got with each subscriber, or under None with all. After a restore time moves on from there."""
        if self._own in self._promises:
            return {None: self._promises[self._own]}
        bolts = {seat.component for seat in self._receivers}
        times = {bolt: [*self._times.get(bolt, {}).values(), *self._promises.values()] for bolt in sorted(bolts)}
        return {bolt: max(found) for bolt, found in times.items() if found}

    def restore(self, old_tasks: list[dict[str | None, float]]) -> None:
        """Its tuples may now be those of any of these tasks, so it is only as far as the slowest.

        A promise comes back as a plain time, since the code may no longer make any.
        """
        for bolt in {seat.component for seat in self._receivers}:
            times = [old.get(None, old.get(bolt)) for old in old_tasks]
            if (time := min((time for time in times if time is not None), default=None)) is not None:
                self._note(bolt, self._restored_trail, time)

    def _note(self, bolt: str, trail: Trail, time: float) -> None:
        self._record(self._times.setdefault(bolt, {}), self._untold_times.setdefault(bolt, {}), trail, time)

    def _record(self, newest: dict[Trail, float], untold: dict[Trail, float], trail: Trail, time: float) -> None:
        if time > newest.get(trail, -inf):
            newest[trail], self._tell_all_at = time, -inf
        untold[trail] = newest[trail]
