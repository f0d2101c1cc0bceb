"""How a bolt subscribes to streams."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from operator import itemgetter
from typing import Any, Self, TypeAlias

from waterspout.model.errors import TopologyError
from waterspout.model.streams import DEFAULT_STREAM, FieldTypes
from waterspout.model.tuples import Tuple

Chooser: TypeAlias = Callable[[Tuple, Sequence[int]], int | Iterable[int]]


class Grouping(StrEnum):
    SHUFFLE = "shuffle"
    FIELDS = "fields"
    ALL = "all"
    GLOBAL = "global"
    NONE = "none"
    DIRECT = "direct"
    LOCAL_OR_SHUFFLE = "local_or_shuffle"
    PARTIAL_KEY = "partial_key"
    CUSTOM = "custom"


@dataclass(frozen=True)
class Input:
    """One subscription: `keys` are the fields it is grouped by, `fields` all that the stream carries."""

    source: str
    stream: str
    grouping: Grouping
    keys: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    types: FieldTypes = field(default_factory=dict, compare=False)
    """The fields again, each with its declared type or None. It can serve as `outputs`."""

    def key_getter(self) -> Callable[[Any], Any]:
        """A function that reads a tuple's grouping key: the value, or a tuple in grouping order."""
        get = itemgetter(*map(self.fields.index, self.keys))
        # Indexing a `Tuple` runs Python code, which costs more than this copy.
        return lambda tup: get(tuple(tup))


@dataclass
class Subscriptions:
    """What `Topology.bolt` returns. Each call adds an input, and calls can be chained."""

    bolt: str
    inputs: list[Input] = field(default_factory=list)
    choosers: dict[tuple[str, str], Chooser] = field(default_factory=dict)

    def shuffle(self, source: str, *, stream: str = DEFAULT_STREAM) -> Self:
        """Deal tuples evenly to all tasks."""
        return self._add(source, stream, Grouping.SHUFFLE)

    def fields(self, source: str, *names: str, stream: str = DEFAULT_STREAM) -> Self:
        """Send tuples that are equal in these fields to the same task. The bolt gets `self.keyed`."""
        return self._add(source, stream, Grouping.FIELDS, names)

    def all(self, source: str, *, stream: str = DEFAULT_STREAM) -> Self:
        """Send every tuple to every task."""
        return self._add(source, stream, Grouping.ALL)

    def global_(self, source: str, *, stream: str = DEFAULT_STREAM) -> Self:
        """Send every tuple to the task with the lowest id."""
        return self._add(source, stream, Grouping.GLOBAL)

    def none(self, source: str, *, stream: str = DEFAULT_STREAM) -> Self:
        """Leave the choice of task to the engine, which shuffles."""
        return self._add(source, stream, Grouping.NONE)

    def direct(self, source: str, *, stream: str = DEFAULT_STREAM) -> Self:
        """Let the source pick the task, with `emit(..., to=task)`."""
        return self._add(source, stream, Grouping.DIRECT)

    def local_or_shuffle(self, source: str, *, stream: str = DEFAULT_STREAM) -> Self:
        """Shuffle among the tasks in the sender's worker, or among all if it has none."""
        return self._add(source, stream, Grouping.LOCAL_OR_SHUFFLE)

    def partial_key(self, source: str, *names: str, stream: str = DEFAULT_STREAM) -> Self:
        """Spread each key over two tasks, the less used first, so that a hot key doesn't swamp one."""
        return self._add(source, stream, Grouping.PARTIAL_KEY, names)

    def custom(self, source: str, chooser: Chooser, *, stream: str = DEFAULT_STREAM) -> Self:
        """Call `chooser(tup, tasks)` with this bolt's task ids. It returns one of them, or several."""
        if not callable(chooser):
            raise TopologyError(f"The chooser of {self.bolt!r} must be a function of (tup, tasks), not {chooser!r}.")
        self.choosers[source, stream] = chooser
        return self._add(source, stream, Grouping.CUSTOM)

    def _add(self, source: str, stream: str, grouping: Grouping, keys: tuple[str, ...] = ()) -> Self:
        if not isinstance(source, str):
            raise TopologyError(f"{self.bolt!r} must name its source, as in .shuffle('lines'), not pass {source!r}.")
        keyed = grouping in (Grouping.FIELDS, Grouping.PARTIAL_KEY)
        if keyed and not (keys and all(isinstance(key, str) for key in keys)):
            raise TopologyError(f"{self.bolt!r} must name its key fields: .{grouping}({source!r}, 'day', 'user').")
        if any((known.source, known.stream) == (source, stream) for known in self.inputs):
            raise TopologyError(f"{self.bolt!r} subscribes twice to stream {stream!r} of {source!r}. Remove one.")
        self.inputs.append(Input(source, stream, grouping, keys))
        return self
