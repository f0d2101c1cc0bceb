"""Turns what a task emitted into parcels: routes it to every subscriber, and works out event time."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from waterspout.core.anchors import Anchor, joined
from waterspout.core.flow import bytes_per_row
from waterspout.core.messages import Batch, Parcel
from waterspout.core.placement import Placement
from waterspout.core.routing import Router, router_for
from waterspout.core.watermarks import event_seconds
from waterspout.model.checks import time_field
from waterspout.model.components import BatchBolt, Bolt
from waterspout.model.groupings import Grouping, Input
from waterspout.model.plan import Program
from waterspout.runtime.stats import TaskStats


class Run(NamedTuple):
    """Emits to one stream and target."""

    stream: str
    to: int | None
    data: Any
    """A list of rows, or a frame."""
    anchors: list[Any] | None


@dataclass
class Route:
    bolt: str
    edge: Input
    router: Router
    combine: Callable[[Any], Any] | None
    time_field: str | None
    needs_order: bool


class Dispatcher:
    def __init__(self, placement: Placement, program: Program, task: int, stats: TaskStats) -> None:
        source = placement.plan.components[placement.seat_of[task].component]
        self.bytes_per_row = 1
        self.routes: dict[str, list[Route]] = {stream: [] for stream in source.streams}
        self._placement = placement
        self._builders: dict[str, Callable[[Any], Any]] = {}
        self.task = task
        self._stats = stats
        self._receivers = placement.receivers(source.name)
        self._times: dict[str | None, float] = {}
        """The newest event time sent to each subscriber, and under None the task's own promise to all."""
        self._told_times: dict[int, float] = {}
        for bolt, edge in placement.plan.subscribers(source.name):
            self.routes[edge.stream].append(self._route(program, bolt.name, edge))
        subscribers = Counter(route.bolt for routes in self.routes.values() for route in routes if route.needs_order)
        self.entangled_streams = {
            stream for stream, routes in self.routes.items() if any(subscribers[route.bolt] > 1 for route in routes)
        }
        """Those whose subscribers read another of this task's streams too, and need the order between them."""

    def direct_tasks(self, stream: str) -> set[int]:
        routes = self.routes[stream]
        return {task for route in routes if route.edge.grouping is Grouping.DIRECT for task in route.router.tasks}

    def promise(self, time: float) -> None:
        self._note_time(None, time)

    def times(self) -> dict[str | None, float]:
        """What a checkpoint keeps, so that time moves on after a restore even if no tuple comes."""
        return dict(self._times)

    def restore_times(self, old_tasks: list[dict[str | None, float]]) -> None:
        """Its tuples may now be those of any of these tasks, so it is only as far as the slowest."""
        for times in old_tasks:
            self._times |= {bolt: min(time, self._times.get(bolt, inf)) for bolt, time in times.items()}

    def pack(self, runs: list[Run]) -> dict[int, Parcel]:
        """A parcel for each executor that gets tuples or a new watermark."""
        parcels: dict[int, Parcel] = {}
        stats = self._stats
        for run in runs:
            stats.emitted += len(run.data)
            is_rows = type(run.data) is list
            if is_rows:
                self.bytes_per_row = bytes_per_row(run.data)
            for route in self.routes[run.stream]:
                for batch in self.batches(run, route):
                    rows = len(batch.data)
                    executor = self._placement.seat_of[batch.task].executor
                    parcel = parcels.get(executor) or parcels.setdefault(executor, Parcel(self.task, [], 0, 0))
                    parcel.rows += rows
                    parcel.size_bytes += rows * self.bytes_per_row if type(batch.data) is list else _size(batch.data)
                    parcel.batches.append(batch)
                    stats.transferred += rows
                    stats.edges[run.stream, route.bolt] = stats.edges.get((run.stream, route.bolt), 0) + rows
        if self._times:
            self._add_watermarks(parcels)
        return parcels

    def batches(self, run: Run, route: Route) -> Iterable[Batch]:
        stream, to, data, anchors = run
        if to is not None and to not in route.router.tasks:
            return ()
        if route.time_field is not None:
            self._note_newest_time(route, route.time_field, data)
        if route.combine is not None:
            if type(data) is list:
                from waterspout.core.columns import FrameBuilder

                data = self._builders.setdefault(stream, FrameBuilder(route.edge.types))(data)
                anchors = None if anchors is None else [joined(anchors)]
            if not len(data := route.combine(data)):
                return ()
        if to is not None:
            return [Batch(to, stream, data, anchors)]
        return _split(route.router, stream, data, anchors)

    def _route(self, program: Program, name: str, edge: Input) -> Route:
        bolt = program.components[name]
        assert isinstance(bolt, Bolt)
        tasks = self._placement.tasks_of[name]
        worker = self._placement.seat_of[self.task].worker
        local_tasks = [task for task in tasks if self._placement.seat_of[task].worker == worker]
        chooser = copy.deepcopy(program.choosers[name].get((edge.source, edge.stream)))
        combine = None
        if isinstance(bolt, BatchBolt) and type(bolt).combine_before_shuffle is not BatchBolt.combine_before_shuffle:
            combine = partial(copy.deepcopy(bolt).combine_before_shuffle, source=edge)
        router = router_for(edge, tasks, local_tasks, self.task, chooser)
        return Route(name, edge, router, combine, time_field(bolt, edge), bolt.needs_order_across_streams)

    def _note_newest_time(self, route: Route, field: str, data: Any) -> None:
        if type(data) is list:
            times = map(itemgetter(route.edge.fields.index(field)), data)
            newest = max([time for time in times if time is not None and time == time], default=None)
        else:
            newest = data.get_column(field).max()
        if newest is not None and newest == newest:
            self._note_time(route.bolt, newest)

    def _note_time(self, bolt: str | None, time: Any) -> None:
        self._times[bolt] = max(event_seconds(time), self._times.get(bolt, -inf))

    def _add_watermarks(self, parcels: dict[int, Parcel]) -> None:
        # Every executor is told, so that time moves on for those whose keys don't recur.
        for seat in self._receivers:
            time = self._times.get(None, self._times.get(seat.component, -inf))
            if time > self._told_times.get(seat.executor, -inf):
                self._told_times[seat.executor] = time
                parcels.setdefault(seat.executor, Parcel(self.task, [], 0, 0)).watermark = time


def _split(router: Router, stream: str, data: Any, anchors: list[Anchor] | None) -> Iterator[Batch]:
    if type(data) is not list:
        return (Batch(task, stream, part, anchors) for task, part in router.split_frame(data)(data))
    split = router.split_rows(data)
    if anchors is None:
        return (Batch(task, stream, part) for task, part in split(data))
    parts = zip(split(data), split(anchors), strict=True)
    return (Batch(task, stream, part, part_anchors) for (task, part), (_, part_anchors) in parts)


def _size(frame: Any) -> int:
    return int(frame.estimated_size())
