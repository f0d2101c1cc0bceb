"""A worker: the threads that drive its executors.

Beside one thread per executor there are three: a timer, a writer of checkpoints, and a courier to the coordinator.
"""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from waterspout.core.messages import Closed, Crashed, Message, Report
from waterspout.core.placement import Placement, Seat
from waterspout.model.plan import Program
from waterspout.runtime import failures, pickling, printing
from waterspout.runtime.bolt_executor import BoltExecutor
from waterspout.runtime.executor import Executor
from waterspout.runtime.flood import FloodWatch, Load
from waterspout.runtime.host import Host, Origin
from waterspout.runtime.mesh import Mesh
from waterspout.runtime.protocol import Deliver, Event, Heartbeat, Lost, Order, Peek, Peeked, Peers, Printed
from waterspout.runtime.spout_executor import SpoutExecutor
from waterspout.runtime.tuning import tuned

_WATCH_SECONDS = 0.1
_HEARTBEAT_SECONDS = 0.25
_MOST_QUEUED_EVENTS = 10_000
_PEEK_ROWS = 5
# A dead peer's own link gives the better explanation, so it gets a head start.
_PEER_GRACE_SECONDS = 0.5

Action = Callable[[], None]


def make_executor(host: Host, placement: Placement, program: Program, origin: Origin, seat: Seat) -> Executor[Any]:
    is_spout = placement.plan.components[seat.component].kind == "spout"
    return (SpoutExecutor if is_spout else BoltExecutor)(host, placement, program, origin, seat)


