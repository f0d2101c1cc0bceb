"""The classes that users subclass.

A component is an ordinary object, copied once per task. Hooks of one task never overlap, and its calls
(`emit`, `ack`, ...) belong inside hooks. Only `state`, `keyed` and stores given to `context.keep` survive a restart.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from waterspout.model.errors import WaterspoutError
from waterspout.model.streams import DEFAULT_STREAM, Outputs

if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from logging import Logger

    from polars import DataFrame

    from waterspout.model.context import Context
    from waterspout.model.groupings import Input


class _NotRunning:
    """Stands in for the task until the component runs."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise WaterspoutError(f"self.{name} exists only while the topology runs. Use it from `open` or `prepare` on.")


class Component:
    """What spouts and bolts share."""

    outputs: Outputs = ()
    """Field names, or a dict of stream name to field names. `{"word": str}` in place of names declares types."""

    emits_updates: Sequence[str] = ()
    """Streams whose tuples replace earlier ones of the same key, as running totals do. Summing them is refused."""

    transient: Sequence[str] = ()
    """Attributes that hooks change and that may be lost at a restart. Base classes' lists count too."""

    _runtime: Any = _NotRunning()
    _kept_state: dict[Any, Any]

    @cached_property
    def context(self) -> Context:
        context: Context = self._runtime.context
        return context

    @cached_property
    def log(self) -> Logger:
        """A logger whose records carry the component and the task."""
        log: Logger = self._runtime.log
        return log

    @property
    def state(self) -> dict[Any, Any]:
        """A dict that belongs to this task. It is stored whole at a checkpoint, so keep it small."""
        try:
            return self._kept_state
        except AttributeError:
            state: dict[Any, Any] = vars(self).pop("_unread_state", {})
            self._kept_state = state
            return state

    @state.setter
    def state(self, value: dict[Any, Any]) -> None:
        if not isinstance(value, dict):
            raise TypeError(f"self.state is the task's kept dict, so it can't be {value!r}. Use another attribute.")
        if "_unread_state" in vars(self):
            raise WaterspoutError(
                "This would replace the state that was just restored. Give self.state its first value in `__init__`, "
                "or fill it here with self.state.setdefault(key, value). To start afresh, call self.state.clear()."
            )
        self._kept_state = value

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        """Return this task's `state` from those of all the old tasks, after the task count has changed.

        It runs before `open` or `prepare`. Unless it is overridden, a new task count is refused where `state` is used.
        """
        return {}

    def local_paths(self) -> list[str]:
        """The files, globs and folders that it uses, so that on a cluster it runs where they can be seen.

        "{folder}" stands for `context.folder`.
        """
        return []

    def emit_watermark(self, time: float) -> None:
        """Promise that event times before `time` (seconds since the epoch) are over for this task.

        The promise travels downstream through every bolt that doesn't read event time itself.
        """
        self._runtime.emit_watermark(time)

    def dead_letter(self, value: Any, reason: str) -> None:
        """Put something that can't be processed in the dead-letter file, once, and go on."""
        self._runtime.dead_letter(value, reason)


class Spout(Component):
    """A source of tuples. For exactly-once state downstream, keep the position in `self.state`."""

    live: bool = False
    """Set it on a source that has no position and never starts over, such as a sensor."""

    def open(self) -> None:
        """Runs once, after `state` is restored."""

    def next_tuple(self) -> Iterator[Any] | None:
        """Emit what there is. It is called again and again until `done`, and may block, loop or be a generator.

        Checkpoints fall between calls and at each `yield`, and anywhere if `self.state` is never touched. So update
        the position before a `yield`, not after it. A yielded tuple, frame or single value is emitted.
        """
        raise NotImplementedError

    def ack(self, id: Any) -> None:
        """The whole tree of the tuple emitted with this id is done, and its effect on kept state is stored."""

    def fail(self, id: Any) -> None:
        """A tuple in this id's tree failed or timed out, or the id was open at the restored checkpoint."""

    def activate(self) -> None:
        """Runs before the first `next_tuple`, and again after each pause."""

    def deactivate(self) -> None:
        """The topology is paused or stopping. Acks and fails go on."""

    def close(self) -> None:
        """Runs once at a clean end. After a crash it may not."""

    def emit(
        self,
        *values: Any,
        id: Any = None,
        stream: str = DEFAULT_STREAM,
        to: int | None = None,
        return_tasks: bool = False,
    ) -> list[int] | None:
        """Send one tuple. With an `id`, exactly one `ack(id)` or `fail(id)` follows."""
        tasks: list[int] | None = self._runtime.emit(*values, id=id, stream=stream, to=to, return_tasks=return_tasks)
        return tasks

    def emit_batch(
        self, frame: DataFrame, id: Any = None, *, stream: str = DEFAULT_STREAM, to: int | None = None
    ) -> None:
        """Send a frame whose columns are the stream's fields. With an `id`, the whole frame is one tree."""
        self._runtime.emit_batch(frame, id, stream, to)

    def done(self) -> None:
        """This task's input is over. It still hears its acks and fails, and may emit again from `fail`."""
        self._runtime.done()


