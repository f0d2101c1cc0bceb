"""One incarnation of a topology, from its start to its end, as a state machine.

- No spout starts before every executor is prepared.
- One checkpoint runs at a time. It is stored before any sink is told to commit.
- At the end of input: a checkpoint, `finish` bolt by bolt, and a last checkpoint.
- On a stop: checkpoints until no spout waits for an ack. `finish` doesn't run.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from math import inf
from typing import Protocol

from waterspout.core import messages as m
from waterspout.core.placement import Placement

STUCK_SECONDS = 10.0
_DRAIN_PAUSE_SECONDS = 0.02


class Phase(Enum):
    PREPARING = auto()
    RUNNING = auto()
    ENDING = auto()
    FINISHING = auto()
    SEALING = auto()
    DRAINING = auto()
    CLOSING = auto()
    OVER = auto()


_NEXT = {
    Phase.PREPARING: {Phase.RUNNING},
    Phase.RUNNING: {Phase.ENDING, Phase.DRAINING},
    Phase.ENDING: {Phase.FINISHING, Phase.DRAINING},
    Phase.FINISHING: {Phase.SEALING},
    Phase.SEALING: {Phase.CLOSING},
    Phase.DRAINING: {Phase.CLOSING},
    Phase.CLOSING: {Phase.OVER},
}


class Effects(Protocol):
    def broadcast(self, command: m.Command) -> None: ...

    def store(self, epoch: int, saved: Sequence[m.Saved], seconds: float) -> None:
        """Make the checkpoint durable, or raise. `saved` includes the reports of abandoned epochs, oldest first."""

    def keep_dead_letters(self, report: m.DeadLettered) -> None: ...

    def stuck(self, laggards: Sequence[int], seconds: float, abandoned: bool) -> None: ...


class Lifecycle:
    def __init__(self, placement: Placement, effects: Effects, restored_epoch: int, active: bool = True) -> None:
        self.phase = Phase.PREPARING
        self.active = active
        self.reached_end = False
        """All input was processed and `finish` ran."""
        self._effects = effects
        self._interval_seconds = placement.plan.settings.checkpoint_seconds
        self._everyone = {seat.executor for seat in placement.seats}
        self._spouts = {seat.executor for seat in placement.spouts()}
        self._reported: dict[type, set[int]] = defaultdict(set)
        self._switched: dict[int, bool] = dict.fromkeys(self._spouts, active)
        self._epoch = restored_epoch
        self._saved: list[m.Saved] = []
        self._laggards: set[int] = set()
        self._stalled: set[int] = set()
        """The laggards of an abandoned checkpoint, until each is heard from. A new barrier would only block others."""
        self._is_hurried = False
        """A task has asked for the next checkpoint ahead of its time."""
        self._started_in = self.phase
        self._started_at = 0.0
        self._patience_seconds = STUCK_SECONDS
        self._stop_wait_seconds: float | None = None
        self._drain_until = inf
        self.due_at = inf
        """When `advance` next has something to do."""

    @property
    def switched(self) -> bool:
        """Whether every spout has obeyed the last `activate`."""
        return all(active == self.active for active in self._switched.values())

    @property
    def laggards(self) -> list[int]:
        """The executors that the current step waits for."""
        awaited = {Phase.PREPARING: m.Prepared, Phase.FINISHING: m.Finished, Phase.CLOSING: m.Closed}.get(self.phase)
        return sorted(self._everyone - self._reported[awaited] if awaited else self._laggards)

    def activate(self, active: bool) -> None:
        self.active = active
        if self.phase is Phase.PREPARING:
            self._switched = dict.fromkeys(self._spouts, active)
        else:
            self._effects.broadcast(m.Activate(active))

    def stop(self, wait_seconds: float, now: float) -> None:
        """Drain and close. An ending that has got as far as `finish` goes on instead."""
        self._stop_wait_seconds = wait_seconds
        self.advance(now)

    def hear(self, report: m.Progress, now: float) -> None:
        if isinstance(report, m.Switched):
            self._switched[report.executor] = report.active
        elif isinstance(report, m.DeadLettered):
            self._effects.keep_dead_letters(report)
        elif isinstance(report, m.WantsCheckpoint):
            self._is_hurried = True
        elif isinstance(report, m.Responsive):
            self._hear_from(report.executor, now)
        elif isinstance(report, m.Saved):
            self._hear_from(report.executor, now)
            self._saved.append(report)
            if report.epoch == self._epoch and report.executor in self._laggards:
                self._laggards.remove(report.executor)
                if not self._laggards:
                    self._complete_checkpoint(now)
        else:
            self._reported[type(report)].add(report.executor)
        self.advance(now)

    def advance(self, now: float) -> None:
        if self.phase is Phase.PREPARING and self._reported[m.Prepared] == self._everyone:
            self._enter(Phase.RUNNING, now + self._interval_seconds)
            self._effects.broadcast(m.Begin(self.active and self._stop_wait_seconds is None))
        if self.phase in (Phase.RUNNING, Phase.ENDING) and self._stop_wait_seconds is not None:
            self._enter(Phase.DRAINING, now)
            self._drain_until = now + self._stop_wait_seconds / 2
            self._effects.broadcast(m.Halt(min(5.0, self._stop_wait_seconds / 2)))
        if self.phase is Phase.RUNNING and self._reported[m.Exhausted] == self._spouts:
            self._enter(Phase.ENDING, now)
        if self.phase is Phase.FINISHING and self._reported[m.Finished] == self._everyone:
            self._enter(Phase.SEALING, now)
        if self.phase is Phase.DRAINING and self._reported[m.Unwound]:
            self._abandon()
            self._close()
        if self.phase is Phase.CLOSING and self._reported[m.Closed] == self._everyone:
            self._enter(Phase.OVER, inf)
        if self._is_hurried and self.phase is Phase.RUNNING and not (self._laggards or self._stalled):
            self.due_at = now
        if now >= self.due_at:
            self._give_up_waiting(now) if self._laggards else self._start_checkpoint(now)

    def _hear_from(self, executor: int, now: float) -> None:
        if executor in self._stalled:
            self._stalled.remove(executor)
            if not self._stalled and self.phase is Phase.RUNNING:
                self.due_at = now

    def _enter(self, phase: Phase, due_at: float) -> None:
        assert phase in _NEXT[self.phase], f"{self.phase} can't lead to {phase}"
        self.phase = phase
        if not self._laggards:
            self.due_at = due_at

    def _start_checkpoint(self, now: float) -> None:
        self._epoch += 1
        self._is_hurried = False
        self._laggards = set(self._everyone)
        self._started_in, self._started_at = self.phase, now
        self.due_at = now + self._patience_seconds
        self._effects.broadcast(m.Checkpoint(self._epoch))

    def _complete_checkpoint(self, now: float) -> None:
        seconds = now - self._started_at
        saved, self._saved = self._saved, []
        self._effects.store(self._epoch, saved, seconds)
        self._effects.broadcast(m.Commit(self._epoch))
        self._patience_seconds = max(STUCK_SECONDS, 2 * seconds)
        spouts_wait = any(report.untold_ids for report in saved if report.epoch == self._epoch)
        if self.phase is not self._started_in:
            self.due_at = now
        elif self.phase is Phase.RUNNING:
            self.due_at = max(self._started_at + self._interval_seconds, now + self._interval_seconds / 2)
        elif self.phase is Phase.ENDING and spouts_wait:
            # An `ack` that this checkpoint releases may emit more.
            self.due_at = now + _DRAIN_PAUSE_SECONDS
        elif self.phase is Phase.ENDING:
            self._enter(Phase.FINISHING, inf)
            self._effects.broadcast(m.Finish())
        elif self.phase is Phase.SEALING:
            self.reached_end = True
            self._close()
        elif now < self._drain_until and spouts_wait:
            self.due_at = now + _DRAIN_PAUSE_SECONDS
        else:
            self._close()

    def _give_up_waiting(self, now: float) -> None:
        # At the end nothing else flows, so nothing is gained by abandoning.
        abandons = self.phase is Phase.RUNNING
        self._effects.stuck(self.laggards, now - self._started_at, abandons)
        # A topology that is merely slow must get its checkpoint in the end.
        self._patience_seconds *= 2
        self.due_at = now + self._patience_seconds
        if abandons:
            self._stalled, self.due_at = self._laggards, inf
            self._abandon()

    def _abandon(self) -> None:
        self._laggards = set()
        self._effects.broadcast(m.Abandon(self._epoch))

    def _close(self) -> None:
        self._enter(Phase.CLOSING, inf)
        self._effects.broadcast(m.Close())
