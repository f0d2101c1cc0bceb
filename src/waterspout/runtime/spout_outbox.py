"""A spout task's outbox, which also opens its tuple trees."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from waterspout.core.messages import Tally
from waterspout.runtime.dispatch import Run
from waterspout.runtime.outbox import Counts, Outbox

if TYPE_CHECKING:
    from waterspout.core.trees import Ledger


class SpoutOutbox(Outbox):
    """Turns ids into trees as it flushes. Its lock guards the ledger."""

    ledger: Ledger | None = None
    has_news = False
    emits = 0

    def pending(self) -> int:
        """Trees that are open, or will be at the next flush."""
        with self.lock:
            waiting = len(self.anchors) + sum(len(run.anchors or ()) for run in self._sealed)
            return waiting + (self.ledger.open_count if self.ledger else 0)

    def open_trees(self, ids: list[Any]) -> list[int]:
        with self.lock:
            if self.ledger is None:
                from waterspout.core.trees import Ledger

                plan = self._placement.plan
                bolts = plan.downstream(self._placement.seats[self._executor].component)
                self.ledger = Ledger(self._dispatcher.task, bolts, plan.settings.message_timeout)
            self.has_news = True
            return self.ledger.open(ids, self._host.clock())

    def apply(self, tally: Tally) -> None:
        with self.lock:
            assert self.ledger is not None
            self.ledger.apply(tally, self._host.clock())
            self.has_news = True

    def _anchored(self, run: Run) -> Run:
        return run._replace(anchors=self.open_trees(run.anchors or []))

    def _tally(self, counts: Counts) -> None:
        if counts:
            self.apply(Tally(self._dispatcher.task, counts))
