"""What a component sees of its task: `self.context` and `self.log`."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from waterspout.core.keys import owned_groups
from waterspout.core.manifest import SHARED_MARK
from waterspout.core.messages import Logged, Wake, WantsCheckpoint
from waterspout.model import reach
from waterspout.model.errors import WaterspoutError, suggest
from waterspout.model.groupings import Input
from waterspout.model.state import Store

if TYPE_CHECKING:
    from waterspout.runtime.task import Task

_MOST_METRIC_NAMES = 1000


class TaskContext:
    """Implements `waterspout.Context`."""

    def __init__(self, task: Task[Any, Any]) -> None:
        self._task = task
        executor = task.executor
        self._placement = placement = executor.placement
        self.topology = placement.plan.name
        self.component = task.plan.name
        self.components = list(placement.plan.components)
        self.task = task.id
        self.task_index = placement.tasks_of[self.component].index(task.id)
        self.task_count = task.plan.tasks
        self.worker = placement.seat_of[task.id].worker
        self.config = executor.program.config
        self.inputs = task.plan.inputs
        self.message_timeout = task.settings.message_timeout
        self.run_name = executor.origin.name
        self.folder = executor.origin.folder
        self.lineage = executor.origin.manifest.lineage
        self.incarnation = executor.origin.manifest.incarnation
        self.restored_epoch = executor.origin.manifest.epoch
        self.key_groups = owned_groups(self.task_index, self.task_count)
        self.feeds_event_time = self.component in reach.event_time_feeders(placement.plan, executor.program)
        self.now = executor.host.wall_clock
        self.batch_hint = partial(executor.gate.batch_rows, in_frames=True)

    def tasks_of(self, component: str) -> list[int]:
        if component not in self.components:
            raise WaterspoutError(f"There is no component {component!r}. {suggest(component, self.components)}")
        return list(self._placement.tasks_of[component])

    def subscribers_of(self, stream: str) -> dict[str, Input]:
        return {route.bolt: route.edge for route in self._task.dispatcher.routes.get(stream, ())}

    def is_read(self, stream: str) -> bool:
        return self._task.host.keeps_emits or bool(self.subscribers_of(stream))

    def adders_of(self, stream: str) -> list[str]:
        return reach.adders_of(self._placement.plan, self._task.executor.program, self.component, stream)

    def keep(self, name: str, store: Store, *, shared: bool = False) -> None:
        if not name or name.startswith(SHARED_MARK):
            raise WaterspoutError(f"A store's name must start with a letter, unlike {name!r}.")
        if self._task.keeper:
            self._task.keeper.keep(SHARED_MARK * shared + name, store)

    def wake(self) -> None:
        self._task.executor.post(Wake(self.task))

    def checkpoint_soon(self) -> None:
        self._task.host.report(WantsCheckpoint(self._task.executor.id))

    def count(self, name: str, amount: float = 1) -> None:
        counters = self._task.stats.counters
        _set_metric(counters, name, counters.get(name, 0) + amount)

    def gauge(self, name: str, value: float) -> None:
        _set_metric(self._task.stats.gauges, name, value)


def _set_metric(metrics: dict[str, float], name: str, value: float) -> None:
    if name not in metrics:
        if not isinstance(name, str):
            raise WaterspoutError(f"A metric's name must be text, not {name!r:.100}.")
        if len(metrics) >= _MOST_METRIC_NAMES:
            raise WaterspoutError(f"A task may have {_MOST_METRIC_NAMES:,} metric names. Count by key in self.keyed.")
    metrics[name] = value if type(value) is int else float(value)


class LogForwarder(logging.Handler):
    def __init__(self, task: Task[Any, Any]) -> None:
        super().__init__()
        self._task = task

    def emit(self, record: logging.LogRecord) -> None:
        task = self._task
        time, text = task.host.wall_clock(), self.format(record)
        task.host.report(Logged(time, record.levelname, text, task.plan.name, task.id, task.context.worker))
