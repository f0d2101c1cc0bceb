"""Runs bolt tasks: feeds them their parcels in slices of a few milliseconds, between ticks, commits and barriers."""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from inspect import iscoroutinefunction
from itertools import chain, groupby
from math import inf
from typing import Any

from waterspout.core import anchors as anchoring
from waterspout.core import messages as m
from waterspout.core.barriers import Aligned, Inbox, Work
from waterspout.core.flow import CACHED_ROWS, Pace
from waterspout.core.watermarks import FIRST_SECOND, Trail, Watermarks
from waterspout.model.checks import time_field
from waterspout.model.components import Bolt, Transactional
from waterspout.model.tuples import Meta, tuple_type
from waterspout.runtime import pickling
from waterspout.runtime.bolt_task import BoltTask
from waterspout.runtime.executor import Executor
from waterspout.runtime.stats import ExecutorStats
from waterspout.runtime.trails import trails_from, upstream_of

_SLICE_SECONDS = 0.005
_MOST_JOINED_ROWS = 65_536


class BoltExecutor(Executor[BoltTask]):
    task_type: type[BoltTask] = BoltTask
    first_hook = "prepare"
    last_hook = "cleanup"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        senders = [seat.executor for seat in self.placement.senders(self.plan.name)]
        self._takes_frames = self.plan.kind == "batch bolt"
        # A transaction is a cut of the input in a temporary run too, for which every bolt before it must align.
        commits = any(isinstance(one, Transactional) for one in self.program.components.values())
        self._inbox = Inbox(senders, aligns=commits or self.origin.storage is not None)
        self._pace = Pace(self.id, senders, self._takes_frames)
        upstream = cache(partial(upstream_of, self.placement))
        self._upstream_of = lambda task: upstream(self.placement.seat_of[task].component)
        self._watermarks = Watermarks({}, self._upstream_of, 0, 0)
        self._keeps_trails = self.plan.name in self.trail_keepers
        self._types = {(edge.source, edge.stream): edge.types for edge in self.plan.inputs}
        self._builders: dict[tuple[str, ...], Callable[[Any], Any]] = {}
        if iscoroutinefunction(getattr(self.program.components[self.plan.name], "execute", None)):
            from waterspout.runtime.async_task import AsyncBoltTask

            self.task_type = AsyncBoltTask
        self._woken: set[int] = set()
        self._slices: Iterator[None] | None = None
        self._tick_at: dict[int, float] = {}
        self._flushed_at = 0.0
        self._finished = False
        self._queued_rows = self._queued_bytes = 0

    @property
    def row_calls(self) -> int:
        return 0 if self._takes_frames else sum(task.stats.executed for task in self.tasks.values())

    def post(self, message: m.Message | None) -> None:
        if isinstance(message, m.Parcel | m.Stalled):
            message.received_at = self.host.clock()
        if isinstance(message, m.Parcel):
            self._queued_rows += message.rows
            self._queued_bytes += message.size_bytes
        super().post(message)

    def watch(self) -> None:
        super().watch()
        # One slow tuple mustn't keep the acks of those before it until they time out.
        for task in list(self.tasks.values()):
            if task.outbox.acked or task.outbox.failed:
                task.outbox.flush()

    def statistics(self) -> ExecutorStats:
        stats = super().statistics()
        stats.queue_fill = self._pace.fill(self._queued_rows, self._queued_bytes)
        return stats

    def _hold_up(self) -> tuple[bool, int]:
        has_work = self._queued_rows > 0 or self.hook == "on_watermark"
        return has_work, sum(task.stats.executed for task in self.tasks.values())

    def _receive(self, message: m.Message) -> None:
        if isinstance(message, m.Parcel):
            self._inbox.put(self.placement.seat_of[message.source_task].executor, message)
        elif isinstance(message, m.Barrier | m.End):
            self._inbox.put(message.sender, message)
        elif isinstance(message, m.Stalled):
            self._watermarks.excuse(message.tasks, message.received_at - message.seconds, message.received_at)
        elif isinstance(message, m.Wake):
            self._woken.add(message.task)
        else:
            super()._receive(message)
            if isinstance(message, m.Begin):
                self._begin()
            elif isinstance(message, m.Abandon):
                self._inbox.abandon(message.epoch)

    def _begin(self) -> None:
        now = self.host.clock()
        for task in self.tasks.values():
            self._tick_at[task.id] = now + (task.component.tick_seconds or inf)
        first = next(iter(self.tasks.values()))
        bolt = first.component
        if bolt.tick_seconds is None and not str(bolt.tick.__module__).startswith("waterspout."):
            first.log.warning("`tick` never runs, since %s sets no tick_seconds.", self.plan.class_name)
        timed = [edge for edge in self.plan.inputs if bolt.event_time is None or time_field(bolt, edge)]
        senders = {task for edge in timed for task in self.placement.tasks_of[edge.source]}
        trails = {task: trails_from(self.placement, self.trail_keepers, task) for task in senders}
        self._watermarks = Watermarks(trails, self._upstream_of, bolt.idle_seconds, now)
        self._slices = self._execute_restored(now)

    def _advance(self) -> float:
        now = self.host.clock()
        if not self._finished and now >= min(self._tick_at.values()):
            self._tick(now)
        while self._woken and not self._finished:
            task = self.tasks[self._woken.pop()]
            self._call(task, "on_wake", task.component.on_wake)
        if self._slices is None:
            if not self._finished and now >= self._watermarks.next_idle_at:
                self._advance_watermark()
            self._take_from_inbox()
        if self._slices is not None and next(self._slices, True):
            self._slices = None
        is_busy = self._slices is not None or self._inbox.has_work
        awaits = self._await_calls(0 if is_busy else _SLICE_SECONDS)
        if not is_busy or now >= self._flushed_at + _SLICE_SECONDS:
            self._flushed_at = now
            for task in self.tasks.values():
                task.outbox.has_backlog = is_busy
                task.outbox.flush()
        if is_busy or awaits:
            return 0
        if self._finished:
            return inf
        return min(*self._tick_at.values(), self._watermarks.next_idle_at) - self.host.clock()

    def _take_from_inbox(self) -> None:
        most_rows = _MOST_JOINED_ROWS if self._takes_frames else CACHED_ROWS // 2
        step = self._inbox.take(min(most_rows, self._pace.window_rows() // 2))
        if isinstance(step, Work):
            self._slices = self._execute(step)
        elif isinstance(step, Aligned):
            self._call_each("flush")
            self._pass_barrier(step.epoch, m.Saved(self.id, step.epoch, [], []))
        elif step is not None:
            self._call_each("flush")
            self._call_each("finish")
            self._finished = True
            self._end()

    def _await_calls(self, seconds: float | None) -> bool:
        if self.task_type is BoltTask:
            return False
        left = [self.call(task, "execute", task.await_calls, seconds) for task in self.tasks.values()]
        return any(left)

    def _close(self, task: BoltTask) -> None:
        super()._close(task)
        task.close()

    def _call_each(self, hook: str) -> None:
        self._await_calls(None)
        for task in self.tasks.values():
            self._call(task, hook, getattr(task.component, hook))

    def _call(self, task: BoltTask, hook: str, function: Any, *arguments: Any) -> None:
        task.expire_keys()
        self.call(task, hook, function, *arguments)
        task.expire_keys()

    def _tick(self, now: float) -> None:
        for task in self.tasks.values():
            if (due_at := self._tick_at[task.id]) <= now:
                self._call(task, "tick", task.component.tick)
                period, now = task.component.tick_seconds or inf, self.host.clock()
                # Ticks keep their rhythm, but missed ones are not made up for.
                self._tick_at[task.id] = due_at + period if due_at > now - period else now + period

    def _advance_watermark(self) -> None:
        if (time := self._watermarks.advance(self.host.clock(), self._may_have_queued)) is None:
            return
        self._await_calls(None)
        for task in self.tasks.values():
            if task.component.event_time is None and not self._keeps_trails:
                task.emit_watermark(time)
            if time >= FIRST_SECOND and type(task.component).on_watermark is not Bolt.on_watermark:
                self._call(task, "on_watermark", task.component.on_watermark, time)

    def _may_have_queued(self, sender_task: int) -> bool:
        return self.has_mail or self._inbox.has_queued(self.placement.seat_of[sender_task].executor)

    def _hear_times(self, parcel: m.Parcel) -> None:
        self._watermarks.hear(parcel.source_task, parcel.times, parcel.promises, self.host.clock())
        if relays := self._keeps_trails and parcel.promises:
            self._await_calls(None)
        for task in self.tasks.values() if parcel.times or parcel.promises else ():
            with task.outbox.lock:
                # A task whose input is alive is not idle, however long its promise stands still.
                task.dispatcher.event_times.repeat_promise()
                if relays:
                    task.dispatcher.event_times.relay(parcel.promises)

    def _execute(self, work: Work) -> Iterator[None]:
        """Yields between slices."""
        by_task: dict[int, list[tuple[Meta, m.Batch]]] = {}
        source = self.placement.seats[work.sender].component
        for parcel in work.parcels:
            for batch in pickling.batches_of(parcel):
                by_task.setdefault(batch.task, []).append((Meta(source, batch.stream, parcel.source_task), batch))
        received_at = work.parcels[0].received_at
        for task_id, batches in by_task.items():
            for (meta, *_), alike in groupby(batches, key=_likeness):
                feed = self._feed_frame if self._takes_frames else self._feed_rows
                yield from feed(self.tasks[task_id], meta, [batch for _, batch in alike], received_at)
        for parcel in work.parcels:
            self._hear_times(parcel)
        self._advance_watermark()
        rows, size_bytes = sum(part.rows for part in work.parcels), sum(part.size_bytes for part in work.parcels)
        self._queued_rows -= rows
        self._queued_bytes -= size_bytes
        # Pickled rows and frames are compact, so any number of them may wait.
        fits_cache = self.host.is_flooded and not self._takes_frames and work.parcels[0].has_row_objects
        if rows and (credit := self._pace.credit(work.sender, rows, size_bytes, fits_cache)):
            self.host.send(self.id, work.sender, credit)

    def _execute_restored(self, now: float) -> Iterator[None]:
        for task in self.tasks.values():
            restored, task.restored_inputs = task.restored_inputs, []
            for meta, data in restored:
                feed = self._feed_frame if self._takes_frames else self._feed_rows
                yield from feed(
                    task, meta, [m.Batch(task.id, meta.stream, [data] if type(data) is tuple else data)], now
                )

    def _feed_rows(self, task: BoltTask, meta: Meta, batches: list[m.Batch], received_at: float) -> Iterator[None]:
        data, anchors, tickets = _joined_rows(batches) if type(batches[0].data) is list else _frame_rows(batches)
        as_tuple = tuple_type(tuple(self._types[meta[:2]]), meta, holdable=not task.component.auto_ack)
        start = 0
        while start < len(data):
            if start:
                yield
            part = slice(start, start + min(self._pace.rows_in(_SLICE_SECONDS), CACHED_ROWS))
            count = len(rows := data[part])
            if type(rows) is not list:
                rows = zip(*[column.to_list() for column in rows], strict=True)
            inputs = self._timing_one(task, map(as_tuple, rows), count)
            arguments = inputs, anchors and anchors[part], tickets and tickets[part]
            self._measured(task, count, received_at, batches[0].trail, *arguments)
            start += count

    def _feed_frame(self, task: BoltTask, meta: Meta, batches: list[m.Batch], received_at: float) -> Iterator[None]:
        frame = self.call(task, "execute", self._as_frame, meta, batches)
        anchors = tickets = None
        if batches[0].anchors is not None:
            roots = tuple(root for batch in batches for root in anchoring.deliveries(batch.anchors or ()))
            anchors, tickets = [anchoring.joined(roots)], [anchoring.Share(roots, 1)]
        inputs = self._timing_one(task, iter([frame]), 1)
        self._measured(task, len(frame), received_at, batches[0].trail, inputs, anchors, tickets)
        yield from ()

    def _as_frame(self, meta: Meta, batches: list[m.Batch]) -> Any:
        import polars

        from waterspout.core.columns import FrameBuilder

        if type(batches[0].data) is list:
            build = self._builders.setdefault(meta[:2], FrameBuilder(self._types[meta[:2]]))
            frame = build(_concatenated([batch.data for batch in batches]))
        else:
            # Each subscriber needs an object of its own, to carry `meta` and its ticket.
            frame = polars.concat([batch.data for batch in batches]) if len(batches) > 1 else batches[0].data.clone()
        vars(frame)["meta"] = meta
        return frame

    def _timing_one(self, task: BoltTask, inputs: Iterator[Any], count: int) -> Iterator[Any]:
        """The inputs, with the first one's `execute` timed as a sample for them all."""

        def first() -> Iterator[Any]:
            started_at = self.host.clock()
            yield next(inputs)
            task.stats.sample("execute", self.host.clock() - started_at, count)

        return chain(first(), inputs)

    def _measured(self, task: BoltTask, rows: int, received_at: float, trail: Trail, *arguments: Any) -> None:
        stats = task.stats
        started_at, blocked_before, failed_before = self.host.clock(), self.gate.blocked_seconds, stats.failed
        self.gate.wait()
        task.follow(trail)
        self._call(task, "execute", task.execute_all, *arguments, received_at)
        task.follow(())
        now = self.host.clock()
        self._pace.measure(rows, now - started_at, self.gate.blocked_seconds - blocked_before)
        stats.executed += rows
        if task.component.auto_ack:
            stats.acked += rows - (stats.failed - failed_before)
            stats.sample("process", now - received_at, rows)


def _likeness(entry: tuple[Meta, m.Batch]) -> tuple[Any, ...]:
    """Batches in a row that are alike in this may be joined. A tracked frame stays apart, to keep its own fate."""
    meta, batch = entry
    if type(batch.data) is list:
        return meta, batch.trail, batch.anchors is None
    return meta, batch.trail, (batch.data.columns, batch.data.dtypes) if batch.anchors is None else id(batch)


def _joined_rows(batches: list[m.Batch]) -> tuple[Any, list[Any] | None, list[Any] | None]:
    """Rows, with an anchor and a ticket for each if they are tracked."""
    rows = _concatenated([batch.data for batch in batches])
    if batches[0].anchors is None:
        return rows, None, None
    anchors = [batch.anchors or [] for batch in batches]
    return rows, _concatenated(anchors), _concatenated(list(map(anchoring.tickets_for, anchors)))


def _frame_rows(batches: list[m.Batch]) -> tuple[Any, list[Any] | None, list[Any] | None]:
    frame = reduce(lambda joined, batch: joined.vstack(batch.data), batches[1:], batches[0].data)
    if (anchors := batches[0].anchors) is None:
        return frame, None, None
    # The frame was counted as one delivery, so its rows share one ticket.
    return frame, anchors * len(frame), [anchoring.Share(tuple(anchoring.deliveries(anchors)), len(frame))] * len(frame)


def _concatenated(lists: list[list[Any]]) -> list[Any]:
    return lists[0] if len(lists) == 1 else list(chain.from_iterable(lists))
