"""A task's positions. Each is tied to content, and to no name or inode."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Set
from typing import Any, NamedTuple, Self

from waterspout import Context
from waterspout.connectors.files import lines
from waterspout.connectors.files.fingerprint import MARK_BYTES, first_lane

MOST_ABSENT_FILES = 20_000


class Claim(NamedTuple):
    """In content that begins as `marks` and `tail` say, the lines of `lanes` that start before `end` have been read."""

    id: int
    lanes: int
    end: int
    marks: bytes
    tail: bytes | None
    seal: bytes | None
    """Of an archive that holds nothing more."""
    path: str
    """Where the content was last read."""
    origin: str
    """The name under which it was written."""
    notes: dict[str, Any]


class Claims:
    """A `Store` of claims that finds them by their marks. A checkpoint holds only those that changed."""

    def __init__(self, task_index: int, task_count: int) -> None:
        self._task = (task_index, task_count)
        self._stored: dict[int, Claim] = {}
        self._ids: dict[bytes, list[int]] = {}
        self._sorted_marks: list[bytes] = []
        self._last_id = 0
        self._changed: set[int] | None = None
        self._restored: dict[tuple[int, int], dict[int, Claim]] = {}

    @classmethod
    def kept_by(cls, context: Context) -> Self:
        claims = cls(context.task_index, context.task_count)
        context.keep("claims", claims, shared=True)
        claims._take_share()
        if context.run_name is not None:
            claims._changed = set()
        return claims

    def snapshot(self, full: bool) -> Any:
        ids, self._changed = self._stored if full else self._changed, set()
        if not ids:
            return None
        return self._task, {id: tuple(self._stored[id]) if id in self._stored else None for id in ids}

    def restore(self, piece: Any, groups: range | None) -> None:
        task, changes = piece
        restored = self._restored.setdefault(task, {})
        for id, fields in changes.items():
            restored.pop(id, None)
            if fields is not None:
                restored[id] = Claim._make(fields)

    def __contains__(self, claim: Claim) -> bool:
        """Whether the claim still stands as it is. One that claims nothing always does."""
        return not claim.end or self._stored.get(claim.id) == claim

    def new(self, lanes: int, origin: str) -> Claim:
        self._last_id += 1
        return Claim(self._last_id, lanes, 0, b"", None, None, origin, origin, {})

    def like(self, marks: bytes) -> list[Claim]:
        """The claims on content that may be a shorter or longer state of content with these marks."""
        found = [*self._beginnings(marks), *self._extensions(marks)] if marks else [marks]
        return [self._stored[id] for key in found for id in self._ids.get(key, ())]

    def put(self, claim: Claim) -> None:
        self.remove(claim.id)
        self._stored[claim.id] = claim
        if self._changed is not None:
            self._changed.add(claim.id)
        if claim.marks not in self._ids:
            insort(self._sorted_marks, claim.marks)
        self._ids.setdefault(claim.marks, []).append(claim.id)

    def remove(self, id: int) -> None:
        if id in self._stored:
            marks = self._stored.pop(id).marks
            if self._changed is not None:
                self._changed.add(id)
            self._ids[marks].remove(id)
            if not self._ids[marks]:
                del self._ids[marks], self._sorted_marks[bisect_left(self._sorted_marks, marks)]

    def __len__(self) -> int:
        return len(self._stored)

    def forget_oldest(self, present: Set[int]) -> None:
        """Bounds the claims on files that are gone. Some spare are dropped too, so that this is rarely needed."""
        absent = [id for id in self._stored if id not in present]
        if len(absent) > MOST_ABSENT_FILES:
            for id in absent[: len(absent) - MOST_ABSENT_FILES * 9 // 10]:
                self.remove(id)

    def _take_share(self) -> None:
        """After a change of task count, a task takes of every old claim the part that lies in its own lanes."""
        lanes = lines.lanes_of(*self._task)
        for task, restored in self._restored.items():
            for claim in restored.values():
                if task == self._task:
                    self._last_id = max(self._last_id, claim.id)
                    self.put(claim)
                elif (kept := claim.lanes & lanes) and (
                    claim.end > lines.STRIPE_BYTES or kept >> first_lane(claim.marks) & 1
                ):
                    self.put(claim._replace(id=self.new(kept, "").id, lanes=kept))
        self._restored.clear()

    def _beginnings(self, marks: bytes) -> Iterator[bytes]:
        # Whatever `marks` begin with, so do the marks just before them in sorted order.
        index = bisect_left(self._sorted_marks, marks)
        for size in range(MARK_BYTES, len(marks), MARK_BYTES):
            if not index or not self._sorted_marks[index - 1].startswith(marks[:size]):
                return
            yield marks[:size]

    def _extensions(self, marks: bytes) -> Iterator[bytes]:
        for index in range(bisect_left(self._sorted_marks, marks), len(self._sorted_marks)):
            if not self._sorted_marks[index].startswith(marks):
                return
            yield self._sorted_marks[index]
