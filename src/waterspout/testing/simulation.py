"""Runs the real executors, lifecycle and checkpoint store on one thread, with a fake clock, network and disk.

Everything that could happen later waits in a queue of its own, as it would in a socket or on a thread. Each step
serves one queue: the oldest, or with a seed any of them, so that channels overtake each other.
"""

import pickle
import random
from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, NamedTuple

from waterspout.core import messages as m
from waterspout.core.lifecycle import Lifecycle, Phase
from waterspout.core.placement import Placement
from waterspout.model.errors import RunError
from waterspout.model.plan import Plan, Program
from waterspout.runtime import pickling
from waterspout.runtime.checkpoints import Checkpoints
from waterspout.runtime.executor import Executor
from waterspout.runtime.failures import Unwind
from waterspout.runtime.host import Origin
from waterspout.runtime.task import Task
from waterspout.runtime.worker import make_executor
from waterspout.testing.memory import MemoryDeadLetters, MemoryStorage

_MOST_ROWS = 5_000_000
_ROUNDING_SECONDS = 1e-9
_MOST_POLLS = 100


class Emit(NamedTuple):
    executor: int
    component: str
    task: int
    stream: str
    data: Any
    """A list of rows, or a frame."""


class Simulation:
    waits_for_credit = False
    keeps_emits = True
    is_flooded = False

    def __init__(self, plan: Plan, program: Program, *, named: bool, seed: int | None, start_time: float) -> None:
        self.plan = plan
        self.program = program
        self.emits: list[Emit] = []
        """A crash takes back what no checkpoint covers."""
        self.logs: list[m.Logged] = []
        self.dead_letters = MemoryDeadLetters()
        self.executors: list[Executor[Any]] = []
        self.defers_acks = True
        self._random = None if seed is None else random.Random(seed)
        self._start_time = start_time
        self._seconds = 0.0
        self._name = "test" if named else None
        self._storage = MemoryStorage() if named else None
        self._kept_emits = 0
        self._rows = 0
        self.start()

    def start(self) -> None:
        """Begins an incarnation from the last stored checkpoint."""
        self._checkpoints = Checkpoints(self._name, self._storage, self.dead_letters)
        origin = Origin(self._checkpoints.claim(self.plan), self._name, None, self._storage)
        self.placement = Placement(self.plan)
        self.lifecycle = Lifecycle(self.placement, self, origin.manifest.epoch)
        self.executors = [
            make_executor(self, self.placement, self.program, origin, seat) for seat in self.placement.seats
        ]
        # The lifecycle has a clock of its own, which moves only when a checkpoint is wanted.
        self._lifecycle_seconds = 0.0
        self._queues: dict[Hashable, deque[Callable[[], None]]] = {}
        self._due_at = dict.fromkeys(range(len(self.executors)), -inf)
        self._barrier_cuts: dict[tuple[int, int], int] = {}
        """By executor and epoch, how many `emits` there were when it took its snapshot."""
        self._stepping = self._cut = 0

    def stop(self) -> None:
        """Loses everything that is not stored."""
        self.release()
        self.executors, self._queues = [], {}
        del self.emits[self._kept_emits :]

    def release(self) -> None:
        for executor in self.executors:
            executor.abort()
            executor.release()

    def tasks(self) -> list[Task[Any, Any]]:
        return [task for executor in self.executors for task in executor.tasks.values()]

    def step(self) -> bool:
        """Does one thing. Returns False if nothing can happen until time passes."""
        for executor in self.executors:
            if not executor.is_over and (executor.has_mail or self._due_at[executor.id] <= self._seconds):
                self._queues.setdefault(("step", executor.id), deque([partial(self._step_executor, executor)]))
        if not self._queues:
            return False
        key = self._random.choice(list(self._queues)) if self._random else next(iter(self._queues))
        queue = self._queues.pop(key)
        action = queue.popleft()
        if queue:
            self._queues[key] = queue
        action()
        return True

    def wake_spouts(self) -> None:
        for seat in self.placement.spouts():
            for task in seat.tasks:
                self.executors[seat.executor].post(m.Wake(task))

    def settle(self) -> None:
        self.wake_spouts()
        self._run_dry()

    def advance(self, seconds: float) -> None:
        """Lets time pass, stopping at each tick and timeout."""
        end = self._seconds + seconds + _ROUNDING_SECONDS
        spouts = {seat.executor for seat in self.placement.spouts()}
        self.settle()
        while self._seconds < end:
            # An idle spout asks for forty calls a second, which would make a simulated day slow.
            next_poll = self._seconds + seconds / _MOST_POLLS
            times = [max(at, next_poll) if id in spouts else at for id, at in self._due_at.items()]
            self._seconds = min(end, max(min(times), self._seconds) + _ROUNDING_SECONDS)
            self._run_dry()

    def hurry_lifecycle(self) -> None:
        """Starts the next checkpoint now, or abandons the one under way."""
        if self.lifecycle.due_at < inf:
            self._lifecycle_seconds = max(self._lifecycle_seconds, self.lifecycle.due_at)
            self.lifecycle.advance(self._lifecycle_seconds)

    def drain(self) -> None:
        """Stops as `waterspout kill` does."""
        self.lifecycle.stop(self.plan.settings.message_timeout, self._lifecycle_seconds)
        self.run_to_end()

    def run_to_end(self) -> None:
        self.settle()
        settings = self.plan.settings
        for _ in range(1000):
            if self.lifecycle.phase is Phase.OVER:
                return
            self.hurry_lifecycle()
            self._run_dry()
            if self.lifecycle.phase is Phase.RUNNING:
                self.advance(max(settings.checkpoint_seconds, settings.message_timeout / 30))
        raise RunError(f"{self.plan.name!r} doesn't end: a spout never calls done(), or a tuple fails for ever.")

    # The executors' host.

    def clock(self) -> float:
        return self._seconds

    def wall_clock(self) -> float:
        return round(self._start_time + self._seconds, 6)

    def send(self, sender: int, receiver: int, message: m.Message) -> None:
        if isinstance(message, m.Tally):
            message.needs_checkpoint &= self.defers_acks
        if self.placement.seats[sender].worker != self.placement.seats[receiver].worker:
            message = pickle.loads(pickling.dumps(pickling.packed(message)))
        self._enqueue((sender, receiver), partial(self.executors[receiver].post, message))

    def emitted(self, task: int, stream: str, data: Any) -> None:
        seat = self.placement.seat_of[task]
        self.emits.append(Emit(seat.executor, seat.component, task, stream, data))
        self._rows += len(data)
        if self._rows > _MOST_ROWS:
            raise RunError(f"Over {_MOST_ROWS:,} tuples. Replace an endless spout: inputs={{'its name': [...]}}.")

    def report(self, report: m.Report) -> None:
        if isinstance(report, m.Logged):
            self.logs.append(report)
        elif not isinstance(report, m.Crashed):
            if isinstance(report, m.Saved):
                self._barrier_cuts[report.executor, report.epoch] = self._cut
            sender = self._stepping if isinstance(report, m.DeadLettered) else report.executor
            self._enqueue(("report", sender), lambda: self.lifecycle.hear(report, self._lifecycle_seconds))

    def crash(self, report: m.Crashed, error: BaseException) -> None:
        def fail() -> None:
            self.release()
            raise RunError(report.message) from error

        if isinstance(error, KeyboardInterrupt | BdbQuit):
            raise error
        self._queues = {"crash": deque([fail])}

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        def attempt() -> None:
            with suppress(Unwind):
                action()

        self._enqueue("timer", attempt)

    def in_background(self, action: Callable[[], None]) -> None:
        cut = len(self.emits)

        def write() -> None:
            self._cut = cut
            action()

        self._enqueue(("disk", self._stepping), write)

    # The lifecycle's effects.

    def broadcast(self, command: m.Command) -> None:
        for executor in self.executors:
            self._enqueue(("command", executor.id), partial(executor.post, command))

    def store(self, epoch: int, saved: Sequence[m.Saved], seconds: float) -> None:
        self._checkpoints.store(self.placement, epoch, saved)
        covered: list[Emit] = []
        rest: list[Emit] = []
        for index, emit in enumerate(self.emits[self._kept_emits :], self._kept_emits):
            (covered if index < self._barrier_cuts[emit.executor, epoch] else rest).append(emit)
        self.emits[self._kept_emits :] = covered + rest
        self._kept_emits += len(covered)

    def keep_dead_letters(self, report: m.DeadLettered) -> None:
        self._checkpoints.keep_dead_letters(report)

    def stuck(self, laggards: Sequence[int], seconds: float, abandoned: bool) -> None:
        pass

    def _run_dry(self) -> None:
        while self.step():
            pass

    def _step_executor(self, executor: Executor[Any]) -> None:
        self._stepping = executor.id
        self._due_at[executor.id] = self._seconds + executor.step()

    def _enqueue(self, key: Hashable, action: Callable[[], None]) -> None:
        self._queues.setdefault(key, deque()).append(action)
