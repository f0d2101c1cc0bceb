"""A checked topology in two halves: the plan is plain data, and the program holds the user's objects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from waterspout.model.components import Component
from waterspout.model.errors import TopologyError, suggest
from waterspout.model.groupings import Chooser, Grouping, Input
from waterspout.model.state import KEY_GROUPS

MAX_WORKERS = 1024


@dataclass(frozen=True)
class Settings:
    workers: int
    message_timeout: float
    max_pending: int | None
    checkpoint_seconds: float
    worker_memory_bytes: int | None
    debug: bool

    def __post_init__(self) -> None:
        check_count("workers", self.workers, MAX_WORKERS)
        if self.max_pending is not None:
            check_count("max_pending", self.max_pending, 100_000_000)
        check_seconds("message_timeout", self.message_timeout)
        check_seconds("checkpoint_seconds", self.checkpoint_seconds)


@dataclass(frozen=True)
class ComponentPlan:
    name: str
    kind: Literal["spout", "bolt", "batch bolt"]
    class_name: str
    executors: int
    tasks: int
    streams: Mapping[str, tuple[str, ...]]
    inputs: tuple[Input, ...]
    rescales_state: bool

    @property
    def key_fields(self) -> list[tuple[str, ...]]:
        """The fields that keyed state is grouped by, for each fields-grouped input."""
        return sorted({source.keys for source in self.inputs if source.grouping is Grouping.FIELDS})


@dataclass(frozen=True)
class Plan:
    name: str
    settings: Settings
    components: Mapping[str, ComponentPlan]
    """Every component comes after its sources."""

    def resized(self, workers: int | None = None, executors: Mapping[str, int] | None = None) -> "Plan":
        """This plan with other counts. A component that gets more executors than it has tasks gets more tasks."""
        components = dict(self.components)
        for name, count in (executors or {}).items():
            if name not in components:
                raise TopologyError(f"There is no component {name!r}. {suggest(name, components)}")
            check_count(f"The executors of {name!r}", count, KEY_GROUPS)
            components[name] = replace(components[name], executors=count, tasks=max(count, components[name].tasks))
        settings = self.settings if workers is None else replace(self.settings, workers=workers)
        return Plan(self.name, settings, components)

    def subscribers(self, source: str) -> list[tuple[ComponentPlan, Input]]:
        return [(bolt, edge) for bolt in self.components.values() for edge in bolt.inputs if edge.source == source]

    def downstream(self, source: str) -> list[str]:
        """The bolts that a component's tuples can reach, nearest first."""
        reached = [source]
        for bolt in self.components.values():
            if any(edge.source in reached for edge in bolt.inputs):
                reached.append(bolt.name)
        return reached[1:]


@dataclass(frozen=True)
class Program:
    components: Mapping[str, Component]
    choosers: Mapping[str, Mapping[tuple[str, str], Chooser]]
    """By bolt, then by source and stream."""
    config: Mapping[str, Any]


def check_count(what: str, value: object, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise TopologyError(f"{what} must be a whole number from 1 to {most:,}, not {value!r}.")


def check_seconds(what: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise TopologyError(f"{what} must be a number of seconds above 0, not {value!r}.")
