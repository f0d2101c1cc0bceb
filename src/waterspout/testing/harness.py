"""The two harnesses. Every call returns once the topology has nothing left to do at the current time."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from waterspout.model.components import Bolt
from waterspout.model.errors import WaterspoutError, suggest
from waterspout.model.graph import Graph
from waterspout.model.plan import ComponentPlan
from waterspout.model.streams import DEFAULT_STREAM, Fields
from waterspout.model.tuples import Meta, Tuple, tuple_type
from waterspout.testing.lists import ListSpout
from waterspout.testing.simulation import Simulation


class _Harness:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        simulation.settle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Lets components close what they opened."""
        self._simulation.release()

    @property
    def now(self) -> float:
        """What `context.now()` returns."""
        return self._simulation.wall_clock()

    @property
    def dead_letters(self) -> list[dict[str, Any]]:
        """Each has `component`, `task`, `time`, `reason` and `value`."""
        waiting = [line for task in self._simulation.tasks() for line in task.dead_letters]
        return [json.loads(line) for line in [*self._simulation.dead_letters.data.splitlines(), *waiting]]

    @property
    def logs(self) -> list[str]:
        return [record.message for record in self._simulation.logs]

    def advance(self, seconds: float) -> None:
        """Moves the fake clock, with every tick and timeout on the way. It takes no checkpoint."""
        self._simulation.advance(seconds)

    def checkpoint(self) -> None:
        """Takes a checkpoint: bolts flush, sinks commit, and a later crash comes back to here."""
        self._simulation.hurry_lifecycle()
        self._simulation.settle()

    def finish(self) -> None:
        """Ends the input, and runs to the end."""
        for spout in self._simulation.program.components.values():
            if isinstance(spout, ListSpout):
                spout.source.is_closed = True
        self._simulation.run_to_end()

    def _feed(self, spout: ListSpout, stream: str, items: Iterable[Any]) -> None:
        if spout.source.is_closed:
            raise WaterspoutError("The input has ended with `finish`, so nothing more can be fed.")
        spout.source.items += [(stream, item) for item in items]
        self._simulation.settle()

    def _restart(self, tasks: Mapping[str, int]) -> None:
        simulation = self._simulation
        simulation.stop()
        resized = {
            name: replace(self._plan_of(name), tasks=count, executors=min(count, self._plan_of(name).executors))
            for name, count in tasks.items()
        }
        simulation.plan = replace(simulation.plan, components={**simulation.plan.components, **resized})
        simulation.start()
        simulation.settle()

    def _emitted(self, component: str, stream: str, start: int = 0) -> list[Tuple]:
        streams = self._plan_of(component).streams
        if stream not in streams:
            raise WaterspoutError(f"{component!r} has no stream {stream!r}. {suggest(stream, streams)}")
        return [
            tuple_type(streams[stream], Meta(component, stream, emit.task))(row)
            for emit in self._simulation.emits[start:]
            if (emit.component, emit.stream) == (component, stream)
            for row in (emit.data if isinstance(emit.data, list) else emit.data.rows())
        ]

    def _instances(self, component: str) -> list[Any]:
        name = self._plan_of(component).name
        return [task.component for task in self._simulation.tasks() if task.plan.name == name]

    def _plan_of(self, component: str) -> ComponentPlan:
        components = self._simulation.plan.components
        if component not in components:
            raise WaterspoutError(f"There is no component {component!r}. {suggest(component, components)}")
        return components[component]


