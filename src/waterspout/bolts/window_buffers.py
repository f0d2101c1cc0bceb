"""The open windows of a `WindowBolt`. A checkpoint stores each tuple once, however long its windows stay open."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from waterspout import Tuple, key_group

Place: TypeAlias = tuple[Any, int]
"""A key, and the number of a window or of a session's cell."""
Entry: TypeAlias = tuple[int, tuple[Any, ...], Tuple]
"""A time, the plain values, and a blank tuple of their class. That pickles far faster than a `Tuple` does."""

_NAN = float("nan")


@dataclass(slots=True)
class Buffer:
    key: Any
    number: int
    first: int
    last: int
    entries: list[Entry] = field(default_factory=list)
    saved_count: int = 0
    is_sent: bool = False
    """An earlier end of input has emitted it as it is now."""

    @property
    def place(self) -> Place:
        return self.key, self.number


class Buffers:
    """A `Store`. The version of its format is that of `Progress`, which is restored before it."""

    def __init__(self) -> None:
        self.open: dict[Place, Buffer] = {}
        self._counts: dict[Any, int] = {}
        self._grown: dict[Place, Buffer] = {}
        self._closed: list[Place] = []
        self._counted: set[Any] = set()

    def next_position(self, key: Any) -> int:
        position = self._counts.get(key, 0)
        self._counts[key] = position + 1
        self._counted.add(key)
        return position

    def append(self, key: Any, number: int, entry: Entry) -> Buffer:
        place, micros = (key, number), entry[0]
        if (buffer := self.open.get(place)) is None:
            buffer = self.open[place] = Buffer(key, number, micros, micros)
        elif micros > buffer.last:
            buffer.last = micros
        elif micros < buffer.first:
            buffer.first = micros
        buffer.entries.append(entry)
        buffer.is_sent = False
        self._grown[place] = buffer
        return buffer

    def remove(self, buffer: Buffer) -> None:
        del self.open[buffer.place]
        self._grown.pop(buffer.place, None)
        if buffer.saved_count:
            self._closed.append(buffer.place)

    def mark_all_sent(self) -> None:
        for place, buffer in self.open.items():
            if not buffer.is_sent:
                buffer.is_sent, self._grown[place] = True, buffer

    def snapshot(self, full: bool) -> Any:
        buffers = (self.open if full else self._grown).values()
        grown = [
            (buffer.place, buffer.entries[0 if full else buffer.saved_count :], buffer.is_sent) for buffer in buffers
        ]
        for buffer in buffers:
            buffer.saved_count = len(buffer.entries)
        counts = self._counts if full else {key: self._counts[key] for key in self._counted}
        piece = [] if full else self._closed, grown, counts
        self._grown, self._closed, self._counted = {}, [], set()
        return piece if any(piece) else None

    def restore(self, piece: Any, groups: range | None) -> None:
        def is_own(key: Any) -> bool:
            return groups is None or key_group(key) in groups

        closed, grown, counts = piece
        for key, number in closed:
            self.open.pop((findable(key), number), None)
        for (key, number), entries, is_sent in grown:
            if is_own(key := findable(key)):
                for entry in entries:
                    self.append(key, number, entry)
                buffer = self.open[key, number]
                buffer.saved_count, buffer.is_sent = len(buffer.entries), is_sent
        self._counts.update((findable(key), count) for key, count in counts.items() if is_own(key))
        self._grown.clear()


def findable(key: Any) -> Any:
    """A dict finds NaN only if it is the very same object."""
    if type(key) is tuple:
        return tuple(map(findable, key))
    return _NAN if key != key else key
