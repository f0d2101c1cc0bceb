"""Notices when rows flood a worker, so that it does nothing but run Python on them.

Its speed then hangs on the CPU's cache, which long queues and short turns at the GIL both empty. At any other time
those are what is wanted: long queues let the pauses of different hooks overlap, and short turns keep latency low.
"""

import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

# Beside a busy thread, each hop waits one turn for the GIL, so Python's own 5 ms would dominate latency.
# But every waiting thread wakes this often, so a worker with many executors needs longer.
_LEAST_TURN_SECONDS, _TURN_SECONDS_PER_EXECUTOR, _LONG_TURN_SECONDS = 0.0005, 0.0002, 0.005
_FLOOD_CALLS_PER_SECOND = 200_000
_FLOOD_CORE_SHARE = 0.75
# An executor that is this busy with so few calls waits for a service or runs a library, and long turns would starve it.
_BUSY_SHARE, _FEW_CALLS_PER_SECOND = 0.6, 20_000
_MOST_DOUBTING_REVIEWS = 32


class Load(NamedTuple):
    """What an executor has done so far."""

    row_calls: int = 0
    busy_seconds: float = 0


class FloodWatch:
    def __init__(self, executors: int) -> None:
        self.is_flooded = False
        turn_seconds = _TURN_SECONDS_PER_EXECUTOR * executors
        self._short_turn_seconds = min(max(turn_seconds, _LEAST_TURN_SECONDS), _LONG_TURN_SECONDS)
        self._loads: Sequence[Load] = [Load()] * executors
        self._reviewed_at, self._cpu_seconds = time.monotonic(), time.process_time()
        self._reviews_in_flood = self._doubting_reviews = 0
        sys.setswitchinterval(self._short_turn_seconds)

    def review(self, loads: Sequence[Load]) -> None:
        """Runs a few times a second."""
        self._reviews_in_flood = self._reviews_in_flood + 1 if self._looks_flooded(loads) else 0
        is_flooded = self._reviews_in_flood > self._doubting_reviews
        if is_flooded != self.is_flooded:
            sys.setswitchinterval(_LONG_TURN_SECONDS if is_flooded else self._short_turn_seconds)
        if self.is_flooded and is_flooded:
            self._doubting_reviews //= 2
        elif self.is_flooded:
            # Our own settings may have ended it, so they wait ever longer for their next try.
            self._doubting_reviews = min(2 * self._doubting_reviews + 1, _MOST_DOUBTING_REVIEWS)
        self.is_flooded = is_flooded

    def _looks_flooded(self, loads: Sequence[Load]) -> bool:
        now, cpu_seconds = time.monotonic(), time.process_time()
        seconds, used_seconds = now - self._reviewed_at, cpu_seconds - self._cpu_seconds
        recent = [
            Load(new.row_calls - old.row_calls, new.busy_seconds - old.busy_seconds)
            for new, old in zip(loads, self._loads, strict=True)
        ]
        self._loads, self._reviewed_at, self._cpu_seconds = loads, now, cpu_seconds
        slow = [load for load in recent if load.row_calls < _FEW_CALLS_PER_SECOND * seconds]
        return (
            used_seconds >= _FLOOD_CORE_SHARE * seconds
            and sum(load.row_calls for load in recent) >= _FLOOD_CALLS_PER_SECOND * seconds
            and all(load.busy_seconds < _BUSY_SHARE * seconds for load in slow)
        )
