"""Describes the beginning of some content in a few hundred bytes. This is a stored format."""

from bisect import bisect_right
from io import BytesIO
from itertools import accumulate, compress

from xxhash import xxh3_64_digest

from waterspout.connectors.files.content import HEAD_BYTES, Content
from waterspout.connectors.files.lines import LANES

MARK_BYTES = 4
_MARKED_LINES = {*range(1, 64), *(step * part for step in (4, 8, 16, 32) for part in range(16, 32)), 1024}
"""They are close together where headers end."""
_IS_MARKED = [line in _MARKED_LINES for line in range(1, max(_MARKED_LINES) + 1)]
_WINDOW_BYTES = 2**16


def first_mark(content: Content) -> bytes:
    """The first of a `Fingerprint`'s marks, for a fraction of its cost."""
    head = content.head
    end = content.text.newlines(head).find(b"\n") + 1 or (HEAD_BYTES if len(head) == HEAD_BYTES else 0)
    return xxh3_64_digest(head[:end])[:MARK_BYTES] if end else b""


def first_lane(marks: bytes) -> int:
    """The lane of a file's first stripe, which follows from its first line."""
    return int.from_bytes(marks[:MARK_BYTES]) % LANES


class Fingerprint:
    """A mark is a hash of the bytes before an offset: the end of a marked line, or a later power of two.

    As content grows, its marks only get more. So the marks of a file begin with those of any earlier state of it.
    """

    def __init__(self, content: Content) -> None:
        self.content = content
        newlines = content.text.newlines(content.head)
        whole_lines = BytesIO(newlines[: newlines.rfind(b"\n") + 1])
        self._offsets = list(compress(accumulate(map(len, whole_lines)), _IS_MARKED))
        head = memoryview(content.head)
        self._marks = b"".join([xxh3_64_digest(head[:offset])[:MARK_BYTES] for offset in self._offsets])
        least_offset = 0 if len(self._offsets) == len(_MARKED_LINES) else HEAD_BYTES
        self._next_offset = max(least_offset, 1 << max(self._offsets, default=0).bit_length())
        self._tails: dict[int, bytes | None] = {}

    def marks(self, end: int) -> bytes:
        """The marks up to `end`, or all if the content is shorter."""
        while self._next_offset <= end and (tail := self.fresh_tail(self._next_offset)):
            self._offsets.append(self._next_offset)
            self._marks += tail[:MARK_BYTES]
            self._next_offset *= 2
        return self._marks[: MARK_BYTES * bisect_right(self._offsets, end)]

    def last_mark_offset(self, end: int) -> int:
        return self._offsets[count - 1] if (count := len(self.marks(end)) // MARK_BYTES) else 0

    def tail(self, end: int) -> bytes | None:
        """A hash of the bytes just before `end`, or None if the content is shorter."""
        if end not in self._tails:
            self._tails[end] = self.fresh_tail(end)
        return self._tails[end]

    def fresh_tail(self, end: int) -> bytes | None:
        size = min(end, _WINDOW_BYTES)
        window = self.content.read(end - size, size)
        return xxh3_64_digest(window) if len(window) == size else None

    def begins_with(self, marks: bytes, end: int, tail: bytes | None) -> bool:
        # The head alone tells most files apart, which saves unpacking them.
        return (
            marks.startswith(self.marks(min(end, HEAD_BYTES))) and self.marks(end) == marks and self.tail(end) == tail
        )
