"""Windows of seconds, and sessions. They close as the horizon moves on."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from math import gcd
from typing import Any

from waterspout import canonical_key
from waterspout.bolts.buffers.store import Buffers, Entry, Result, time_of
from waterspout.bolts.window_shapes import Session, Sliding


class TimeBuffers(Buffers):
    """Tuples wait by *pane*: a stretch of time in which no window starts or ends."""

    def __init__(self, pane_micros: int) -> None:
        super().__init__()
        self._pane_micros = pane_micros
        self._waiting: dict[int, dict[Any, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        self._agenda: list[int] = []
        """A heap of the numbers that can still get tuples."""

    def add(self, key: Any, entry: Entry) -> None:
        self._waiting[entry[0] // self._pane_micros][key if type(key) is str else canonical_key(key)].append(entry)

    def close_until(self, horizon: int) -> Iterator[Result]:
        raise NotImplementedError

    def restore(self, piece: Any, groups: range | None) -> None:
        super().restore(piece, groups)
        self._agenda = sorted(self.shelves)

    def _numbers_of(self, pane: int) -> Iterable[int]:
        raise NotImplementedError

    def _shelve(self) -> None:
        for pane, by_key in self._waiting.items():
            for number in self._numbers_of(pane):
                if number not in self.shelves:
                    heappush(self._agenda, number)
                extend = self.shelves[number].extend
                for key, entries in by_key.items():
                    extend(key, entries)
        self._waiting.clear()

    def _numbers_before(self, limit: int) -> Iterator[int]:
        """Takes them off the agenda, in order."""
        self._shelve()
        while self._agenda and self._agenda[0] < limit:
            yield heappop(self._agenda)


class SlidingBuffers(TimeBuffers):
    def __init__(self, shape: Sliding) -> None:
        super().__init__(gcd(shape.length, shape.step))
        self._shape = shape

    def close_until(self, horizon: int) -> Iterator[Result]:
        for number in self._numbers_before(self._shape.first_number(horizon)):
            yield self._result(number)
            shelf = self.shelves.pop(number)
            self._closed += [(key, number) for key in shelf.buffers if shelf.changed.get(key) != 0]

    def _numbers_of(self, pane: int) -> Iterable[int]:
        micros = pane * self._pane_micros
        return range(self._shape.first_number(micros), self._shape.last_number(micros) + 1)

    def _unsent_results(self) -> Iterator[Result]:
        return map(self._result, sorted(self.shelves))

    def _result(self, number: int) -> Result:
        end = self._shape.end(number)
        return self._shape.start_of(end), end, self.shelves[number].unsent()


class SessionBuffers(TimeBuffers):
    """A buffer is a cell. A session closes with its last cell, which the cells before it wait for."""

    def __init__(self, shape: Session) -> None:
        super().__init__(shape.gap_micros)
        self._gap = shape.gap_micros
        self._complete: deque[tuple[int, Any, int]] = deque()
        """The last time, key and number of the cells that can get no more tuples, in order."""

    def close_until(self, horizon: int) -> Iterator[Result]:
        for number in self._numbers_before(horizon // self._gap):
            self._complete += self._cells(number)
        while self._complete and self._complete[0][0] < horizon - self._gap:
            last, key, number = self._complete.popleft()
            numbers = self._session_ending_in(last, key, number)
            yield from self._result(last, key, numbers)
            for number in numbers:
                self._take(key, number)

    def _numbers_of(self, pane: int) -> Iterable[int]:
        return (pane,)

    def _unsent_results(self) -> Iterator[Result]:
        for shelf_number in sorted(self.shelves):
            for last, key, number in self._cells(shelf_number):
                yield from self._result(last, key, self._session_ending_in(last, key, number))

    def _cells(self, number: int) -> list[tuple[int, Any, int]]:
        cells = [(max(map(time_of, buffer)), key, number) for key, buffer in self.shelves[number].buffers.items()]
        return sorted(cells, key=time_of)

    def _session_ending_in(self, last: int, key: Any, number: int) -> range:
        """The numbers of its cells. There are none if the next cell carries the session on."""
        if (later := self._buffer(key, number + 1)) and min(map(time_of, later)) - last <= self._gap:
            return range(0)
        first = number
        while earlier := self._buffer(key, first - 1):
            if min(map(time_of, self.shelves[first].buffers[key])) - max(map(time_of, earlier)) > self._gap:
                break
            first -= 1
        return range(first, number + 1)

    def _result(self, last: int, key: Any, numbers: range) -> Iterator[Result]:
        entries, is_sent = [], True
        for shelf in map(self.shelves.__getitem__, numbers):
            entries += shelf.buffers[key]
            is_sent &= key in shelf.sent
        if not is_sent:
            yield min(map(time_of, entries)), last, {key: entries}
