"""Merges partitions by their messages' timestamps. It has no I/O and no clock.

- Each partition keeps its own order, so a message counts as no older than those held before it.
- A message leaves once no partition with a backlog can bring an earlier one. Others are not waited for.
- Messages of one millisecond are spread in proportion to each partition's number of them, since a quick backfill
  puts hours of events into few milliseconds. So a millisecond leaves whole, unless it is too big to hold.
"""

from collections.abc import Hashable, Mapping, Sequence, Sized
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

P = TypeVar("P", bound=Hashable)
M = TypeVar("M", bound=Sized)

HELD_BYTES = 64 * 2**20
MESSAGE_OVERHEAD_BYTES = 300


class _Queue(Generic[M]):
    def __init__(self) -> None:
        self.messages: list[M] = []
        self.times: NDArray[np.int64] = np.empty(0, np.int64)
        self.size_bytes = 0

    def extend(self, messages: Sequence[M], times: Sequence[int]) -> None:
        self.messages += messages
        self.times = np.concatenate([self.times, np.array(times, np.int64)])
        self.size_bytes += _size_bytes(messages)

    def take(self, count: int) -> list[M]:
        taken = self.messages[:count]
        del self.messages[:count]
        self.times = self.times[count:]
        self.size_bytes -= _size_bytes(taken)
        return taken


class Merge(Generic[P, M]):
    """If nothing is added to the partitions in `paused`, it holds at most twice `most_bytes` and one round's more."""

    def __init__(self, most_bytes: int = HELD_BYTES) -> None:
        self.paused: set[P] = set()
        self._most_bytes = most_bytes
        self._queues: dict[P, _Queue[M]] = {}

    def holds(self, partition: P) -> bool:
        return partition in self._queues

    def add(self, partition: P, messages: Sequence[M], times: Sequence[int]) -> None:
        if messages:
            self._queues.setdefault(partition, _Queue()).extend(messages, times)

    def release(self, backlogs: Mapping[P, int]) -> list[M]:
        """What may leave now, in order. `backlogs` says how many offsets are known to be unread, where any are."""
        can_choose = self._queues and backlogs.keys() <= self._queues.keys()
        released = self._take_in_order(backlogs) if can_choose else []
        self._choose_paused(len(self._queues.keys() | backlogs.keys()))
        return released

    def _take_in_order(self, backlogs: Mapping[P, int]) -> list[M]:
        times = {partition: np.maximum.accumulate(queue.times) for partition, queue in self._queues.items()}
        horizon = min((times[partition][-1] for partition in backlogs), default=None)
        unfinished = {partition: count for partition, count in backlogs.items() if times[partition][-1] == horizon}
        places = {partition: _places_in_ties(held, unfinished.get(partition, 0)) for partition, held in times.items()}
        last_place = -1.0
        if unfinished and unfinished.keys() <= self.paused:
            last_place = min(places[partition][-1] for partition in unfinished)
        messages: list[M] = []
        for partition, held in times.items():
            count = len(held)
            if horizon is not None:
                count = int(np.count_nonzero((held < horizon) | (held == horizon) & (places[partition] <= last_place)))
            messages += self._queues[partition].take(count)
            times[partition], places[partition] = held[:count], places[partition][:count]
        self._queues = {partition: queue for partition, queue in self._queues.items() if queue.messages}
        order = np.lexsort((np.concatenate(list(places.values())), np.concatenate(list(times.values()))))
        return list(map(messages.__getitem__, order.tolist()))

    def _choose_paused(self, partition_count: int) -> None:
        # A pause throws away what the client has fetched ahead, so it comes late and lasts.
        sizes = {partition: queue.size_bytes for partition, queue in self._queues.items()}
        is_full, share = sum(sizes.values()) > self._most_bytes, self._most_bytes / max(partition_count, 1)
        self.paused = {
            partition
            for partition, size in sizes.items()
            if (size > share / 2 if partition in self.paused else is_full and size > share)
        }


def _places_in_ties(times: NDArray[np.int64], unread: int) -> NDArray[np.float64]:
    """Each message's place among those of its time, from 0 to 1. The `unread` are taken to share the last time."""
    firsts = np.concatenate([[0], np.flatnonzero(times[1:] != times[:-1]) + 1])
    counts = np.diff(firsts, append=len(times))
    sizes = np.diff(firsts, append=len(times) + unread)
    places: NDArray[np.float64] = (np.arange(len(times)) - firsts.repeat(counts) + 0.5) / sizes.repeat(counts)
    return places


def _size_bytes(messages: Sequence[Sized]) -> int:
    return sum(map(len, messages)) + MESSAGE_OVERHEAD_BYTES * len(messages)
