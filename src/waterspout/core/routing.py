"""Routers: each splits a batch of one subscription among the subscriber's tasks, keeping its order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import countOf, itemgetter
from typing import Any, TypeAlias

from waterspout.core import keys
from waterspout.model.errors import WaterspoutError
from waterspout.model.groupings import Chooser, Grouping, Input
from waterspout.model.tuples import Meta, tuple_type

Rows: TypeAlias = list[tuple[Any, ...]]
Split: TypeAlias = Callable[[Any], Iterable[tuple[int, Any]]]
"""Gives each task its part of a batch. The split of a batch of rows also fits the list of their anchors."""

_LEAST_ARRAY_ROWS = 64


class Router:
    """Sends everything to each of its tasks."""

    def __init__(self, tasks: Sequence[int]) -> None:
        self.tasks = tasks

    def split_rows(self, rows: Rows) -> Split:
        return lambda data: [(task, data) for task in self.tasks]

    def split_frame(self, frame: Any) -> Split:
        return self.split_rows(frame)


class Shuffle(Router):
    """Cuts even slices. The odd rows go round, so that no task is ever more than one row ahead."""

    def __init__(self, tasks: Sequence[int], first: int) -> None:
        super().__init__(tasks)
        self._turn = first % len(tasks)

    def split_rows(self, rows: Rows) -> Split:
        task_count = len(self.tasks)
        each, odd = divmod(len(rows), task_count)
        parts, start = [], 0
        for index in range(min(task_count, len(rows))):
            stop = start + each + (index < odd)
            parts.append((self.tasks[(self._turn + index) % task_count], slice(start, stop)))
            start = stop
        self._turn = (self._turn + odd) % task_count
        return lambda data: [(task, data[part]) for task, part in parts]


class Fields(Router):
    """Sends a key to the task that owns its key group."""

    def __init__(self, tasks: Sequence[int], edge: Input) -> None:
        super().__init__(tasks)
        self._keys = edge.keys
        self._positions = [edge.fields.index(key) for key in edge.keys]
        self._key_of = itemgetter(*self._positions)

    def split_rows(self, rows: Rows) -> Split:
        if (task := self._only_task(rows)) is not None:
            return lambda items: [(task, items)]
        if len(rows) < _LEAST_ARRAY_ROWS:
            indexes = self._pick_rows([self._choices(keys.key_hash(self._key_of(row))) for row in rows])
        else:
            from waterspout.core.key_arrays import row_hashes

            indexes = self._pick_column(self._choices(row_hashes(rows, self._positions))).tolist()

        def scatter(items: list[Any]) -> Iterator[tuple[int, Any]]:
            parts: list[list[Any]] = [[] for _ in self.tasks]
            deque(map(list.append, map(parts.__getitem__, indexes), items), maxlen=0)
            return ((task, part) for task, part in zip(self.tasks, parts, strict=True) if part)

        return scatter

    def split_frame(self, frame: Any) -> Split:
        import numpy as np

        from waterspout.core.key_columns import key_hashes

        indexes = self._pick_column(self._choices(key_hashes(frame, self._keys))).astype(np.uint16)
        order = np.argsort(indexes, kind="stable").astype(np.uint32)
        stops = np.bincount(indexes, minlength=len(self.tasks)).cumsum().tolist()

        def slices(data: Any) -> Iterator[tuple[int, Any]]:
            ordered = data[order]
            for task, start, stop in zip(self.tasks, [0, *stops], stops, strict=False):
                if stop > start:
                    yield task, ordered.slice(start, stop - start)

        return slices

    def _only_task(self, rows: Rows) -> int | None:
        """The task of a batch that has one key throughout, as is usual where the key is a day or a source."""
        key = self._key_of(rows[0])
        if type(key) is str and key == self._key_of(rows[-1]) and countOf(map(self._key_of, rows), key) == len(rows):
            index: int = self._choices(keys.key_hash(key))
            return self.tasks[index]
        return None

    def _choices(self, hashed: Any) -> Any:
        """Takes one hash, or an array of them."""
        return keys.owner_index(hashed >> keys.GROUP_SHIFT, len(self.tasks))

    def _pick_rows(self, choices: list[Any]) -> list[int]:
        return choices

    def _pick_column(self, choices: Any) -> Any:
        return choices


class PartialKey(Fields):
    """Gives each key two different tasks, and sends a tuple to the one that this sender has used less."""

    def __init__(self, tasks: Sequence[int], edge: Input) -> None:
        super().__init__(tasks, edge)
        self._loads = [0] * len(tasks)

    def _only_task(self, rows: Rows) -> int | None:
        return None

    def _choices(self, hashed: Any) -> Any:
        first = super()._choices(hashed)
        return first, (first + 1 + hashed % (len(self.tasks) - 1)) % len(self.tasks)

    def _pick_rows(self, choices: list[Any]) -> list[int]:
        loads, indexes = self._loads, []
        for first, second in choices:
            index = first if loads[first] <= loads[second] else second
            loads[index] += 1
            indexes.append(index)
        return indexes

    def _pick_column(self, choices: Any) -> Any:
        import numpy as np

        # The loads are weighed once for each of 16 slices, not for each row.
        loads, picked = np.array(self._loads), []
        for first, second in np.array_split(np.array(choices, np.int64), min(16, len(choices[0])), axis=1):
            picked.append(np.where(loads[first] <= loads[second], first, second))
            loads += np.bincount(picked[-1], minlength=len(loads))
        self._loads = loads.tolist()
        return np.concatenate(picked)


class Custom(Router):
    def __init__(self, tasks: Sequence[int], chooser: Chooser, edge: Input, source_task: int) -> None:
        super().__init__(tasks)
        self._chooser = chooser
        self._fields = edge.fields
        self._meta = Meta(edge.source, edge.stream, source_task)

    def split_rows(self, rows: Rows) -> Split:
        positions = self._positions(rows, self._fields)
        return lambda items: [(task, [items[position] for position in chosen]) for task, chosen in positions.items()]

    def split_frame(self, frame: Any) -> Split:
        positions = self._positions(frame.rows(), tuple(frame.columns))
        return lambda data: [(task, data[chosen]) for task, chosen in positions.items()]

    def _positions(self, rows: Rows, fields: tuple[str, ...]) -> dict[int, list[int]]:
        tasks = list(self.tasks)
        positions: dict[int, list[int]] = {}
        for position, tup in enumerate(map(tuple_type(fields, self._meta), rows)):
            chosen = self._chooser(tup, tasks)
            for task in chosen if isinstance(chosen, Iterable) else (chosen,):
                if task not in self.tasks:
                    raise WaterspoutError(f"The chooser returned {chosen!r}, but the subscriber's tasks are {tasks}.")
                positions.setdefault(task, []).append(position)
        return positions


def router_for(edge: Input, tasks: Sequence[int], source_task: int, chooser: Chooser | None) -> Router:
    if chooser is not None:
        return Custom(tasks, chooser, edge, source_task)
    if len(tasks) == 1 or edge.grouping in (Grouping.ALL, Grouping.DIRECT):
        return Router(tasks)
    if edge.grouping is Grouping.FIELDS:
        return Fields(tasks, edge)
    if edge.grouping is Grouping.PARTIAL_KEY:
        return PartialKey(tasks, edge)
    return Shuffle(tasks, first=source_task)
