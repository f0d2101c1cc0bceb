"""Turns what a task emitted into parcels: routes it to every subscriber."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from waterspout.core.anchors import Anchor, joined
from waterspout.core.flow import bytes_per_row
from waterspout.core.messages import Batch, Parcel
from waterspout.core.placement import Placement
from waterspout.core.routing import Router, router_for
from waterspout.core.watermarks import Trail
from waterspout.model.checks import time_field
from waterspout.model.components import BatchBolt, Bolt
from waterspout.model.groupings import Grouping, Input
from waterspout.model.plan import Program
from waterspout.runtime.event_times import EventTimes
from waterspout.runtime.stats import TaskStats


class Run(NamedTuple):
    """Emits to one stream and target."""

    stream: str
    to: int | None
    data: Any
    """A list of rows, or a frame."""
    anchors: list[Any] | None
    trail: Trail = ()
    """That of the input which they were emitted for, if the task keeps trails."""


@dataclass
class Route:
    bolt: str
    edge: Input
    router: Router
    combine: Callable[[Any], Any] | None
    time_field: str | None
    needs_order: bool
    keeps_trails: bool


class Dispatcher:
    def __init__(
        self,
        placement: Placement,
        program: Program,
        keepers: set[str],
        task: int,
        stats: TaskStats,
        clock: Callable[[], float],
    ) -> None:
        source = placement.plan.components[placement.seat_of[task].component]
        self.bytes_per_row = 1
        self.routes: dict[str, list[Route]] = {stream: [] for stream in source.streams}
        self._placement = placement
        self._builders: dict[str, Callable[[Any], Any]] = {}
        self.task = task
        self._stats = stats
        self.event_times = EventTimes(task, placement.receivers(source.name), source.name in keepers, clock)
        for bolt, edge in placement.plan.subscribers(source.name):
            self.routes[edge.stream].append(self._route(program, bolt.name, edge, bolt.name in keepers))
        subscribers = Counter(route.bolt for routes in self.routes.values() for route in routes if route.needs_order)
        self.entangled_streams = {
            stream for stream, routes in self.routes.items() if any(subscribers[route.bolt] > 1 for route in routes)
        }
        """Those whose subscribers read another of this task's streams too, and need the order between them."""

    def direct_tasks(self, stream: str) -> set[int]:
        routes = self.routes[stream]
        return {task for route in routes if route.edge.grouping is Grouping.DIRECT for task in route.router.tasks}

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
                    if route.keeps_trails:
                        batch.trail = self.event_times.trail_after(run.trail)
                    parcel.batches.append(batch)
                    stats.transferred += rows
                    stats.edges[run.stream, route.bolt] = stats.edges.get((run.stream, route.bolt), 0) + rows
        self.event_times.add_to(parcels)
        return parcels

    def batches(self, run: Run, route: Route) -> Iterable[Batch]:
        stream, to, data, anchors, trail = run
        if to is not None and to not in route.router.tasks:
            return ()
        if route.time_field is not None:
            self.event_times.note(route.bolt, trail, _newest_time(data, route.edge, route.time_field))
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

    def _route(self, program: Program, name: str, edge: Input, keeps_trails: bool) -> Route:
        bolt = program.components[name]
        assert isinstance(bolt, Bolt)
        tasks = self._placement.tasks_reached(self.task, name, edge.grouping)
        chooser = copy.deepcopy(program.choosers[name].get((edge.source, edge.stream)))
        combine = None
        if isinstance(bolt, BatchBolt) and type(bolt).combine_before_shuffle is not BatchBolt.combine_before_shuffle:
            combine = partial(copy.deepcopy(bolt).combine_before_shuffle, source=edge)
        router = router_for(edge, tasks, self.task, chooser)
        return Route(name, edge, router, combine, time_field(bolt, edge), bolt.needs_order_across_streams, keeps_trails)


def _newest_time(data: Any, edge: Input, field: str) -> Any:
    if type(data) is not list:
        return data.get_column(field).max()
    times = map(itemgetter(edge.fields.index(field)), data)
    return max([time for time in times if time is not None and time == time], default=None)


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