class TopologyHarness(_Harness):
    """Runs a whole topology.

    Args:
        inputs: Spouts to replace by a `ListSpout` of these items. They stay open for `feed` until `finish`.
        seed: Interleave channels at random, the same way for the same seed.
        named: Behave as a named run, which keeps state and refuses state in the wrong place.
        start_time: Where the fake clock starts, in seconds since the epoch.
    """

    def __init__(
        self,
        topology: Graph,
        inputs: Mapping[str, Iterable[Any]] | None = None,
        *,
        seed: int | None = None,
        named: bool = True,
        start_time: float = 0,
    ) -> None:
        plan, program = topology.compile()
        spouts = [name for name, component in plan.components.items() if component.kind == "spout"]
        self._lists: dict[str, ListSpout] = {}
        for name, items in (inputs or {}).items():
            if name not in spouts:
                raise WaterspoutError(f"There is no spout {name!r}. {suggest(name, spouts)}")
            self._lists[name] = ListSpout(items, program.components[name].outputs)
            self._lists[name].source.is_closed = False
        program = replace(program, components={**program.components, **self._lists})
        super().__init__(Simulation(plan, program, named=named, seed=seed, start_time=start_time))

    def feed(self, spout: str, items: Iterable[Any], *, stream: str = DEFAULT_STREAM) -> None:
        """Adds items to one of the `inputs`."""
        if spout not in self._lists:
            raise WaterspoutError(f"Only a replaced spout can be fed. Pass inputs={{{spout!r}: []}}.")
        self._feed(self._lists[spout], stream, items)

    def emitted(self, component: str, stream: str = DEFAULT_STREAM) -> list[Tuple]:
        """What a component has emitted, as a transactional sink would see it: a crash takes back what is replayed."""
        return self._emitted(component, stream)

    def instances(self, component: str) -> list[Any]:
        """The component's running copies, one for each task."""
        return self._instances(component)

    def crash(self, tasks: Mapping[str, int] | None = None) -> None:
        """Loses all memory and resumes from the last `checkpoint`, with other task counts if given."""
        self._restart(tasks or {})


class BoltHarness(_Harness):
    """Runs one bolt on tuples with these `fields`, grouped by `key` if it uses `self.keyed`.

    With `tracked=False` inputs carry no id: `acked` stays empty, and failures are dead-lettered.
    """

    def __init__(
        self,
        bolt: Bolt,
        fields: Fields,
        *,
        key: str | Sequence[str] = (),
        tracked: bool = True,
        named: bool = True,
        start_time: float = 0,
        message_timeout: float = 30,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        spout = ListSpout([], fields, tracked=tracked, replay=False)
        self._spout, self._source = spout, spout.source
        self._source.is_closed = False
        topology = Graph("test", message_timeout=message_timeout, max_pending=None, config=config)
        topology.spout("input", spout)
        subscriptions = topology.bolt("bolt", bolt)
        if key:
            subscriptions.fields("input", *[key] if isinstance(key, str) else key)
        else:
            subscriptions.shuffle("input")
        simulation = Simulation(*topology.compile(), named=named, seed=None, start_time=start_time)
        simulation.defers_acks = False
        super().__init__(simulation)

    @property
    def bolt(self) -> Any:
        """The running copy of the bolt."""
        return self._instances("bolt")[0]

    @property
    def acked(self) -> list[Any]:
        """The items that the bolt has acked, as they were fed."""
        return [self._source.items[index][1] for index in self._source.acked]

    @property
    def failed(self) -> list[Any]:
        """The items that it has failed or held until they timed out."""
        return [self._source.items[index][1] for index in self._source.failed]

    def feed(self, *items: Any) -> list[Tuple]:
        """Each item is a tuple, a dict by field, a single value or a frame. Returns the new default-stream tuples."""
        earlier = len(self._simulation.emits)
        self._feed(self._spout, DEFAULT_STREAM, items)
        has_default = DEFAULT_STREAM in self._plan_of("bolt").streams
        return self._emitted("bolt", DEFAULT_STREAM, earlier) if has_default else []

    def emitted(self, stream: str = DEFAULT_STREAM) -> list[Tuple]:
        """What the bolt has emitted. A crash takes back what is replayed."""
        return self._emitted("bolt", stream)

    def crash(self) -> None:
        """Loses all memory, resumes from the last `checkpoint`, and feeds the later items again."""
        self._restart({})
