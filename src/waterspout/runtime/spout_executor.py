"""Runs spout tasks, and starts barriers.

A spout may stay inside `next_tuple` for minutes. So `post` notes commands as they arrive, and `watch` carries out
from another thread those that can't wait.
"""

import sys
import threading
from collections import deque
from contextlib import ExitStack
from math import inf
from typing import Any

from waterspout.core import messages as m
from waterspout.runtime.executor import Executor
from waterspout.runtime.failures import Unwind
from waterspout.runtime.spout_task import SpoutTask

_LEAST_IDLE_SECONDS = 0.0003
_MOST_IDLE_SECONDS = 0.025
_LONG_HOOK_SECONDS = 0.1
_CLOSE_GRACE_SECONDS = 0.5
_PAUSE_GRACE_SECONDS = 1.0
# Pausing a spout with state inside `emit` holds up checkpoints too, so it is the last resort.
_STATEFUL_PAUSE_GRACE_SECONDS = 5.0


class SpoutExecutor(Executor[SpoutTask]):
    task_type = SpoutTask
    first_hook = "open"
    last_hook = "close"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._asked_epoch = self._abandoned_epoch = self._passed_epoch = 0
        self._asked_at = self._halt_at = self._give_up_at = self._pause_at = self._leave_at = inf
        self._wanted_active = self._active = False
        self._finishing = self._reported_exhausted = self._parked = self._is_given_up = False
        self._tallies: deque[m.Tally] = deque()
        self._in_burst = False
        self._burst_lock = threading.Lock()
        """`watch` holds it to keep the executor's thread from going on after `next_tuple`."""

    @property
    def row_calls(self) -> int:
        return sum(task.outbox.emits for task in self.tasks.values())

    def post(self, message: m.Message | None) -> None:
        if isinstance(message, m.Tally):
            self._tallies.append(message)
            message = None
        elif message is not None and not isinstance(message, m.Credit):
            self._note(message, self.host.clock())
        super().post(message)
        if (task := self.task) and not isinstance(message, m.Credit):
            task.interrupted = True

    def watch(self) -> None:
        super().watch()
        with self._burst_lock:
            if self._in_burst and self.task and not self.is_over:
                self.task.interrupted = True
                try:
                    self._act_in_mid_hook(self.host.clock())
                except Exception as error:
                    self.task.crash(error, "at a checkpoint")

    def _hold_up(self) -> tuple[bool, int]:
        has_no_room = any(task.room() <= 0 for task in self.tasks.values())
        return not self._active or self.gate.is_blocked or has_no_room, self.row_calls

    def _note(self, message: m.Message, now: float) -> None:
        if isinstance(message, m.Checkpoint):
            self._asked_at, self._asked_epoch = now, message.epoch
        elif isinstance(message, m.Abandon):
            self._abandoned_epoch = message.epoch
        elif isinstance(message, m.Begin | m.Activate):
            self._wanted_active = message.active and self._halt_at == inf
            self._pause_at = inf if message.active else now
        elif isinstance(message, m.Halt):
            self._wanted_active, self._pause_at = False, inf
            self._halt_at, self._give_up_at = now, now + message.grace_seconds
        elif isinstance(message, m.Close):
            self._leave_at = now + _CLOSE_GRACE_SECONDS

    def _receive(self, message: m.Message) -> None:
        if isinstance(message, m.Wake):
            self.tasks[message.task].due_at = -inf
        elif isinstance(message, m.Activate):
            self._switch()
            self.host.report(m.Switched(self.id, self._active))
        elif isinstance(message, m.Finish):
            self._finishing = True
        elif isinstance(message, m.Close):
            self._wanted_active = False
            self._switch()
            for task in self.tasks.values():
                task.tell_outcomes()
                self.call(task, "next_tuple", task.stop_generator)
        super()._receive(message)

    def _advance(self) -> float:
        self._switch()
        self._apply_tallies()
        for task in self.tasks.values():
            task.tell_outcomes()
        if epoch := self._due_epoch():
            self._start_barrier(epoch)
        due_at = min(self._run(task) for task in self.tasks.values())
        if all(task.is_done and not task.outbox.pending() for task in self.tasks.values()) and due_at == inf:
            if not self._reported_exhausted:
                self._reported_exhausted = True
                self.host.report(m.Exhausted(self.id))
            if self._finishing:
                self._finishing = False
                self._end()
        return due_at - self.host.clock()

    def _apply_tallies(self) -> None:
        for _ in range(len(self._tallies)):
            tally = self._tallies.popleft()
            self.tasks[tally.spout_task].outbox.apply(tally)

    def _run(self, task: SpoutTask) -> float:
        """Gives a task its turn, and returns when it wants the next."""
        now = self.host.clock()
        wanted = self._active and not task.is_done
        if wanted and now >= task.due_at and (room := task.room()) > 0:
            if self._burst(task, room):
                task.idle_since = None
                return now
            now = self.host.clock()
            task.idle_since = now if task.idle_since is None else task.idle_since
            task.due_at = now + min(max((now - task.idle_since) / 4, _LEAST_IDLE_SECONDS), _MOST_IDLE_SECONDS)
        task.outbox.flush()
        if task.outbox.has_news:
            return now
        calls_again = wanted and not task.is_done and task.room() > 0
        return min(task.due_at if calls_again else inf, task.next_timeout_at)

    def _burst(self, task: SpoutTask, room: int) -> bool:
        self.task, task.interrupted = task, self.has_mail
        self._in_burst = True
        try:
            return bool(self.call(task, "next_tuple", task.burst, room))
        except Unwind:
            if self.is_over or self._halt_at == inf:
                raise
            self.hook = None
            return True
        finally:
            with self._burst_lock:
                self._in_burst = self._parked = False
                self.gate.unwind(False)
                self.gate.park(False)

    def _switch(self) -> None:
        if self._active != (active := self._wanted_active and self._begun):
            self._active = active
            for task in self.tasks.values():
                hook = "activate" if active else "deactivate"
                self.call(task, hook, getattr(task.component, hook))

    def _due_epoch(self) -> int:
        epoch = self._asked_epoch
        return epoch if epoch > max(self._abandoned_epoch, self._passed_epoch) else 0

    def _start_barrier(self, epoch: int) -> None:
        self._passed_epoch = epoch
        tasks = self.tasks.values()
        for task in tasks:
            task.outbox.flush()
        untold_ids = 0 if self._is_given_up else sum(task.untold() for task in tasks)
        self._pass_barrier(epoch, m.Saved(self.id, epoch, [], [], untold_ids, any(task.starts_over for task in tasks)))

    def _snapshot(self, task: SpoutTask, epoch: int) -> Any:
        return task.snapshot(epoch) if self._in_burst else super()._snapshot(task, epoch)

    def _act_in_mid_hook(self, now: float) -> None:
        self._apply_tallies()
        # The flush comes first: a spout that touches its state after the check below has emitted nothing before the
        # barrier that the state would have to account for.
        for task in self.tasks.values():
            task.outbox.flush()
            task.collect_outcomes()
            task.check_backlog()
        anywhere = all(task.takes_barriers_anywhere for task in self.tasks.values())
        if anywhere and now >= self._halt_at + _LONG_HOOK_SECONDS:
            self.gate.unwind(True)
        if now >= self._give_up_at and not self._is_given_up:
            self._is_given_up = True
            if not anywhere:
                self._passed_epoch = sys.maxsize
                self.gate.unwind(True)
                self.host.report(m.Unwound(self.id))
        pause_at = self._pause_at + (_PAUSE_GRACE_SECONDS if anywhere else _STATEFUL_PAUSE_GRACE_SECONDS)
        if self._parked != (parked := now >= pause_at):
            self._parked = parked
            self.gate.park(parked)
            self.host.report(m.Switched(self.id, not parked))
        # The last barrier waits for the hook, which may be about to emit what it has already taken from its source.
        may_interrupt = anywhere and (self._halt_at == inf or self._is_given_up)
        if may_interrupt and (epoch := self._due_epoch()) and now >= self._asked_at + _LONG_HOOK_SECONDS:
            with ExitStack() as locks:
                for task in self.tasks.values():
                    locks.enter_context(task.outbox.lock)
                self._start_barrier(epoch)
        if now >= self._leave_at and self.task:
            self._leave_at = inf
            self.task.log.warning("Still inside next_tuple, so `close` is not called.")
            self.host.report(m.Closed(self.id))
