"""How a worker's threads share the GIL and the cores.

A thread is *tight* while it calls hooks so often that it must be running Python. Tight threads can only take turns,
and every turn costs them their cache. Any other thread may be waiting on a socket, in a library that uses all cores,
or starting processes, so it is never restricted.
"""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

# Beside a busy thread, each hop waits one turn for the GIL, so Python's own 5 ms would dominate latency.
# But every waiting thread wakes this often, so a worker with many executors needs longer.
_LEAST_TURN_SECONDS, _TURN_SECONDS_PER_EXECUTOR, _LONG_TURN_SECONDS = 0.0005, 0.0002, 0.005
_TIGHT_CALLS_PER_SECOND = 50_000
_FLOODED_CALLS_PER_SECOND = 300_000
# A worker that gets less of a core has time to spare, or shares the core with a stranger.
_BUSY_SHARE = 0.55


class Load(NamedTuple):
    """What an executor has done."""

    row_calls: float = 0
    busy_seconds: float = 0


def home_cores(workers: int) -> list[int | None]:
    """A core for each of this machine's workers, or None for each if they don't match in number."""
    cores: list[int | None] = [*os.sched_getaffinity(0)] if sys.platform == "linux" else []
    if len(cores) != workers:
        return [None] * workers
    # The first workers are often the busiest, so those of different topologies shouldn't meet.
    first = os.getpid() % workers
    return cores[first:] + cores[:first]


class Scheduler:
    """Threads go by their native ids."""

    def __init__(self, executors: int, home_core: int | None) -> None:
        self._short_turn_seconds = min(
            max(_TURN_SECONDS_PER_EXECUTOR * executors, _LEAST_TURN_SECONDS), _LONG_TURN_SECONDS
        )
        self._home_core = home_core
        self._at_home: set[int] = set()
        self._loads: Mapping[int, Load] = {}
        self._reviewed_at, self._cpu_seconds = time.monotonic(), time.process_time()
        self._turns_are_long = False
        sys.setswitchinterval(self._short_turn_seconds)

    def review(self, loads: Mapping[int, Load], services: Iterable[int]) -> None:
        """Takes each executor's load so far, and the engine's own threads."""
        now, cpu_seconds = time.monotonic(), time.process_time()
        seconds = now - self._reviewed_at
        rates = {
            thread: Load(
                *((new - old) / seconds for new, old in zip(load, self._loads.get(thread, Load()), strict=True))
            )
            for thread, load in loads.items()
        }
        is_busy = cpu_seconds - self._cpu_seconds >= _BUSY_SHARE * seconds
        tight = {thread for thread, rate in rates.items() if is_busy and rate.row_calls >= _TIGHT_CALLS_PER_SECOND}
        self._loads, self._reviewed_at, self._cpu_seconds = loads, now, cpu_seconds
        self._size_turns(tight, rates)
        if self._home_core is not None:
            self._keep_home(self._home_core, tight.union(services) if tight else set())

    def _size_turns(self, tight: set[int], rates: Mapping[int, Load]) -> None:
        """In a flood, queues decide the latency, so turns may be long unless that would starve another thread."""
        is_flooded = sum(rates[thread].row_calls for thread in tight) >= _FLOODED_CALLS_PER_SECOND
        starves = any(rate.busy_seconds >= _BUSY_SHARE for thread, rate in rates.items() if thread not in tight)
        if self._turns_are_long != (are_long := is_flooded and not starves):
            self._turns_are_long = are_long
            sys.setswitchinterval(_LONG_TURN_SECONDS if are_long else self._short_turn_seconds)

    def _keep_home(self, core: int, threads: set[int]) -> None:
        """With a worker on every core, a thread woken on another's core would wait while its own stands idle."""
        for thread in threads ^ self._at_home:
            # The thread may have ended, or the core been taken from us. The main thread is never restricted.
            with suppress(OSError):
                os.sched_setaffinity(thread, {core} if thread in threads else os.sched_getaffinity(os.getpid()))
        self._at_home = threads
