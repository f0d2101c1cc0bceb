"""Keeps a worker's busiest Python threads on one core, when a topology has a worker for every core.

Threads that take turns at the GIL are otherwise woken on another worker's core, where they wait while their own
stands idle. Only threads that call hooks very often are kept: they can't run side by side anyway. Any other may be
in a library that uses all cores, or start processes, which would inherit the restriction.
"""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

_LEAST_CALLS_PER_SECOND = 50_000
# A worker that gets less of its core has time to spare, or shares the core with a stranger.
_LEAST_SHARE = 0.55


def home_cores(workers: int) -> list[int | None]:
    """A core for each of this machine's workers, or None for each if they don't match in number."""
    cores: list[int | None] = [*os.sched_getaffinity(0)] if hasattr(os, "sched_getaffinity") else []
    if len(cores) != workers:
        return [None] * workers
    # The first workers are often the busiest, so those of different topologies shouldn't meet.
    first = os.getpid() % workers
    return cores[first:] + cores[:first]


class Affinity:
    def __init__(self, home_core: int) -> None:
        self._home = {home_core}
        self._anywhere = os.sched_getaffinity(0)
        self._kept: set[int] = set()
        self._calls: Mapping[int, int] = {}
        self._reviewed_at, self._cpu_seconds = time.monotonic(), time.process_time()

    def review(self, calls: Mapping[int, int], services: Iterable[int]) -> None:
        """Takes each executor's hook calls so far, and the threads that serve them. Threads go by native id."""
        now, cpu_seconds = time.monotonic(), time.process_time()
        seconds, kept = now - self._reviewed_at, set()
        if cpu_seconds - self._cpu_seconds >= _LEAST_SHARE * seconds:
            least = _LEAST_CALLS_PER_SECOND * seconds
            kept = {thread for thread, count in calls.items() if count - self._calls.get(thread, 0) >= least}
        if kept:
            kept.update(services)
        for thread in kept ^ self._kept:
            # The thread may have ended, or the core been taken from us.
            with suppress(OSError):
                os.sched_setaffinity(thread, self._home if thread in kept else self._anywhere)
        self._kept, self._calls, self._reviewed_at, self._cpu_seconds = kept, calls, now, cpu_seconds
