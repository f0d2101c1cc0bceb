"""A running spout: its emits, its tuple trees and what it hears of them."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator
from math import inf
from typing import TYPE_CHECKING, Any

from waterspout.model.components import Spout, Transactional
from waterspout.model.errors import WaterspoutError
from waterspout.model.streams import DEFAULT_STREAM
from waterspout.runtime.keeper import Inheritance
from waterspout.runtime.spout_outbox import SpoutOutbox
from waterspout.runtime.task import Task

if TYPE_CHECKING:
    from waterspout.runtime.executor import Executor

_BURST_EMITS = 4096
_MOST_EMPTY_CALLS = 64
_RETRY_SECONDS = 0.00005
_MOST_UNTOLD_IDS = 10_000_000


class SpoutTask(Task[Spout, SpoutOutbox]):
    outbox_type = SpoutOutbox

    def __init__(self, executor: Executor[Any], task: int) -> None:
        super().__init__(executor, task)
        self.is_done = False
        self.interrupted = False
        """Set by any thread to end a burst of `next_tuple` calls."""
        self.idle_since: float | None = None
        self.due_at = -inf
        self.emit = self._compile_emit()
        if type(self.component).emit is Spout.emit:
            vars(self.component)["emit"] = self.emit
        self._steps: Iterator[Any] | None = None
        self._to_ack: deque[list[Any]] = deque()
        self._to_fail: deque[list[Any]] = deque()
        self._uncovered: list[Any] = []
        """Ids whose trees are complete, and whose acks wait for the next barrier's checkpoint."""
        self._covered: dict[int, list[Any]] = {}

    @property
    def takes_barriers_anywhere(self) -> bool:
        return not isinstance(self.component, Transactional) and not (self.keeper and self.touches_state)

    @property
    def starts_over(self) -> bool:
        has_position = self.touches_state and bool(self.component.state)
        return bool(self.keeper and self.stats.emitted) and not (
            has_position or self.outbox.ledger or self.component.live
        )

    @property
    def next_timeout_at(self) -> float:
        ledger = self.outbox.ledger
        return ledger.next_deadline if ledger and ledger.open_count else inf

    def untold(self) -> int:
        """How many ids have yet to hear `ack` or `fail`."""
        closed = (self._uncovered, *self._covered.values(), *self._to_ack, *self._to_fail)
        return self.outbox.pending() + sum(map(len, closed))

    def room(self) -> int:
        most = self.settings.max_pending
        return _BURST_EMITS if most is None else min(_BURST_EMITS, most - self.outbox.pending())

    def burst(self, room: int) -> bool:
        """Calls `next_tuple` until it has emitted `room` times or is interrupted. Returns False if it had nothing."""
        outbox, next_tuple, clock = self.outbox, self.component.next_tuple, self.host.clock
        emits = outbox.emits
        ceiling = emits + room
        empty_calls, rest_at = 0, inf
        while True:
            if self._steps is not None:
                self._resume(self._steps)
            elif (result := next_tuple()) is not None and isinstance(result, Iterator):
                self._steps = result
                self._resume(result)
            if outbox.emits != emits:
                emits, empty_calls = outbox.emits, 0
                if emits >= ceiling or self.interrupted:
                    return True
                continue
            # A call that emits nothing may just have skipped a record, so quick ones get a few more tries.
            rest_at = rest_at if empty_calls else clock() + _RETRY_SECONDS
            empty_calls += 1
            if self.interrupted or empty_calls > _MOST_EMPTY_CALLS or clock() > rest_at:
                return False

    def stop_generator(self) -> None:
        if isinstance(self._steps, Generator):
            self._steps.close()

    def done(self) -> None:
        self.is_done = self.interrupted = True

    def emit_batch(self, frame: Any, id: Any, stream: str, to: int | None) -> None:
        self.outbox.emits += 1
        # One frame can be a long stretch of work.
        self.interrupted = True
        self._emit_frame(frame, id, stream, to)

    def collect_outcomes(self) -> None:
        """Closes the trees that are complete or overdue."""
        outbox, now = self.outbox, self.host.clock()
        if not (outbox.ledger and (outbox.has_news or now >= self.next_timeout_at)):
            return
        with outbox.lock:
            outbox.has_news = False
            outcomes = outbox.ledger.collect(now)
        completed = len(outcomes.acked) + len(outcomes.acked_after_checkpoint)
        self.stats.acked += completed
        for seconds in outcomes.latencies:
            self.stats.sample("complete", seconds, completed // len(outcomes.latencies))
        if type(self.component).ack is not Spout.ack:
            self._to_ack += [outcomes.acked] * bool(outcomes.acked)
            self._uncovered += outcomes.acked_after_checkpoint
        self._note_failures(outcomes.failed)

    def check_backlog(self) -> None:
        if self.untold() > _MOST_UNTOLD_IDS:
            raise WaterspoutError(
                f"{_MOST_UNTOLD_IDS:,} ids wait for `ack` or `fail`, which run when `next_tuple` returns or yields."
            )

    def tell_outcomes(self) -> None:
        self.collect_outcomes()
        while self._to_ack:
            self.executor.call(self, "ack", _tell_each, self.component.ack, self._to_ack.popleft())
        while self._to_fail:
            self.executor.call(self, "fail", _tell_each, self.component.fail, self._to_fail.popleft())

    def _note_failures(self, failures: list[tuple[str, list[Any]]]) -> None:
        for reason, ids in failures:
            self.stats.failed += len(ids)
            others = f" and {len(ids) - 1:,} more" * (len(ids) > 1)
            self.complain(logging.WARNING, f"Id {ids[0]!r:.100}{others} {reason}")
            self._to_fail.append(ids)

    def precommit(self, epoch: int) -> None:
        super().precommit(epoch)
        # These trees were complete before the barrier left, so every bolt's snapshot includes their effect.
        if self._uncovered:
            self._covered[epoch], self._uncovered = self._uncovered, []

    def commit(self, epoch: int) -> None:
        super().commit(epoch)
        self._to_ack += [self._covered.pop(covered) for covered in list(self._covered) if covered <= epoch]

    def _in_flight(self) -> dict[str, Any]:
        with self.outbox.lock:
            open_ids = self.outbox.ledger.untold_ids() if self.outbox.ledger else []
        open_ids += [id for ids in self._to_fail for id in ids]
        complete_ids = [id for ids in (*self._to_ack, *self._covered.values()) for id in ids]
        return {"open_ids": open_ids, "complete_ids": complete_ids}

    def _take_up(self, inheritance: Inheritance) -> None:
        self._to_ack.append(list(self._inherited(inheritance, "complete_ids")))
        if open_ids := list(self._inherited(inheritance, "open_ids")):
            self._note_failures([("failed: still open at the restored checkpoint", open_ids)])

    def _emitted_nothing(self, anchor: Any) -> None:
        self.outbox.open_trees([anchor])

    def _resume(self, steps: Iterator[Any]) -> None:
        try:
            value = next(steps)
        except StopIteration:
            self._steps = None
            return
        if isinstance(value, tuple):
            self.component.emit(*value)
        elif type(value).__name__ == "DataFrame":
            self.component.emit_batch(value)
        elif value is not None:
            self.component.emit(value)

    def _compile_emit(self) -> Callable[..., Any]:
        outbox = self.outbox
        rows, ids = outbox.rows, outbox.anchors

        def emit_any(
            values: tuple[Any, ...],
            id: Any,
            options: dict[str, Any],
            /,
            *,
            stream: str = DEFAULT_STREAM,
            to: int | None = None,
            return_tasks: bool = False,
        ) -> Any:
            return self._emit(values, id, stream, to, return_tasks, options)

        def emit(*values: Any, id: Any = None, **options: Any) -> Any:
            outbox.emits += 1
            if len(values) != outbox.plain_width or options != outbox.plain_options or (id is None) is outbox.tracked:
                return emit_any(values, id, options, **options)
            if id is not None:
                ids.append(id)
            rows.append(values)
            if len(rows) >= outbox.limit:
                outbox.spill()
            return None

        emit_any.__qualname__ = "Spout.emit"
        return emit


def _tell_each(hook: Callable[[Any], None], ids: list[Any]) -> None:
    for id in ids:
        hook(id)
