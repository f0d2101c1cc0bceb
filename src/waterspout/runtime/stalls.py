"""Tells the bolts that go by event time when an executor before them is stalled, so that it isn't taken for idle."""

from collections.abc import Sequence

from waterspout.core.messages import Stalled
from waterspout.core.placement import Seat
from waterspout.runtime.host import Host

# Shorter ones don't count, or a bolt that is always slow would keep a silent input from ever becoming idle.
_LEAST_STALL_SECONDS = 0.25


class StallWatch:
    def __init__(self, host: Host, seat: Seat, listeners: Sequence[Seat]) -> None:
        self._host = host
        self._seat = seat
        self._listeners = listeners
        self._progress: int | None = None
        self._since = 0.0

    def review(self, is_held_up: bool, progress: int) -> None:
        """Runs several times a second. `progress` changes whenever the executor gets on."""
        now = self._host.clock()
        if not is_held_up or progress != self._progress:
            self._progress, self._since = progress, now
        elif (seconds := now - self._since) >= _LEAST_STALL_SECONDS:
            for listener in self._listeners:
                self._host.send(self._seat.executor, listener.executor, Stalled(self._seat.tasks, seconds))
