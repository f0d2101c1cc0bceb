"""What spout and bolt executors share: a mailbox, and the order of events at a barrier.

An executor is driven by `step`, which does a few milliseconds of work. It has no thread or clock of its own.
"""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from types import CoroutineType
from typing import Any, Generic, TypeVar

from waterspout.core import messages as m
from waterspout.core.flow import Window
from waterspout.core.placement import Placement, Seat
from waterspout.model.components import Transactional
from waterspout.model.errors import WaterspoutError
from waterspout.model.plan import Program
from waterspout.model.reach import reads_event_time
from waterspout.runtime import failures
from waterspout.runtime.gate import Gate
from waterspout.runtime.host import Host, Origin
from waterspout.runtime.stalls import StallWatch
from waterspout.runtime.stats import ExecutorStats
from waterspout.runtime.task import Task
from waterspout.runtime.trails import trail_keepers

T = TypeVar("T", bound=Task[Any, Any])


class Executor(Generic[T]):
    task_type: type[T]
    first_hook: str
    last_hook: str

    def __init__(self, host: Host, placement: Placement, program: Program, origin: Origin, seat: Seat) -> None:
        self.host = host
        self.placement = placement
        self.program = program
        self.origin = origin
        self.id = seat.executor
        self.plan = placement.plan.components[seat.component]
        self.trail_keepers = trail_keepers(placement.plan, program)
        self.tasks: dict[int, T] = {}
        self.task: T | None = None
        """The task whose hook ran last."""
        self.hook: str | None = None
        self.is_over = False
        self.is_resting = False
        self.steps = 0
        self._seat = seat
        windows = {}
        for receiver in placement.receivers(seat.component):
            takes_frames = placement.plan.components[receiver.component].kind == "batch bolt"
            windows[receiver.executor] = Window.initial(len(placement.senders(receiver.component)), takes_frames)
        self.gate = Gate(host, windows)
        self._receivers = list(windows)
        timed = [name for name in placement.plan.downstream(seat.component) if reads_event_time(program, name)]
        listeners = [other for other in placement.seats if other.component in timed]
        self._stalls = StallWatch(host, seat, listeners) if listeners else None
        self._mailbox: SimpleQueue[m.Message | None] = SimpleQueue()
        self._early_mail: list[m.Message | None] = []
        self._begun = False
        self._open_tasks: list[T] = []
        self._hook_since = 0.0
        self._hook_seconds = 0.0

    @property
    def has_mail(self) -> bool:
        return not self._mailbox.empty()

    @property
    def row_calls(self) -> int:
        """A row bolt's calls of `execute`, or a spout's of `emit` and `emit_batch`."""
        raise NotImplementedError

    @property
    def busy_seconds(self) -> float:
        """Time in hooks, without the time that they waited for credit."""
        running_seconds = self.host.clock() - self._hook_since if self.hook and not self.gate.is_blocked else 0
        return self._hook_seconds + running_seconds - self.gate.blocked_seconds

    def post(self, message: m.Message | None) -> None:
        """Any thread may call this, and it never blocks. None only wakes the executor."""
        if isinstance(message, m.Credit):
            self.gate.refund(message)
            return
        if isinstance(message, m.Close):
            # Subscribers are closing too, and grant no more credit.
            self.gate.enforce(False)
        self._mailbox.put(message)

    def step(self) -> float:
        """Does some work. Returns how many seconds may pass before the next step, unless a message comes."""
        self.steps += 1
        try:
            if not self.tasks:
                self._prepare()
            while not self.is_over and (self._early_mail or self.has_mail):
                if message := self._early_mail.pop() if self._early_mail else self._mailbox.get():
                    self._receive(message)
            return self._advance() if self._begun and not self.is_over else inf
        except failures.Unwind:
            self.is_over = True
        except BaseException as error:
            try:
                self._crash(error)
            except Exception as second:
                # Describing a tuple runs users' code too, and an unreported crash would hang the run.
                self.host.crash(m.Crashed(f"{self.plan.name!r} failed:\n{failures.explain(second)}"), error)
        return inf

    def run(self) -> None:
        """The life of an executor's thread."""
        while not self.is_over:
            if (seconds := self.step()) > 0 and not self.is_over:
                self.is_resting = True
                with suppress(Empty):
                    self._early_mail.append(self._mailbox.get(timeout=min(seconds, 3600)))
                self.is_resting = False
        self.release()

    def abort(self) -> None:
        self.is_over = True
        self.gate.abort()
        self._mailbox.put(None)

    def release(self) -> None:
        """After a failure, lets components close what they opened. Their process may live on, as a notebook does."""
        self.gate.abort()
        while self._open_tasks:
            with suppress(BaseException):
                self._close(self._open_tasks.pop())

    def watch(self) -> None:
        """Runs ten times a second on another thread, to do what can't wait for a long hook."""
        if self._stalls and self._begun and not self.is_over:
            self._stalls.review(*self._hold_up())

    def statistics(self) -> ExecutorStats:
        stats = ExecutorStats(self.id, [task.stats.take() for task in list(self.tasks.values())], self.busy_seconds)
        if (hook := self.hook) and self.task:
            stats.hook, stats.hook_task, stats.hook_seconds = hook, self.task.id, self.host.clock() - self._hook_since
            stats.blocked = self.gate.is_blocked
        return stats

    def call(self, task: T, hook: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs user code, noting enough to name it if it raises or hangs."""
        self.task, self._hook_since, self.hook = task, self.host.clock(), hook
        if type(result := function(*arguments)) is CoroutineType:
            result = task.complete(result)
        self.hook = None
        self._hook_seconds += self.host.clock() - self._hook_since
        return result

    def _advance(self) -> float:
        raise NotImplementedError

    def _hold_up(self) -> tuple[bool, int]:
        """Whether tuples are waiting for it, and a number that changes whenever it gets on with them."""
        raise NotImplementedError

    def _prepare(self) -> None:
        self.tasks = {task: self.task_type(self, task) for task in self._seat.tasks}
        for task in self.tasks.values():
            self._open_tasks.append(task)
            task.start(self.first_hook)
        self.host.report(m.Prepared(self.id))

    def _receive(self, message: m.Message) -> None:
        if isinstance(message, m.Begin):
            self._begun = True
            self.gate.enforce()
            for task in self.tasks.values():
                if isinstance(task.component, Transactional):
                    self.call(task, "discard_uncommitted", task.component.discard_uncommitted)
        elif isinstance(message, m.Commit):
            for task in self.tasks.values():
                task.commit(message.epoch)
        elif isinstance(message, m.Abandon):
            self.host.report(m.Responsive(self.id))
        elif isinstance(message, m.Close):
            while self._open_tasks:
                self._close(self._open_tasks.pop(0))
            self.is_over = True
            self.host.report(m.Closed(self.id))

    def _close(self, task: T) -> None:
        task.stop_emitting()
        task.call_for_good(self.last_hook, getattr(task.component, self.last_hook))

    def _pass_barrier(self, epoch: int, saved: m.Saved) -> None:
        """Hooks complete their work, their tuples leave, the barrier follows, and only then is state written."""
        for task in self.tasks.values():
            task.precommit(epoch)
            task.outbox.flush()
        self._tell_receivers(m.Barrier(self.id, epoch))
        writers = []
        for task in self.tasks.values():
            writers.append(self._snapshot(task, epoch))
            letters = task.dead_letters[:]
            del task.dead_letters[: len(letters)]
            saved.dead_letters += letters

        def write() -> None:
            saved.records = [writer() for writer in writers]
            self.host.report(saved)

        self.host.in_background(write)

    def _snapshot(self, task: T, epoch: int) -> Any:
        return self.call(task, "checkpoint", task.snapshot, epoch)

    def _end(self) -> None:
        for task in self.tasks.values():
            task.outbox.flush()
        self._tell_receivers(m.End(self.id))
        self.host.report(m.Finished(self.id))

    def _tell_receivers(self, message: m.Barrier | m.End) -> None:
        for receiver in self._receivers:
            self.host.send(self.id, receiver, message)

    def _crash(self, error: BaseException) -> None:
        self.is_over = True
        if (task := self.task) is None:
            self.host.crash(m.Crashed(f"{self.plan.name!r} can't start:\n{failures.explain(error)}"), error)
        elif task.current is None:
            task.crash(error, _DOING.get(self.hook or "", f"in {self.hook}"))
        else:
            doing = f"in execute, on {failures.describe(task.current)} from {task.current.meta.component!r}"
            skip = f'To dead-letter such input and go on, set on_error = "skip" in {self.plan.class_name}.'
            task.crash(error, doing, "" if isinstance(error, WaterspoutError | SystemExit) else skip)


_DOING = {"": "between hooks", "restore": "to restore its state", "checkpoint": "at a checkpoint"}