class Worker:
    waits_for_credit = True
    keeps_emits = False
    is_flooded = False
    clock = staticmethod(time.monotonic)
    wall_clock = staticmethod(time.time)

    def __init__(
        self, index: int, placement: Placement, program: Program, origin: Origin, deliver: Deliver, mesh: Mesh | None
    ) -> None:
        self._placement = placement
        self._deliver = deliver
        self._mesh = mesh
        self._events: SimpleQueue[Event | None] = SimpleQueue()
        self._timers: SimpleQueue[tuple[float, int, Action] | None] = SimpleQueue()
        self._timer_numbers = itertools.count()
        self._chores: SimpleQueue[Action | None] = SimpleQueue()
        self._recent: dict[tuple[int, str], Any] = {}
        self._reported_steps: dict[int, int] = {}
        self._heartbeat_lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._undo = ExitStack()
        self._is_stopped = False
        self._memory_bytes = 0
        seats = [seat for seat in placement.seats if seat.worker == index]
        self.executors = {seat.executor: make_executor(self, placement, program, origin, seat) for seat in seats}

    def start(self) -> None:
        self._undo.enter_context(printing.catchable_stdout())
        self._undo.enter_context(tuned())
        self._every(_WATCH_SECONDS, self._watch)
        self._every(_HEARTBEAT_SECONDS, self._beat)
        self._every(_HEARTBEAT_SECONDS, partial(self._review, FloodWatch(len(self.executors))))
        for service in (self._run_timers, self._run_chores, self._run_courier):
            self._start_thread(service.__name__, service)
        for executor in self.executors.values():
            self._start_thread(executor.plan.name, self._run_executor, executor)

    def stop(self, wait_seconds: float) -> None:
        """A hook that doesn't return in time is left to its daemon thread."""
        self._is_stopped = True
        for executor in self.executors.values():
            executor.abort()
        for queue in (self._timers, self._chores, self._events):
            queue.put(None)
        deadline = self.clock() + wait_seconds
        for thread in self._threads:
            thread.join(max(0.0, deadline - self.clock()))
        self._undo.close()

    def obey(self, order: Order) -> None:
        if isinstance(order, Peek):
            tuples = [
                {"task": task, "values": [failures.brief(value) for value in row]}
                for task in self._placement.tasks_of[order.component]
                for recent in [self._recent.get((task, order.stream), [])]
                for row in (recent if isinstance(recent, list) else recent.rows())
            ]
            self._events.put(Peeked(order.number, tuples))
        elif not isinstance(order, Peers):
            for executor in self.executors.values():
                executor.post(order)

    def send(self, sender: int, receiver: int, message: Message) -> None:
        if (executor := self.executors.get(receiver)) is not None:
            executor.post(message)
        elif self._mesh is not None:
            self._mesh.send(self._placement.seats[receiver].worker, (receiver, pickling.packed(message)))

    def read_peer(self, messages: Iterator[tuple[int, Message]]) -> None:
        """The life of the thread that reads what another worker sends."""
        for receiver, message in messages:
            self.executors[receiver].post(message)
        self.later(_PEER_GRACE_SECONDS, partial(self.report, Lost("lost its connection to a peer")))

    def emitted(self, task: int, stream: str, data: Any) -> None:
        self._recent[task, stream] = data[-_PEEK_ROWS:]

    def report(self, report: Report | Event) -> None:
        if isinstance(report, Closed):
            printing.end_line()
            self._beat(with_memory=False)
        self._events.put(report)
        # A hook that prints faster than the terminal reads must wait, as it would without us.
        while self._events.qsize() > _MOST_QUEUED_EVENTS and not self._is_stopped:
            time.sleep(0.001)

    def crash(self, report: Crashed, error: BaseException) -> None:
        printing.end_line()
        self._events.put(report)

    def later(self, seconds: float, action: Action) -> None:
        self._timers.put((self.clock() + seconds, next(self._timer_numbers), action))

    def in_background(self, action: Action) -> None:
        self._chores.put(action)

    def attempt(self, action: Action) -> None:
        """Runs an action of the engine's own, whose failure stops the run."""
        try:
            action()
        except failures.Unwind:
            pass
        except BaseException as error:
            self.crash(Crashed(failures.explain(error)), error)

    def _start_thread(self, name: str, target: Callable[..., None], *arguments: Any) -> None:
        self._threads.append(threading.Thread(target=target, args=arguments, name=name, daemon=True))
        self._threads[-1].start()

    def _run_executor(self, executor: Executor[Any]) -> None:
        name = executor.plan.name
        printing.catch_prints(lambda lines: self.report(Printed([lines], name, executor.task and executor.task.id)))
        executor.run()

    def _run_timers(self) -> None:
        timers: list[tuple[float, int, Action]] = []
        while True:
            while timers and timers[0][0] <= self.clock():
                self.attempt(heapq.heappop(timers)[2])
            with suppress(Empty):
                if (timer := self._timers.get(timeout=max(0, timers[0][0] - self.clock()) if timers else None)) is None:
                    return
                heapq.heappush(timers, timer)

    def _run_chores(self) -> None:
        while chore := self._chores.get():
            self.attempt(chore)

    def _run_courier(self) -> None:
        while True:
            events = [self._events.get(), *(self._events.get() for _ in range(self._events.qsize()))]
            self._deliver(_with_prints_joined(event for event in events if event is not None))
            if any(event is None for event in events):
                return

    def _every(self, seconds: float, action: Action) -> None:
        def repeat() -> None:
            self.later(seconds, repeat)
            action()

        self.later(seconds, repeat)

    def _watch(self) -> None:
        for executor in self.executors.values():
            executor.watch()

    def _review(self, flood: FloodWatch) -> None:
        if not self._is_stopped:
            flood.review([Load(executor.row_calls, executor.busy_seconds) for executor in self.executors.values()])
            self.is_flooded = flood.is_flooded

    def _beat(self, with_memory: bool = True) -> None:
        if with_memory:
            import psutil

            self._memory_bytes = psutil.Process().memory_info().rss
        with self._heartbeat_lock:
            changed = []
            for executor in self.executors.values():
                # One that may be in mid-step is reported again, until it has been seen at rest.
                if executor.steps != self._reported_steps.get(executor.id):
                    self._reported_steps[executor.id] = executor.steps if executor.is_resting else -1
                    changed.append(executor.statistics())
            self._events.put(Heartbeat(changed, self._memory_bytes))


def _with_prints_joined(events: Iterable[Event]) -> list[Event]:
    """Sending an event costs more than the `print` that made it."""
    joined: list[Event] = []
    for event in events:
        if (
            type(event) is Printed
            and joined
            and type(last := joined[-1]) is Printed
            and (last.component, last.task) == (event.component, event.task)
        ):
            last.texts += event.texts
        else:
            joined.append(event)
    return joined
