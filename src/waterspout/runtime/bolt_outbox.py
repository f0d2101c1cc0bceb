"""A bolt task's outbox, which also tells spouts what became of their tuples."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from waterspout.core import anchors as anchoring
from waterspout.core.anchors import Anchor, Ticket
from waterspout.core.messages import Tally
from waterspout.runtime.outbox import Counts, Outbox, take


class BoltOutbox(Outbox):
    """An ack never leaves before the rows that were emitted ahead of it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.anchor: Anchor | None = None
        """What a plain emit anchors to."""
        self.acked: list[Ticket] = []
        self.failed: list[tuple[str, Anchor]] = []
        self.extended: list[Anchor] = []
        self.needs_checkpoint: Callable[[], bool] = bool
        self._acks_due = 0
        plan = self._placement.plan
        self._bolt = self._placement.seats[self._executor].component
        spouts = [seat for seat in self._placement.spouts() if self._bolt in plan.downstream(seat.component)]
        self._spout_tasks = [task for seat in spouts for task in seat.tasks]

    def flush(self) -> Any:
        with self.lock:
            self._acks_due = len(self.acked)
            return super().flush()

    def _tally(self, counts: Counts) -> None:
        if self._acks_due:
            counts.append((self._bolt, -1, anchoring.redeem(take(self.acked, self._acks_due))))
        if not (counts or self.failed or self.extended):
            return
        tallies: dict[int, Tally] = {}

        def split(roots: array[int]) -> Iterator[tuple[Tally, array[int]]]:
            for task, part in anchoring.by_spout_task(roots, self._spout_tasks):
                yield tallies.setdefault(task, Tally(task, needs_checkpoint=self.needs_checkpoint())), part

        for bolt, change, roots in counts:
            for tally, part in split(roots):
                tally.counts.append((bolt, change, part))
        by_reason = defaultdict(list)
        for reason, anchor in take(self.failed, len(self.failed)):
            by_reason[reason].append(anchor)
        for reason, failed in by_reason.items():
            for tally, part in split(anchoring.deliveries(failed)):
                tally.failures.append((reason, part))
        if self.extended:
            for tally, part in split(anchoring.deliveries(take(self.extended, len(self.extended)))):
                tally.extended.append(part)
        for task, tally in tallies.items():
            self._host.send(self._executor, self._placement.seat_of[task].executor, tally)
