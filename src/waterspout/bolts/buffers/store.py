"""Holds the buffers, and stores what was added to them since the last checkpoint."""

from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, TypeAlias

from waterspout import Tuple, canonical_key, key_group

Entry: TypeAlias = tuple[int, tuple[Any, ...], Tuple]
"""A time or position, the plain values, and a blank tuple of their class. That pickles far faster than a `Tuple`."""
Result: TypeAlias = tuple[int, int, dict[Any, list[Entry]]]
"""A start, an end, and the entries of each key that has that window."""

time_of = itemgetter(0)


class _Shelf:
    """The buffers that have one number, by key."""

    def __init__(self) -> None:
        self.buffers: dict[Any, list[Entry]] = defaultdict(list)
        self.changed: dict[Any, int] = {}
        """The keys that the next checkpoint must store, each with how many of its entries are stored already."""
        self.sent: set[Any] = set()
        """The keys whose buffers an earlier end of input has emitted as they are now."""

    def extend(self, key: Any, entries: list[Entry]) -> None:
        buffer = self.buffers[key]
        self.changed.setdefault(key, len(buffer))
        self.sent.discard(key)
        buffer += entries

    def unsent(self) -> dict[Any, list[Entry]]:
        if not self.sent:
            return self.buffers
        return {key: buffer for key, buffer in self.buffers.items() if key not in self.sent}


class Buffers:
    """A `Store`. The version of its format is that of `Progress`, which is restored before it."""

    def __init__(self) -> None:
        self.shelves: dict[int, _Shelf] = defaultdict(_Shelf)
        self._closed: list[tuple[Any, int]] = []
        """The key and number of each stored buffer that has gone since."""
        self._counts: dict[Any, int] = {}
        """For windows by count, how many tuples each key has had."""
        self._counted: set[Any] = set()

    def open_results(self) -> Iterator[Result]:
        """Of the open windows that have changed since the last call."""
        self._shelve()
        yield from self._unsent_results()
        for shelf in self.shelves.values():
            for key, buffer in shelf.unsent().items():
                shelf.changed.setdefault(key, len(buffer))
                shelf.sent.add(key)

    def snapshot(self, full: bool) -> Any:
        self._shelve()
        grown = []
        for number, shelf in self.shelves.items():
            for key, start in (dict.fromkeys(shelf.buffers, 0) if full else shelf.changed).items():
                grown.append(((key, number), shelf.buffers[key][start:], key in shelf.sent))
            shelf.changed.clear()
        counts = self._counts if full else {key: self._counts[key] for key in self._counted}
        piece = [] if full else self._closed, grown, counts
        self._closed, self._counted = [], set()
        return piece if any(piece) else None

    def restore(self, piece: Any, groups: range | None) -> None:
        def is_own(key: Any) -> bool:
            return groups is None or key_group(key) in groups

        closed, grown, counts = piece
        for key, number in closed:
            self._take(canonical_key(key), number)
        for (key, number), entries, is_sent in grown:
            if is_own(key := canonical_key(key)):
                shelf = self.shelves[number]
                shelf.buffers[key] += entries
                (shelf.sent.add if is_sent else shelf.sent.discard)(key)
        self._counts.update((canonical_key(key), count) for key, count in counts.items() if is_own(key))
        self._closed.clear()

    def _shelve(self) -> None:
        """Moves the tuples that are waiting into their buffers."""
        raise NotImplementedError

    def _unsent_results(self) -> Iterator[Result]:
        raise NotImplementedError

    def _buffer(self, key: Any, number: int) -> list[Entry] | None:
        shelf = self.shelves.get(number)
        return None if shelf is None else shelf.buffers.get(key)

    def _take(self, key: Any, number: int) -> list[Entry]:
        """Removes a buffer, if there is one."""
        shelf = self.shelves[number]
        if (buffer := shelf.buffers.pop(key, [])) and shelf.changed.pop(key, len(buffer)):
            self._closed.append((key, number))
        shelf.sent.discard(key)
        if not shelf.buffers:
            del self.shelves[number]
        return buffer
