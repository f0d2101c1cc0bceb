"""Windows of so many tuples."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from waterspout import Tuple, canonical_key
from waterspout.bolts.buffers.store import Buffers, Entry, Result
from waterspout.bolts.window_shapes import Sliding


class CountBuffers(Buffers):
    """Only a key's oldest window has a buffer. When that closes, its last tuples begin the next."""

    def __init__(self, shape: Sliding) -> None:
        super().__init__()
        self._shape = shape
        self._waiting: dict[Any, list[Entry]] = defaultdict(list)

    def add(self, key: Any, values: tuple[Any, ...], blank: Tuple) -> Result | None:
        """Returns the window that this tuple completes."""
        key = canonical_key(key)
        count = self._counts[key] = self._counts.get(key, 0) + 1
        self._waiting[key].append((count - 1, values, blank))
        if count % self._shape.step:
            return None
        number = self._shape.first_number(count - 1)
        entries = self._take(key, number) + self._waiting.pop(key)
        self._counted.add(key)
        if shared := self._shape.length - self._shape.step:
            # A checkpoint may hold buffers for the later windows too.
            self._take(key, number + 1)
            self.shelves[number + 1].extend(key, entries[-shared:])
        return self._shape.start_of(count), count, {key: entries}

    def _shelve(self) -> None:
        for key, entries in self._waiting.items():
            self.shelves[self._shape.first_number(entries[0][0])].extend(key, entries)
        self._counted.update(self._waiting)
        self._waiting.clear()

    def _unsent_results(self) -> Iterator[Result]:
        shape = self._shape
        for key, count in self._counts.items():
            first = shape.first_number(count)
            if (entries := self._buffer(key, first)) and key not in self.shelves[first].sent:
                for end in map(shape.end, range(first, shape.last_number(count - 1) + 1)):
                    start = shape.start_of(end)
                    yield start, end, {key: entries[start - count :]}
