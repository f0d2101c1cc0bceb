"""Runs a topology as a series of incarnations, and recovers it when a worker is lost.

One thread does everything here, fed by a queue. The same code runs locally and on Ray: only the launcher differs.
"""

import os
import socket
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal, Protocol, TypeAlias

from waterspout.core import messages as m
from waterspout.core.lifecycle import Lifecycle, Phase
from waterspout.core.placement import Placement
from waterspout.model.errors import RunError, StateError, WaterspoutError
from waterspout.model.plan import Plan
from waterspout.runtime import protocol as p
from waterspout.runtime.checkpoints import Checkpoints, DeadLetters
from waterspout.runtime.host import Origin
from waterspout.runtime.monitor import Monitor
from waterspout.runtime.storage import Storage

Request: TypeAlias = Generator[None, None, Any]
"""Runs on the coordinator's thread, and is resumed after each event until it returns its answer."""

_POLL_SECONDS = 0.25
_SILENCE_SECONDS = 2.0
_LEAST_STOP_SECONDS = 2.0
_BACKOFF_SECONDS = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6, 2.0)
"""The pause before each recovery in a row that gets nowhere. After the last one the run has failed."""
_HEALTHY_SECONDS = 30.0


class Journal(Protocol):
    """Where a run's output goes."""

    dead_letters: DeadLetters

    def censored(self, text: str) -> str:
        """The text without the app's passwords."""

    def printed(self, printed: Sequence[p.Printed], worker: int) -> None:
        """Called from any thread. It may block, which slows the printing hooks down."""

    def logged(self, records: Sequence[m.Logged]) -> None:
        """As `printed`."""

    def status_changed(self, status: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class RunResult:
    status: Literal["finished", "killed"]
    """Whether the input ended, or the run was stopped."""
    counters: dict[str, float]
    """What `context.count` added up since the last start or recovery."""
    dead_letters: int
    """How many there are, from earlier runs of the name too."""
    dead_letter_file: str | None


class _WorkerLost(Exception):
    pass


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        launcher: p.Launcher,
        journal: Journal,
        name: str | None = None,
        folder: Path | None = None,
        storage: Storage | None = None,
    ) -> None:
        self.plan = plan
        self.name = name
        self.monitor = Monitor()
        self.checkpoints = Checkpoints(name, storage, journal.dead_letters)
        self.placement = Placement(plan)
        self.lifecycle = Lifecycle(self.placement, self, 0)
        self.next_plan: Plan | None = None
        """Set while a rebalance is under way."""
        self.started_at = time.time()
        self.restarts = 0
        self.node = socket.gethostname()
        self.ray: str | None = None
        """The address of the cluster that the workers run on."""
        self.workers: list[p.WorkerHandle] = []
        self.peeks: dict[int, list[Any]] = {}
        """The workers' answers to each open `Peek`."""
        self._launcher = launcher
        self._journal = journal
        self._origin = partial(Origin, name=name, folder=folder, storage=storage)
        self._actions: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._requests: list[tuple[Request, Future[Any]]] = []
        self._outcome: str | None = None
        self._error: str | None = None
        self._announced: tuple[Any, ...] = ()
        self._killing = False
        self._stop_deadline = inf
        self._wound_up = False
        self._losses_in_a_row = 0
        self._launched_at = self._relaunch_at = 0.0
        self._heard_at: dict[int, float] = {}
        self._addresses: dict[int, p.Address] = {}
        self._checkpoint: dict[str, Any] | None = None
        self.monitor.watch(self.placement, time.monotonic())

    def run(self) -> RunResult:
        """Returns when the topology has ended, and raises `WaterspoutError` if it failed."""
        try:
            while self._outcome is None:
                try:
                    self._step()
                except _WorkerLost as loss:
                    self._plan_recovery(str(loss))
        except BaseException as error:
            self._outcome, self._error = "failed", self._journal.censored(str(error) or repr(error))
            raise
        finally:
            self._dismiss_workers(gently=self.lifecycle.phase is Phase.OVER)
            self._wind_up()
        count = self.checkpoints.manifest.dead_letters
        status: Any = self._outcome
        return RunResult(status, self.monitor.counters(), count, self._journal.dead_letters.place if count else None)

    def ask(self, request: Request) -> Future[Any]:
        """Any thread may call this, and a signal handler too."""
        answer: Future[Any] = Future()
        self._actions.put(lambda: self._requests.append((request, answer)))
        if self._wound_up:
            self._refuse(answer)
        return answer

    @property
    def is_running(self) -> bool:
        return bool(self.workers) and self.lifecycle.phase is not Phase.PREPARING

    @property
    def is_over(self) -> bool:
        return self._outcome is not None

    def stop(self, wait_seconds: float | None, *, for_good: bool) -> None:
        """Drains this incarnation, and after the wait ends it by force."""
        now = time.monotonic()
        wait = max(self.plan.settings.message_timeout if wait_seconds is None else wait_seconds, _LEAST_STOP_SECONDS)
        self._killing |= for_good
        # While a worker has no place yet, nothing has started, so there is nothing to drain.
        is_placed = all(worker.pid for worker in self.workers)
        self._stop_deadline = min(self._stop_deadline, now + wait * is_placed)
        if self.workers:
            self.lifecycle.stop(wait, now)

    def stop_at_once(self) -> None:
        self._killing, self._stop_deadline = True, -inf

    def status(self) -> dict[str, Any]:
        checkpoint, count = self._checkpoint, self.checkpoints.manifest.dead_letters
        return {
            "name": self.name or self.plan.name,
            "topology": self.plan.name,
            "status": self._status_word(),
            "error": self._error,
            "started_at": self.started_at,
            "restarts": self.restarts,
            "paused": not self.lifecycle.active,
            "coordinator": {"pid": os.getpid(), "node": self.node},
            "ray": self.ray,
            "dead_letters": count,
            "checkpoint": checkpoint and checkpoint | {"age_seconds": time.time() - checkpoint["time"]},
            "workers": [
                {"index": index, "pid": worker.pid, "node": worker.node}
                | {"memory_bytes": self.monitor.memory_bytes.get(index)}
                | {"executors": [seat.executor for seat in self.placement.seats if seat.worker == index]}
                for index, worker in enumerate(self.workers)
            ],
            **self.monitor.figures(time.monotonic()),
        }

    def log(self, level: str, message: str) -> None:
        record = m.Logged(time.time(), level, self._journal.censored(message))
        self.monitor.note(record)
        self._journal.logged([record])

    # The effects of the lifecycle.

    def broadcast(self, command: p.Order) -> None:
        for worker in self.workers:
            worker.send(command)

    def store(self, epoch: int, saved: Sequence[m.Saved], seconds: float) -> None:
        started_at = time.monotonic()
        if self.checkpoints.store(self.placement, epoch, saved):
            self._losses_in_a_row = 0
        self._checkpoint = {
            "epoch": epoch,
            "time": time.time(),
            "duration_seconds": seconds + time.monotonic() - started_at,
            "size_bytes": sum(file.size_bytes for file in self.checkpoints.manifest.files()),
        }

    def keep_dead_letters(self, report: m.DeadLettered) -> None:
        self.checkpoints.keep_dead_letters(report)

    def stuck(self, laggards: Sequence[int], seconds: float, abandoned: bool) -> None:
        fate = "is abandoned after" if abandoned else "has waited for"
        self.log("WARNING", f"A checkpoint {fate} {seconds:.0f} s: {self.monitor.blame(laggards)}.")

    def _step(self) -> None:
        now = time.monotonic()
        if not self.workers and self._killing:
            self._outcome = "killed"
            return
        if not self.workers and now >= self._relaunch_at:
            self._launch()
        due_at = min(self.lifecycle.due_at, self._stop_deadline) if self.workers else self._relaunch_at
        with suppress(Empty):
            self._actions.get(timeout=min(max(due_at - now, 0), _POLL_SECONDS))()
        now = time.monotonic()
        if self.workers:
            self.lifecycle.advance(now)
            self._check_workers(now)
            if self.is_running and self._stop_deadline == inf:
                self.next_plan = None
            self.monitor.tick(now, time.time())
            if self.lifecycle.phase is Phase.OVER or now >= self._stop_deadline:
                self._end_incarnation()
        self.announce()
        self._resume_requests()

    def _launch(self) -> None:
        if self.next_plan is not None:
            try:
                self.checkpoints.check_resumable(self.next_plan)
                self.plan = self.next_plan
            except StateError as refusal:
                self.log("ERROR", f"The rebalance is refused: {refusal}")
        manifest = self.checkpoints.claim(self.plan)
        self.placement = Placement(self.plan)
        self.lifecycle = lifecycle = Lifecycle(self.placement, self, manifest.epoch, self.lifecycle.active)
        self._launched_at, self._stop_deadline, self._addresses = time.monotonic(), inf, {}
        self._heard_at = dict.fromkeys(range(self.placement.workers), self._launched_at)
        self.monitor.watch(self.placement, self._launched_at)
        deliveries = [partial(self._deliver, lifecycle, index) for index in range(self.placement.workers)]
        self.workers = self._launcher.launch(self.plan, self._origin(manifest), list(deliveries))

    def _deliver(self, lifecycle: Lifecycle, worker: int, events: list[p.Event]) -> None:
        """Runs on the worker's own thread."""
        if printed := [event for event in events if isinstance(event, p.Printed)]:
            self._journal.printed(printed, worker)
        for event in events:
            if isinstance(event, m.Logged | m.Crashed):
                event.message = self._journal.censored(event.message)
        if logged := [event for event in events if isinstance(event, m.Logged)]:
            self._journal.logged(logged)
        self._actions.put(partial(self._hear, lifecycle, worker, events))

    def _hear(self, lifecycle: Lifecycle, worker: int, events: list[p.Event]) -> None:
        if lifecycle is not self.lifecycle or not self.workers:
            return
        now = self._heard_at[worker] = time.monotonic()
        for event in events:
            if isinstance(event, p.Heartbeat):
                self.monitor.hear(worker, event)
            elif isinstance(event, m.Logged):
                self.monitor.note(event)
            elif isinstance(event, m.Crashed):
                self.monitor.note(m.Logged(time.time(), "ERROR", event.message, event.component, event.task, worker))
                raise RunError(event.message)
            elif isinstance(event, p.Lost):
                raise self._lost(worker, event.reason)
            elif isinstance(event, p.Listening):
                self._addresses[worker] = event.address
                if len(self._addresses) == len(self.workers):
                    self.broadcast(p.Peers([self._addresses[index] for index in range(len(self.workers))]))
            elif isinstance(event, p.Peeked):
                self.peeks.get(event.number, []).append(event.tuples)
            elif not isinstance(event, p.Printed):
                if isinstance(event, m.Unwound):
                    cause = self.monitor.blame([event.executor])
                    self.log("WARNING", f"No last checkpoint, so the next start replays from the one before: {cause}.")
                lifecycle.hear(event, now)

    def _check_workers(self, now: float) -> None:
        most_bytes = self.plan.settings.worker_memory_bytes or inf
        for index, worker in enumerate(self.workers):
            if (used := self.monitor.memory_bytes.get(index, 0)) > most_bytes:
                raise self._lost(index, f"uses {used / 2**20:,.0f} MB, more than worker_memory allows")
            if now > self._heard_at[index] + _SILENCE_SECONDS:
                if not worker.is_running():
                    raise self._lost(index, "is frozen or gone")
                self._heard_at[index] = now - _SILENCE_SECONDS / 2

    def _lost(self, index: int, how: str) -> _WorkerLost:
        names = sorted({seat.component for seat in self.placement.seats if seat.worker == index})
        return _WorkerLost(f"Worker {index} (pid {self.workers[index].pid}, running {', '.join(names)}) {how}.")

    def _plan_recovery(self, cause: str) -> None:
        if self.name is None:
            raise RunError(f"{cause} A temporary run has no checkpoint to go back to: run it with a name.") from None
        if time.monotonic() > self._launched_at + _HEALTHY_SECONDS:
            self._losses_in_a_row = 0
        if self._losses_in_a_row == len(_BACKOFF_SECONDS):
            raise RunError(f"{cause} Giving up after {self._losses_in_a_row} recoveries that got nowhere.") from None
        self.log("WARNING", f"{cause} Going back to the last checkpoint.")
        self._dismiss_workers(gently=False)
        self._relaunch_at = time.monotonic() + _BACKOFF_SECONDS[self._losses_in_a_row]
        self._losses_in_a_row += 1
        self.restarts += 1
        self.announce()

    def _end_incarnation(self) -> None:
        if not (drained := self.lifecycle.phase is Phase.OVER):
            self.log("WARNING", f"Stopping by force: {self.monitor.blame(self.lifecycle.laggards)}.")
        self._dismiss_workers(gently=drained)
        if self.lifecycle.reached_end or self._killing:
            self._outcome = "finished" if self.lifecycle.reached_end else "killed"

    def _dismiss_workers(self, gently: bool) -> None:
        workers, self.workers = self.workers, []
        for worker in workers:
            worker.dismiss(gently)
        for worker in workers:
            worker.wait()

    def _status_word(self) -> str:
        if self._outcome is not None:
            return self._outcome
        if self.next_plan is not None:
            return "rebalancing"
        if not self.is_running:
            return "recovering"
        return "active" if self.lifecycle.active else "inactive"

    def announce(self) -> None:
        summary = (self._status_word(), self.lifecycle.active, *(worker.pid for worker in self.workers))
        if summary != self._announced:
            self._announced = summary
            self._journal.status_changed(self.status())

    def _resume_requests(self) -> None:
        requests, self._requests = self._requests, []
        for request, answer in requests:
            if answer.done():
                continue
            try:
                next(request)
                self._requests.append((request, answer))
            except StopIteration as stop:
                answer.set_result(stop.value)
            except WaterspoutError as error:
                answer.set_exception(error)

    def _wind_up(self) -> None:
        if count := self.checkpoints.manifest.dead_letters:
            self.log("WARNING", f"{count:,} dead letter{'s' * (count != 1)} in {self._journal.dead_letters.place}")
        self.announce()
        self._wound_up = True
        while not self._actions.empty():
            self._actions.get()()
        self._resume_requests()
        for _, answer in self._requests:
            self._refuse(answer)

    def _refuse(self, answer: Future[Any]) -> None:
        with suppress(InvalidStateError):
            answer.set_exception(RunError(self._error or f"The topology is {self._outcome}."))
