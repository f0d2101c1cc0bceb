"""A spout task's ledger of open tuple trees.

For each tree it counts, per bolt, deliveries made minus deliveries acked. A tree is complete when all its counts
are zero. Tallies of different tasks may overtake each other, yet that can't happen early: a task reports what it
emitted no later than it acks the input, and the graph has no cycles. So the most upstream bolt that still holds
a tuple always shows a positive count, which also names the culprit of a timeout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waterspout.core.anchors import TASK_SHIFT
from waterspout.core.messages import Tally


@dataclass
class Outcomes:
    acked: list[Any] = field(default_factory=list)
    acked_after_checkpoint: list[Any] = field(default_factory=list)
    failed: list[tuple[str, list[Any]]] = field(default_factory=list)
    """A reason, and the ids that it failed."""
    latencies: list[float] = field(default_factory=list)
    """Of a few of the completed trees."""


class Ledger:
    def __init__(self, task: int, bolts: Sequence[str], timeout_seconds: float) -> None:
        """`bolts` are all that the task's tuples can reach, upstream ones first."""
        self.open_count = 0
        self.next_deadline = float("inf")
        self._bolts = list(bolts)
        self._timeout_seconds = timeout_seconds
        self._next_root = task << TASK_SHIFT
        self._failed: list[tuple[str, list[Any]]] = []
        # One slot per tree in order of root. Closed slots are dropped when the arrays are full.
        self._size = 0
        self._roots = np.empty(0, np.int64)
        self._ids = np.empty(0, object)
        self._open = np.empty(0, bool)
        self._needs_checkpoint = np.empty(0, bool)
        self._opened_at = np.empty(0)
        self._deadlines = np.empty(0)
        self._held = np.empty((len(bolts), 0), np.int64)

    def open(self, ids: Sequence[Any], now: float) -> list[int]:
        """Starts a tree for each id and returns the roots."""
        count = len(ids)
        if self._size + count > len(self._roots):
            self._make_room(count)
        slots = slice(self._size, self._size + count)
        self._roots[slots] = np.arange(self._next_root, self._next_root + count)
        self._ids[slots] = np.fromiter(ids, object, count)
        self._open[slots] = True
        self._opened_at[slots] = now
        self._deadlines[slots] = now + self._timeout_seconds
        self.next_deadline = min(self.next_deadline, now + self._timeout_seconds)
        self._size += count
        self._next_root += count
        self.open_count += count
        roots: list[int] = self._roots[slots].tolist()
        return roots

    def apply(self, tally: Tally, now: float) -> None:
        """News of trees that are already closed is ignored."""
        for bolt, change, roots in tally.counts:
            slots = self._slots(roots)
            np.add.at(self._held[self._bolts.index(bolt)], slots, change)
            if tally.needs_checkpoint:
                self._needs_checkpoint[slots] = True
        for reason, roots in tally.failures:
            self._fail(np.unique(self._slots(roots)), reason)
        for roots in tally.extended:
            self._deadlines[self._slots(roots)] = now + self._timeout_seconds

    def collect(self, now: float) -> Outcomes:
        """Closes the trees that are complete or overdue. Each id is in exactly one outcome, once."""
        used = slice(0, self._size)
        complete = np.flatnonzero(self._open[used] & ~self._held[:, used].any(axis=0))
        waits = self._needs_checkpoint[complete]
        outcomes = Outcomes(self._close(complete[~waits]), self._close(complete[waits]))
        outcomes.latencies = (now - self._opened_at[complete[:: len(complete) // 4 + 1]]).tolist()
        if now >= self.next_deadline:
            self._time_out(now)
        outcomes.failed, self._failed = self._failed, []
        return outcomes

    def untold_ids(self) -> list[Any]:
        """The ids that `collect` has yet to return."""
        return [*self._ids[self._open], *(id for _, ids in self._failed for id in ids)]

    def _time_out(self, now: float) -> None:
        overdue = np.flatnonzero(self._open & (self._deadlines <= now))
        for index, bolt in enumerate(self._bolts):
            holds = self._held[index, overdue] > 0
            self._fail(overdue[holds], f"timed out after {self._timeout_seconds:g} s, still held by {bolt!r}")
            overdue = overdue[~holds]
        self.next_deadline = float(self._deadlines[self._open].min(initial=float("inf")))

    def _fail(self, slots: NDArray[np.intp], reason: str) -> None:
        if len(slots):
            self._failed.append((reason, self._close(slots)))

    def _close(self, slots: NDArray[np.intp]) -> list[Any]:
        ids: list[Any] = self._ids[slots].tolist()
        self._ids[slots] = None
        self._open[slots] = False
        self.open_count -= len(ids)
        return ids

    def _slots(self, roots: Any) -> NDArray[np.intp]:
        wanted = np.frombuffer(roots, np.int64)
        # Trees opened since the last compaction lie side by side, so most are found without a search.
        slots = np.maximum(wanted - (self._next_root - self._size), 0)
        if not (found := self._roots[slots] == wanted).all():
            slots = np.searchsorted(self._roots[: self._size], wanted).clip(max=self._size - 1)
            found = self._roots[slots] == wanted
        open_slots: NDArray[np.intp] = slots[found & self._open[slots]]
        return open_slots

    def _make_room(self, count: int) -> None:
        kept = np.flatnonzero(self._open)
        capacity = max(1024, 2 * (len(kept) + count))

        def compacted(values: NDArray[Any]) -> NDArray[Any]:
            fresh = np.zeros((*values.shape[:-1], capacity), values.dtype)
            fresh[..., : len(kept)] = values[..., kept]
            return fresh

        self._roots, self._ids, self._open = compacted(self._roots), compacted(self._ids), compacted(self._open)
        self._opened_at, self._deadlines = compacted(self._opened_at), compacted(self._deadlines)
        self._needs_checkpoint, self._held = compacted(self._needs_checkpoint), compacted(self._held)
        self._size = len(kept)
