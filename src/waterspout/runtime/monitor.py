"""Turns heartbeats into what `status`, the UI and `/metrics` show. docs/operations.md explains the figures."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, NamedTuple

from waterspout.core.messages import Logged
from waterspout.core.placement import Placement, Seat
from waterspout.model.plan import ComponentPlan
from waterspout.runtime.protocol import Heartbeat
from waterspout.runtime.stats import ExecutorStats, TaskStats

_COUNTS = ("emitted", "transferred", "executed", "acked", "failed")
_LATENCIES = ("execute", "process", "complete")
_HISTORY_SECONDS = 600
_RATE_SECONDS = 10
_KEPT_SAMPLES = 1000
_KEPT_ERRORS = 10
_SILENT_SECONDS = 1.5
_BOTTLENECK_CAPACITY = 0.5

Sample = tuple[float, int]


class _Reading(NamedTuple):
    at: float
    executors: dict[int, ExecutorStats]


class Monitor:
    def __init__(self) -> None:
        self.history: deque[dict[str, Any]] = deque(maxlen=_HISTORY_SECONDS)
        """A point each second: per component, its rates and latencies in that second."""
        self._errors: dict[str | None, deque[dict[str, Any]]] = defaultdict(lambda: deque(maxlen=_KEPT_ERRORS))

    def watch(self, placement: Placement, now: float) -> None:
        """Starts on a new incarnation, whose counts begin at 0."""
        self.memory_bytes: dict[int, int] = {}
        self._heard_at = dict.fromkeys(range(placement.workers), now)
        self._placement = placement
        self._executors = {
            seat.executor: ExecutorStats(seat.executor, [TaskStats(task) for task in seat.tasks])
            for seat in placement.seats
        }
        self._readings = deque([_Reading(now, dict(self._executors))], maxlen=_RATE_SECONDS)
        self._samples: dict[tuple[int, str], deque[Sample]] = defaultdict(lambda: deque(maxlen=_KEPT_SAMPLES))
        self._fresh_samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)

    def hear(self, worker: int, heartbeat: Heartbeat) -> None:
        self._heard_at[worker] = time.monotonic()
        self.memory_bytes[worker] = heartbeat.memory_bytes
        for stats in heartbeat.executors:
            if stats.tasks:
                self._executors[stats.executor] = stats
            for kind, seconds, tuples in (sample for task in stats.tasks for sample in task.latencies):
                self._samples[stats.executor, kind].append((seconds, tuples))
                self._fresh_samples[self._placement.seats[stats.executor].component, kind].append((seconds, tuples))

    def note(self, record: Logged) -> None:
        if record.level in ("WARNING", "ERROR", "CRITICAL"):
            error = {"time": record.time, "level": record.level, "task": record.task, "message": record.message}
            self._errors[record.component].appendleft(error)

    def tick(self, now: float, wall_time: float) -> None:
        if now < (last := self._readings[-1]).at + 1:
            return
        points = {}
        for name in self._placement.plan.components:
            latency = {kind: _quantiles(self._fresh_samples.pop((name, kind), ())) for kind in _LATENCIES}
            points[name] = {"rates": self._rates(self._seats(name), last, now), "latency": latency}
        self.history.append({"time": wall_time, "components": points})
        self._readings.append(_Reading(now, dict(self._executors)))

    def counters(self) -> dict[str, float]:
        return _summed(task.counters for task in self._tasks(self._placement.seats))

    def blame(self, laggards: Iterable[int]) -> str:
        """Names what a step is waiting for: a hook that runs long, or else the most upstream laggard."""
        stats = [self._executors[executor] for executor in laggards]
        busy = max(
            (one for one in stats if one.hook and not one.blocked), key=lambda one: one.hook_seconds, default=None
        )
        if busy is not None and busy.hook_seconds >= 0.5:
            name = self._placement.seats[busy.executor].component
            cause = f"{name!r} (task {busy.hook_task}) has been inside {busy.hook} for {busy.hook_seconds:.0f} s"
            advice = ". A spout that uses self.state must return or yield now and then"
            return cause + advice * (busy.hook == "next_tuple")
        for worker, heard_at in self._heard_at.items():
            if (seconds := time.monotonic() - heard_at) >= _SILENT_SECONDS:
                names = sorted({repr(seat.component) for seat in self._placement.seats if seat.worker == worker})
                return f"worker {worker} is silent for {seconds:.0f} s: {' or '.join(names)} may hold the GIL"
        behind = {self._placement.seats[one.executor].component for one in stats}
        first = next((name for name in self._placement.plan.components if name in behind), None)
        return f"{first!r} is behind" if first else "the workers are behind"

    def figures(self, now: float) -> dict[str, Any]:
        components = [self._component(plan, now) for plan in self._placement.plan.components.values()]
        bolts = [one for one in components if one["kind"] != "spout" and one["capacity"] >= _BOTTLENECK_CAPACITY]
        return {
            "components": components,
            "edges": self._edges(now),
            "bottleneck": max(bolts, key=lambda bolt: bolt["capacity"])["name"] if bolts else None,
            "last_errors": list(self._errors[None]),
        }

    def _component(self, plan: ComponentPlan, now: float) -> dict[str, Any]:
        seats = self._seats(plan.name)
        return {
            "name": plan.name,
            "kind": plan.kind,
            "class": plan.class_name,
            "executors": plan.executors,
            "tasks": plan.tasks,
            "streams": {stream: list(fields) for stream, fields in plan.streams.items()},
            **self._measures(seats, now),
            "last_errors": list(self._errors[plan.name]),
            "by_executor": [
                {"id": seat.executor, "worker": seat.worker, "tasks": list(seat.tasks), **self._measures([seat], now)}
                for seat in seats
            ],
            "by_task": [
                {"id": task.task, "executor": seat.executor, "worker": seat.worker, **_counts([task])}
                for seat in seats
                for task in self._tasks([seat])
            ],
        }

    def _measures(self, seats: list[Seat], now: float) -> dict[str, Any]:
        tasks, then = self._tasks(seats), self._readings[0]
        ids = [seat.executor for seat in seats]
        busy_seconds = max(self._executors[id].busy_seconds - then.executors[id].busy_seconds for id in ids)
        gauges = _summed(task.gauges for task in tasks)
        return {
            **_counts(tasks),
            "rates": self._rates(seats, then, now),
            "latency": {kind: _quantiles(chain(*(self._samples[id, kind] for id in ids))) for kind in _LATENCIES},
            "capacity": min(1.0, max(0.0, _per_second(busy_seconds, then, now))),
            "queue_fill": max(self._executors[id].queue_fill for id in ids),
            "lag": gauges.pop("lag", None),
            "counters": _summed(task.counters for task in tasks),
            "gauges": gauges,
        }

    def _edges(self, now: float) -> list[dict[str, Any]]:
        edges, then = [], self._readings[0]
        for bolt in self._placement.plan.components.values():
            for edge in bolt.inputs:
                seats, key = self._seats(edge.source), (edge.stream, bolt.name)
                total, earlier = (sum(task.edges.get(key, 0) for task in self._tasks(seats, at)) for at in (None, then))
                edges.append(
                    {"source": edge.source, "stream": edge.stream, "target": bolt.name, "grouping": str(edge.grouping)}
                    | {"keys": list(edge.keys), "transferred": total, "rate": _per_second(total - earlier, then, now)}
                )
        return edges

    def _rates(self, seats: list[Seat], then: _Reading, now: float) -> dict[str, float]:
        counts, earlier = _counts(self._tasks(seats)), _counts(self._tasks(seats, then))
        return {name: _per_second(counts[name] - earlier[name], then, now) for name in _COUNTS}

    def _seats(self, component: str) -> list[Seat]:
        return [seat for seat in self._placement.seats if seat.component == component]

    def _tasks(self, seats: Iterable[Seat], then: _Reading | None = None) -> list[TaskStats]:
        executors = self._executors if then is None else then.executors
        return [task for seat in seats for task in executors[seat.executor].tasks]


def _counts(tasks: list[TaskStats]) -> dict[str, int]:
    return {name: sum(getattr(task, name) for task in tasks) for name in _COUNTS}


def _summed(parts: Iterable[dict[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def _per_second(amount: float, then: _Reading, now: float) -> float:
    return amount / max(now - then.at, 0.25)


def _quantiles(samples: Iterable[Sample]) -> dict[str, float] | None:
    if not (ordered := sorted(samples, key=itemgetter(0))):
        return None
    ranks = list(accumulate(map(itemgetter(1), ordered)))
    return {name: ordered[bisect_left(ranks, share * ranks[-1])][0] for name, share in (("median", 0.5), ("p99", 0.99))}