class Bolt(Component):
    """Processes tuples one at a time."""

    auto_ack: bool = True
    """Anchor emits to the input and ack it when `execute` returns. If False, call `ack` or `fail` on every input."""

    on_error: Literal["stop", "skip"] = "stop"
    """With "skip", an input whose `execute` raises is dead-lettered and the run goes on."""

    tick_seconds: float | None = None
    """How often `tick` runs."""

    max_in_flight: int = 100
    """With `async def execute`, how many calls a task may have under way."""

    keyed_expiry: float | None = None
    """Seconds after an entry of `keyed` was last set, or its mutable value read, at which it is dropped."""

    event_time: str | Mapping[str, str] | None = None
    """The input field that holds event time, or one for each source. It turns on `on_watermark`."""

    idle_seconds: float = 10
    """How long a silent sender holds back the watermark."""

    adds_up: bool = False
    """It counts or sums its input, so a stream in `emits_updates` must not reach it."""

    passes_on: bool = False
    """Its default stream holds what its inputs do, so that totals are still totals behind it."""

    needs_order_across_streams: bool = True
    """If False, tuples of one stream may overtake those of another. A sender that alternates can then still batch."""

    @cached_property
    def keyed(self) -> MutableMapping[Any, Any]:
        """On a fields-grouped bolt, a mapping by grouping key: the value, or a tuple in grouping order.

        Entries follow their keys when the task count changes, so one may be created only under an input's key.
        """
        keyed: MutableMapping[Any, Any] = self._runtime.open_keyed()
        return keyed

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        """Runs when the topology is checked, before `outputs` is read. Raise `TopologyError` to refuse the wiring."""

    def prepare(self) -> None:
        """Runs once, after `state` and `keyed` are restored and before any spout starts."""

    def execute(self, tup: Any) -> Any:
        """Process one `Tuple`. Raise `Failed` to fail it.

        If it is `async`, calls overlap at their `await`s and finish in any order. All are complete before `flush`.
        The other hooks may then be `async` too, and run on the same event loop.
        """
        raise NotImplementedError

    def tick(self) -> None:
        """Runs every `tick_seconds`, between inputs."""

    def on_wake(self) -> None:
        """Runs soon after another thread has called `context.wake()`, to hand over what it has."""

    def on_watermark(self, time: float) -> None:
        """Every sender that isn't idle has reached this event time, in seconds since the epoch.

        It is the least of the senders' newest times or `emit_watermark` promises, and it never goes back within
        an incarnation. Times may be numbers, dates or datetimes; those without a zone are read as UTC.
        """

    def flush(self) -> None:
        """Runs before each checkpoint and before `finish`: complete the work in flight."""

    def finish(self) -> None:
        """All input is over. It may emit. A stop is no end of input, and a rerun calls it again."""

    def cleanup(self) -> None:
        """Runs once at a clean end. After a crash it may not."""

    def emit(
        self,
        *values: Any,
        stream: str = DEFAULT_STREAM,
        anchors: Iterable[Any] | None = None,
        to: int | None = None,
        return_tasks: bool = False,
    ) -> list[int] | None:
        """Send one tuple. It joins the trees of `anchors`, or with `auto_ack` the tree of the current input."""
        tasks: list[int] | None = self._runtime.emit(
            *values, stream=stream, anchors=anchors, to=to, return_tasks=return_tasks
        )
        return tasks

    def emit_batch(
        self,
        frame: DataFrame,
        *,
        stream: str = DEFAULT_STREAM,
        anchors: Iterable[Any] | None = None,
        to: int | None = None,
    ) -> None:
        """Send a frame whose columns are the stream's fields, anchored as `emit` is."""
        self._runtime.emit_batch(frame, anchors, stream, to)

    def ack(self, tup: Any) -> None:
        """With `auto_ack = False`: this input is done. Only the first `ack` or `fail` of an input counts."""
        self._runtime.ack(tup)

    def fail(self, tup: Any, reason: str = "") -> None:
        """Fail an input. Its spout hears `fail`; an untracked one is dead-lettered."""
        self._runtime.fail(tup, reason)

    def extend_timeout(self, tup: Any) -> None:
        """Start the timeout of this input's trees again."""
        self._runtime.extend_timeout(tup)


class BatchBolt(Bolt):
    """Processes Polars frames. A frame holds tuples of one source and stream, which `batch.meta` names.

    What it emits is anchored to its whole input, and `Failed` fails the whole input.
    """

    def execute(self, batch: Any) -> Any:
        """Process one `DataFrame`, which is never empty."""
        raise NotImplementedError

    def combine_before_shuffle(self, batch: DataFrame, source: Input) -> DataFrame:
        """Shrink a frame on its way here, as a combiner does in MapReduce. Keep the grouping fields.

        It runs in the sender, on an unprepared copy of the bolt, for every frame that `execute` will get.
        """
        return batch


@dataclass(frozen=True)
class Transaction:
    """Names what one task wrote between two checkpoints.

    For one (lineage, component, task), epochs are committed in rising order. `incarnation` is that of the task
    which is asked to commit: a store that has seen a higher one should refuse.
    """

    lineage: str
    component: str
    task: int
    """The index of the task that prepared it, which after a rescale may not be the one that commits it."""
    epoch: int
    incarnation: int


class Transactional:
    """Mix into a bolt or spout for two-phase commit: `class Sink(Transactional, BatchBolt)`."""

    def precommit(self, transaction: Transaction) -> Any:
        """Runs at each checkpoint, after `flush`. Return what `commit` will need, or None if nothing was written.

        The value is stored in the checkpoint. Nothing may become visible yet: this epoch can be lost and replayed
        with other tuples.
        """
        raise NotImplementedError

    def commit(self, transaction: Transaction, prepared: Any) -> None:
        """Runs once the checkpoint is stored, and again after a restore from it, so it must be idempotent.

        A repeat should give the same dead letters, which a crash may have lost. They are kept once.
        """
        raise NotImplementedError

    def discard_uncommitted(self) -> None:
        """Runs at each start, once every task has repeated its commits: remove what lost epochs left behind."""
