"""Collects a task's emits into batches.

`emit` only appends to a list, without a lock. The list goes out when it is full, when the executor runs out of
work, or a millisecond after its first row by a timer on another thread, so a hook that sleeps delays nothing.
That is safe because an anchor is appended before its row, and a flush removes only the rows that it has counted.
"""

import threading
from array import array
from collections.abc import Callable
from typing import Any, TypeAlias

from waterspout.core.anchors import deliveries
from waterspout.core.flow import batch_limits
from waterspout.core.messages import Parcel
from waterspout.core.placement import Placement
from waterspout.core.watermarks import Trail
from waterspout.runtime import pickling
from waterspout.runtime.dispatch import Dispatcher, Run
from waterspout.runtime.failures import Unwind
from waterspout.runtime.gate import Gate
from waterspout.runtime.host import Host

Counts: TypeAlias = "list[tuple[str, int, array[int]]]"
Options: TypeAlias = dict[str, Any] | None
"""The keywords of an emit."""

_LEAST_LINGER_SECONDS = 0.001
_BUSY_ROWS = 256


class Outbox:
    def __init__(
        self,
        host: Host,
        placement: Placement,
        executor: int,
        gate: Gate,
        dispatcher: Dispatcher,
        crash: Callable[[BaseException, Run | None], None],
    ) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.anchors: list[Any] = []
        """One for each row while `tracked`: a bolt's anchors, or a spout's ids."""
        self.tracked = False
        self.plain_width = -1
        self.plain_options: dict[str, Any] = {}
        """An emit with this many values and these keywords is like the one before, and needs no checks."""
        self.has_backlog = False
        """The executor has input waiting, so that latency is no reason to send small batches."""
        self.limit = 1
        """`emit` calls `spill` at this many rows."""
        self.lock = threading.RLock()
        self._host = host
        self._placement = placement
        self._executor = executor
        self._gate = gate
        self._dispatcher = dispatcher
        self._crash = crash
        self._stream = ""
        self._to: int | None = None
        self._trail: Trail = ()
        self._sealed: list[Run] = []
        self._lanes: dict[tuple[str, int | None] | None, Run] = {}
        self._sealed_rows = 0
        receivers = placement.receivers(placement.seats[executor].component)
        kinds = {placement.plan.components[seat.component].kind for seat in receivers}
        self._most_rows, self._most_linger_seconds = batch_limits(len(receivers), "batch bolt" in kinds)
        self._batch_rows = min(self._most_rows, gate.batch_rows())
        self._linger_seconds = _LEAST_LINGER_SECONDS
        self._timer_is_set = False

    def add(self, stream: str, to: int | None, values: tuple[Any, ...], anchor: Any, options: Options) -> None:
        """Appends a row to any stream. The anchor of an untracked row is None.

        Further emits with these `options` may then go straight to `rows`, on any thread, unless they are None.
        """
        with self.lock:
            self.plain_width = -1
            if stream != self._stream or to != self._to or (anchor is None) is self.tracked:
                self._seal()
                self._stream, self._to, self.tracked = stream, to, anchor is not None
            if anchor is not None:
                self.anchors.append(anchor)
            self.rows.append(values)
            if options is not None:
                self.plain_options, self.plain_width = options, len(values)
        if len(self.rows) + self._sealed_rows >= self.limit:
            self.spill()

    def send_now(self, stream: str, to: int | None, data: Any, anchor: Any) -> list[int]:
        """Sends a frame, or a list of one row, after what is waiting. Returns the tasks that receive it."""
        with self.lock:
            self.flush()
            self._sealed.append(Run(stream, to, data, None if anchor is None else [anchor], self._trail))
            parcels = self.flush()
        self._gate.wait()
        return sorted(batch.task for parcel in parcels.values() for batch in parcel.batches)

    def follow(self, trail: Trail) -> None:
        """Further emits are for an input that has come this way."""
        if trail != self._trail:
            with self.lock:
                self._seal()
                self._trail = trail

    def spill(self) -> None:
        with self.lock:
            if len(self.rows) + self._sealed_rows >= self._batch_rows:
                self.flush()
            self.set_timer()
        self._gate.wait()

    def set_timer(self) -> None:
        with self.lock:
            self.limit = self._batch_rows
            if not self._timer_is_set:
                self._timer_is_set = True
                self._host.later(self._linger_seconds, self._on_timer)

    def flush(self) -> dict[int, Parcel]:
        """Sends everything that is waiting, and never waits for credit. A failure here stops the run."""
        with self.lock:
            self._seal()
            runs, self._sealed, self._sealed_rows = self._sealed, [], 0
            self._lanes.clear()
            runs = [self._anchored(run) if run.anchors else run for run in runs]
            try:
                parcels = self._dispatcher.pack(runs)
                self._tally(self._deliveries(parcels))
                if runs:
                    self._gate.spend(sum(len(run.data) for run in runs), parcels)
                for executor, parcel in parcels.items():
                    self._host.send(self._executor, executor, parcel)
            except Exception as error:
                # The emit to blame may be long past, so this must not look like a failure of the current input.
                self._crash(error, self._culprit(runs, type(error)))
                self._gate.abort()
                raise Unwind from None
            for run in runs:
                self._host.emitted(self._dispatcher.task, run.stream, run.data)
            if runs:
                self._batch_rows = min(self._most_rows, self._gate.batch_rows(self._dispatcher.bytes_per_row))
                self.limit = min(self.limit, self._batch_rows)
            return parcels

    def _anchored(self, run: Run) -> Run:
        """A tracked run, with anchors in place of whatever `emit` was given."""
        return run

    def _tally(self, counts: Counts) -> None:
        """Accounts for the tracked deliveries of one flush."""
        raise NotImplementedError

    def _seal(self) -> None:
        if count := len(self.rows):
            run = self._open_run()
            if run.anchors is not None:
                run.anchors.extend(take(self.anchors, count))
            run.data.extend(take(self.rows, count))
            self._sealed_rows += count

    def _open_run(self) -> Run:
        """Where rows like the latest go. They may join an earlier run if no task can tell from the order."""
        stream, to = self._stream, self._to
        # Entangled streams share one lane, in which only the last run is open.
        lane = None if stream in self._dispatcher.entangled_streams else (stream, to)
        run = self._lanes.get(lane)
        kind = stream, to, self.tracked, self._trail
        if run is None or (run.stream, run.to, run.anchors is not None, run.trail) != kind:
            run = self._lanes[lane] = Run(stream, to, [], [] if self.tracked else None, self._trail)
            self._sealed.append(run)
        return run

    def _deliveries(self, parcels: dict[int, Parcel]) -> Counts:
        by_bolt: dict[str, array[int]] = {}
        for executor, parcel in parcels.items():
            for batch in parcel.batches:
                if batch.anchors is not None:
                    bolt = self._placement.seats[executor].component
                    by_bolt.setdefault(bolt, array("q")).extend(deliveries(batch.anchors))
        return [(bolt, 1, roots) for bolt, roots in by_bolt.items()]

    def _on_timer(self) -> None:
        with self.lock:
            self._timer_is_set, self.limit = False, 1
            busy = self.has_backlog or len(self.rows) + self._sealed_rows >= _BUSY_ROWS
            self._linger_seconds = (
                min(2 * self._linger_seconds, self._most_linger_seconds) if busy else _LEAST_LINGER_SECONDS
            )
            self.flush()

    def _culprit(self, runs: list[Run], kind: type[Exception]) -> Run | None:
        """The first single row that fails in the same way."""
        for run in runs:
            if type(run.data) is not list:
                return run
            for row in run.data:
                alone = Run(run.stream, run.to, [row], None)
                try:
                    for route in self._dispatcher.routes[run.stream]:
                        list(self._dispatcher.batches(alone, route))
                    pickling.dumps(row)
                except Exception as error:
                    if isinstance(error, kind):
                        return alone
        return None


def take(items: list[Any], count: int) -> list[Any]:
    """Removes the first items of a list that another thread may be appending to."""
    taken = items[:count]
    del items[:count]
    return taken
