"""A spout that reads a list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from waterspout.model.components import Spout
from waterspout.model.streams import DEFAULT_STREAM, Outputs, declared_streams


@dataclass
class Source:
    """Stands for the world outside the topology: all tasks share it, and a crash doesn't touch it."""

    items: list[tuple[str, Any]] = field(default_factory=list)
    """A stream, and a row or a frame."""
    is_closed: bool = False
    acked: list[int] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class ListSpout(Spout):
    """Emits each item once, from one of its tasks, and keeps its position. It works in real runs too.

    An item is a tuple of values, a dict by field, a single value or a frame. With `tracked` an item's index is its
    id, and with `replay` an item that fails is emitted again. `batch_size` items leave together at most.
    """

    def __init__(
        self,
        items: Iterable[Any],
        outputs: Outputs,
        *,
        tracked: bool = False,
        replay: bool = True,
        batch_size: int = 1000,
    ) -> None:
        self.outputs = outputs
        self.source = Source([(DEFAULT_STREAM, item) for item in items], is_closed=True)
        self._tracked = tracked
        self._replay = replay
        self._batch_size = batch_size

    def open(self) -> None:
        self._fields = declared_streams(self.context.component, self.outputs)

    def next_tuple(self) -> None:
        sent = self.state.get("sent", 0)
        index = sent * self.context.task_count + self.context.task_index
        if index < len(self.source.items):
            self.state["sent"] = sent + 1
            self._emit_item(index)
            if (sent + 1) % self._batch_size == 0:
                self.context.wake()
        elif self.source.is_closed:
            self.done()

    def ack(self, id: int) -> None:
        self.source.acked.append(id)

    def fail(self, id: int) -> None:
        self.source.failed.append(id)
        if self._replay:
            self._emit_item(id)

    def _emit_item(self, index: int) -> None:
        stream, item = self.source.items[index]
        id = index if self._tracked else None
        if type(item).__name__ == "DataFrame":
            self.emit_batch(item, id, stream=stream)
        elif isinstance(item, Mapping) and item.keys() == self._fields[stream].keys():
            self.emit(*(item[name] for name in self._fields[stream]), id=id, stream=stream)
        else:
            self.emit(*item if isinstance(item, tuple) else (item,), id=id, stream=stream)
