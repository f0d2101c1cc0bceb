"""Collects a topology's components and compiles them to a plan."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from waterspout.model import checks
from waterspout.model.components import BatchBolt, Bolt, Component, Spout
from waterspout.model.errors import TopologyError
from waterspout.model.groupings import Subscriptions
from waterspout.model.plan import ComponentPlan, Plan, Program, Settings, check_count
from waterspout.model.state import KEY_GROUPS
from waterspout.model.streams import declared_streams


@dataclass(frozen=True)
class _Declared:
    component: Component
    executors: int
    tasks: int
    subscriptions: Subscriptions


class Graph:
    """Spouts and bolts, and the streams between them. `Topology` adds the means to run it."""

    def __init__(
        self,
        name: str,
        workers: int = 1,
        message_timeout: float = 30,
        max_pending: int | None = 10_000,
        checkpoint_seconds: float = 1,
        max_task_parallelism: int | None = None,
        worker_memory: int | str | None = None,
        debug: bool = False,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        """
        Args:
            workers: Processes to spread the executors over.
            message_timeout: Seconds that a tuple tree may take before its spout hears `fail`.
            max_pending: Open trees per spout task at which `next_tuple` pauses. None lifts the limit.
            checkpoint_seconds: Time between checkpoints.
            max_task_parallelism: Caps every component's tasks, to run a large topology on a small machine.
            worker_memory: Such as "2GB". A worker that uses more counts as lost; on Ray it is also reserved.
            debug: Log every tuple.
            config: Anything picklable, for `self.context.config`.
        """
        checks.check_name("A topology", name)
        if max_task_parallelism is not None:
            check_count("max_task_parallelism", max_task_parallelism, 1_000_000)
        self.name = name
        self.config = dict(config or {})
        self._settings = Settings(
            workers, message_timeout, max_pending, checkpoint_seconds, _as_bytes(worker_memory), debug
        )
        self._most_tasks = max_task_parallelism or KEY_GROUPS
        self._declared: dict[str, _Declared] = {}

    def spout(self, name: str, spout: Spout, parallelism: int = 1, tasks: int | None = None) -> None:
        """Add a spout with `parallelism` executors (threads) that run `tasks` copies of it."""
        checks.check_kind(name, spout, Spout)
        self._declare(name, spout, parallelism, tasks)

    def bolt(self, name: str, bolt: Bolt, parallelism: int = 1, tasks: int | None = None) -> Subscriptions:
        """Add a bolt with `parallelism` executors (threads) that run `tasks` copies of it. Chain its groupings on."""
        checks.check_kind(name, bolt, Bolt)
        return self._declare(name, bolt, parallelism, tasks)

    def compile(self) -> tuple[Plan, Program]:
        """Check the wiring. Raises `TopologyError` with the likely fix."""
        inputs = {name: declared.subscriptions.inputs for name, declared in self._declared.items()}
        if not any(isinstance(declared.component, Spout) for declared in self._declared.values()):
            raise TopologyError(f"Topology {self.name!r} has no spout. Add one: topology.spout('lines', ...).")
        plans: dict[str, ComponentPlan] = {}
        for name in checks.sources_first(inputs):
            plans[name] = self._plan_component(name, plans)
        plan = Plan(self.name, self._settings, plans)
        checks.check_direct_streams(plan)
        choosers = {name: declared.subscriptions.choosers for name, declared in self._declared.items()}
        checks.check_picklable("A custom grouping's chooser", choosers)
        checks.check_picklable("The topology's config", self.config)
        components = {name: declared.component for name, declared in self._declared.items()}
        program = Program(components, choosers, self.config)
        checks.check_no_updates_added(plan, program)
        return plan, program

    def _declare(self, name: str, component: Component, parallelism: int, tasks: int | None) -> Subscriptions:
        checks.check_name("A component", name)
        if name in self._declared:
            raise TopologyError(f"There is already a component called {name!r}. Give this one another name.")
        check_count(f"The parallelism of {name!r}", parallelism, KEY_GROUPS)
        tasks = parallelism if tasks is None else tasks
        check_count(f"The tasks of {name!r}", tasks, KEY_GROUPS)
        checks.check_hooks(name, component)
        checks.check_picklable(f"Component {name!r}", component)
        tasks = min(tasks, self._most_tasks)
        # A copy, so that one object can be declared twice and bound to different inputs.
        own = copy.copy(component)
        self._declared[name] = _Declared(own, min(parallelism, tasks), tasks, Subscriptions(name))
        return self._declared[name].subscriptions

    def _plan_component(self, name: str, sources: Mapping[str, ComponentPlan]) -> ComponentPlan:
        declared = self._declared[name]
        component = declared.component
        inputs = tuple(
            checks.resolve_input(name, edge, sources[edge.source], self._declared[edge.source].component)
            for edge in declared.subscriptions.inputs
        )
        if isinstance(component, Bolt):
            checks.check_has_input(name, inputs, self._declared)
            component.bind_inputs(inputs)
            checks.check_bolt_settings(name, component, inputs)
        return ComponentPlan(
            name,
            "batch bolt" if isinstance(component, BatchBolt) else "bolt" if isinstance(component, Bolt) else "spout",
            type(component).__name__,
            declared.executors,
            declared.tasks,
            {stream: tuple(fields) for stream, fields in declared_streams(name, component.outputs).items()},
            inputs,
            rescales_state=type(component).rescale_state is not Component.rescale_state,
        )


def _as_bytes(memory: int | str | None) -> int | None:
    if memory is None or (isinstance(memory, int) and memory >= 2**20):
        return memory
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([MG])i?B?", str(memory), re.IGNORECASE):
        return int(float(match[1]) * {"M": 2**20, "G": 2**30}[match[2].upper()])
    raise TopologyError(f"worker_memory must be a size such as '512MB' or '2GB', or bytes, not {memory!r}.")
