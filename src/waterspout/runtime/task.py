"""One running copy of a component: its context, its kept state, its transactions and its dead letters."""

from __future__ import annotations

import copy
import inspect
import logging
import pickle
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from waterspout.core.manifest import TaskRecord
from waterspout.core.messages import Crashed, DeadLettered
from waterspout.core.strays import StrayWatch
from waterspout.model.components import Component, Transaction, Transactional
from waterspout.model.errors import WaterspoutError, suggest
from waterspout.model.streams import declared_streams
from waterspout.model.tuples import Meta, Tuple, tuple_type
from waterspout.runtime import failures
from waterspout.runtime.dispatch import Dispatcher, Run
from waterspout.runtime.keeper import Inheritance, Keeper
from waterspout.runtime.outbox import Options, Outbox
from waterspout.runtime.stats import TaskStats
from waterspout.runtime.task_context import LogForwarder, TaskContext

if TYPE_CHECKING:
    from waterspout.runtime.executor import Executor

C = TypeVar("C", bound=Component)
O = TypeVar("O", bound=Outbox)  # noqa: E741

_QUIET_SECONDS = 1.0
_CLOSELY_WATCHED_CHECKPOINTS = 8


class Task(Generic[C, O]):
    outbox_type: type[O]

    def __init__(self, executor: Executor[Any], task: int) -> None:
        self.id = task
        self.executor = executor
        self.host = executor.host
        self.plan = executor.plan
        self.settings = executor.placement.plan.settings
        self.stats = TaskStats(task)
        self.context = TaskContext(self)
        self.log = logging.Logger(f"waterspout.{self.plan.name}", "DEBUG" if self.settings.debug else "INFO")
        self.log.addHandler(LogForwarder(self))
        self.component: C = _own_copy(executor.program.components[self.plan.name])
        self.component._runtime = self
        self._has_restored_state = False
        self._starts_with_state = bool(vars(self.component).get("_kept_state"))
        self.streams = declared_streams(self.plan.name, self.component.outputs)
        self.dispatcher = Dispatcher(
            executor.placement, executor.program, executor.trail_keepers, task, self.stats, self.host.clock
        )
        self.outbox = self.outbox_type(
            self.host, executor.placement, executor.id, executor.gate, self.dispatcher, self._crash_in_transit
        )
        self.current: Any = None
        """The input that `execute` is working on."""
        origin, context = executor.origin, self.context
        self.keeper: Keeper | None = None
        if origin.storage is not None:
            self.keeper = Keeper(origin, origin.storage, self.plan.name, task, context.task_index, context.task_count)
        self.dead_letters: list[bytes] = []
        self._direct_tasks = {stream: self.dispatcher.direct_tasks(stream) for stream in self.streams}
        self._transactions: list[tuple[Transaction, Any]] = []
        self._strays: StrayWatch | None = None
        self._busy_checkpoints = 0
        self._work_at_checkpoint = 0
        self._quiet_until = float("-inf")
        self._unlogged = 0
        self._is_closing = False

    @property
    def touches_state(self) -> bool:
        return "_kept_state" in vars(self.component)

    @property
    def is_quiet(self) -> bool:
        """Whether `complain` would log nothing now."""
        return self.host.clock() < self._quiet_until

    def start(self, hook: str) -> None:
        """Restores, runs `open` or `prepare`, and repeats the commits of the restored checkpoint."""
        call = self.executor.call
        call(self, "restore", self._restore, self.keeper.inherit if self.keeper else Inheritance)
        with self._guarding_restored_state():
            call(self, hook, getattr(self.component, hook))
        if self.keeper:
            self.keeper.check_all_claimed()
            self._strays = StrayWatch(self.component)
        self.commit(self.context.restored_epoch)

    def complete(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Runs an async hook."""
        coroutine.close()
        raise WaterspoutError("This hook is async, which only a bolt with `async def execute` allows.")

    def emit_watermark(self, time: float) -> None:
        with self.outbox.lock:
            self.dispatcher.event_times.promise(time)
            self.outbox.set_timer()

    def stop_emitting(self) -> None:
        self.streams, self.outbox.plain_width, self._is_closing = {}, -1, True

    def dead_letter(self, value: Any, reason: str, details: str = "") -> None:
        letter = {"time": self.host.wall_clock(), "component": self.plan.name, "task": self.id, "reason": reason}
        try:
            plain = value._asdict() if isinstance(value, Tuple) else value
            line = msgspec.json.encode(letter | {"value": plain}, enc_hook=repr)
        except (TypeError, ValueError, OverflowError, RecursionError):
            line = msgspec.json.encode(letter | {"reason": ascii(reason), "value": ascii(value)})
        self.dead_letters.append(line + b"\n")
        self.complain(logging.ERROR, f"Dead letter: {details or reason}")

    def complain(self, level: int, message: str) -> None:
        """Logs about a tuple, though no more than once a second."""
        if self.is_quiet:
            self._unlogged += 1
            return
        self.log.log(level, "%s", message + f"\n(and {self._unlogged:,} more before it)" * bool(self._unlogged))
        self._quiet_until, self._unlogged = self.host.clock() + _QUIET_SECONDS, 0

    def precommit(self, epoch: int) -> None:
        if isinstance(self.component, Transactional):
            context = self.context
            transaction = Transaction(
                context.lineage, context.component, context.task_index, epoch, context.incarnation
            )
            if (prepared := self.executor.call(self, "precommit", self.component.precommit, transaction)) is not None:
                self._transactions.append((transaction, prepared))

    def commit(self, epoch: int) -> None:
        while self._transactions and self._transactions[0][0].epoch <= epoch:
            if not isinstance(self.component, Transactional):
                raise WaterspoutError("The checkpoint holds a transaction to commit. Put the old sink back.")
            transaction, prepared = self._transactions.pop(0)
            name = f"{transaction.component} {transaction.task}", transaction.epoch
            self.call_for_good("commit", self.component.commit, transaction, prepared, commit=name)

    def call_for_good(
        self, hook: str, function: Callable[..., Any], *arguments: Any, commit: tuple[str, int] | None = None
    ) -> None:
        """Runs a hook whose work no restore takes back, so that its dead letters must be kept at once."""
        earlier = len(self.dead_letters)
        self.executor.call(self, hook, function, *arguments)
        if letters := self.dead_letters[earlier:]:
            del self.dead_letters[earlier:]
            self.host.report(DeadLettered(letters, commit))

    def snapshot(self, epoch: int) -> Callable[[], TaskRecord]:
        if self.keeper is None:
            return TaskRecord
        self._watch_strays()
        own: dict[str, Any] = {"state": self.component.state if self.touches_state else {}}
        with self.outbox.lock:
            own["event_times"] = self.dispatcher.event_times.snapshot()
        own["emptied"] = self._starts_with_state and not own["state"]
        transactions = [(astuple(transaction), prepared) for transaction, prepared in self._transactions]
        work = {"transactions": transactions, **self._in_flight()}
        try:
            return self.keeper.snapshot(epoch, own | work, has_work=any(work.values()))
        except (TypeError, pickle.PicklingError) as error:
            raise WaterspoutError(f"Its kept state can't be pickled: {error}.") from error

    def _in_flight(self) -> dict[str, Any]:
        """What the task has begun and a restore must take up."""
        raise NotImplementedError

    def _take_up(self, inheritance: Inheritance) -> None:
        raise NotImplementedError

    def _inherited(self, inheritance: Inheritance, name: str) -> Iterator[Any]:
        """This task's share of a list that old tasks left."""
        for index, part in inheritance.parts.items():
            if index % self.context.task_count == self.context.task_index:
                yield from part.get(name, ())

    def _restore(self, inherit: Callable[[], Inheritance]) -> None:
        inheritance = inherit()
        states = [part.get("state", {}) for part in inheritance.parts.values()]
        if any(states) or any(part.get("emptied") for part in inheritance.parts.values()):
            self.component.state = self.component.rescale_state(states) if inheritance.rescaled else states[0]
            self._has_restored_state = bool(self.component.state)
        for fields, prepared in self._inherited(inheritance, "transactions"):
            self._transactions.append((replace(Transaction(*fields), incarnation=self.context.incarnation), prepared))
        self._transactions.sort(key=lambda entry: entry[0].epoch)
        self.dispatcher.event_times.restore([part.get("event_times", {}) for part in inheritance.parts.values()])
        self._take_up(inheritance)

    @contextmanager
    def _guarding_restored_state(self) -> Iterator[None]:
        """Meanwhile `self.state = ...` raises, unless the restored state has been read."""
        attributes = vars(self.component)
        if self._has_restored_state:
            attributes["_unread_state"] = attributes.pop("_kept_state")
        yield
        if "_unread_state" in attributes:
            attributes["_kept_state"] = attributes.pop("_unread_state")

    def _watch_strays(self) -> None:
        # Reading a large lookup table costs time, so the looks grow rarer.
        work = self.stats.executed + self.stats.emitted
        if work != self._work_at_checkpoint and self._strays is not None:
            self._work_at_checkpoint = work
            count = self._busy_checkpoints = self._busy_checkpoints + 1
            if (count <= _CLOSELY_WATCHED_CHECKPOINTS or count.bit_count() == 1) and (stray := self._strays.stray()):
                raise WaterspoutError(stray)

    def _emit(
        self, values: tuple[Any, ...], anchor: Any, stream: str, to: int | None, return_tasks: bool, options: Options
    ) -> Any:
        """The path of every emit that is not like the one before. `options` is as for `Outbox.add`."""
        fields = self.streams.get(stream)
        if fields is None or len(values) != len(fields) or to is not None or self._direct_tasks[stream]:
            self._check_emit(stream, to, values)
        if self.settings.debug:
            self.log.debug("emit on %r: %r", stream, self._as_tuple(stream, values))
            options = None
        if return_tasks:
            return self.outbox.send_now(stream, to, [values], anchor)
        self.outbox.add(stream, to, values, anchor, options)
        return None

    def _emit_frame(self, frame: Any, anchor: Any, stream: str, to: int | None) -> None:
        import polars

        from waterspout.core.columns import conform

        if not isinstance(frame, polars.DataFrame):
            raise WaterspoutError(f"emit_batch takes a Polars DataFrame, not a {type(frame).__name__}.")
        self._check_emit(stream, to)
        if self.settings.debug:
            for row in conform(frame, self.streams[stream]).iter_rows():
                self.log.debug("emit on %r: %r", stream, self._as_tuple(stream, row))
        if frame.height:
            # A clone shares the data, yet is safe from a later `extend` or column assignment.
            self.outbox.send_now(stream, to, conform(frame, self.streams[stream]).clone(), anchor)
        elif anchor is not None:
            self._emitted_nothing(anchor)

    def _emitted_nothing(self, anchor: Any) -> None:
        """An empty frame was emitted with an id or an anchor."""

    def _check_emit(self, stream: str, to: int | None, values: tuple[Any, ...] | None = None) -> None:
        if self._is_closing:
            raise WaterspoutError("Nobody is left to receive this tuple. A bolt emits its last ones in `finish`.")
        if not self.streams:
            raise WaterspoutError(f"{self.plan.class_name} emits, but declares no outputs. Add: outputs = ('word',).")
        if stream not in self.streams:
            raise WaterspoutError(f"There is no stream {stream!r} in `outputs`. {suggest(stream, self.streams)}")
        fields = tuple(self.streams[stream])
        if values is not None and len(values) != len(fields):
            packed = len(values) == 1 and isinstance(values[0], list | tuple)
            raise WaterspoutError(
                f"emit got {len(values)} value{'s' * (len(values) != 1)}, {values!r:.200}, but stream {stream!r} has "
                f"{len(fields)}: {fields}." + " Pass them one by one: emit(a, b), not emit([a, b])." * packed
            )
        direct_tasks = self._direct_tasks[stream]
        if to is None and direct_tasks:
            raise WaterspoutError(f"Stream {stream!r} is direct, so emit needs to=, one of {sorted(direct_tasks)}.")
        if to is not None and to not in direct_tasks:
            raise WaterspoutError(
                f"Task {to!r} is no direct subscriber of stream {stream!r}. "
                + (f"Those are {sorted(direct_tasks)}." if direct_tasks else "Subscribe with .direct(), or drop to=.")
            )

    def _as_tuple(self, stream: str, values: tuple[Any, ...]) -> Tuple:
        return tuple_type(tuple(self.streams[stream]), Meta(self.plan.name, stream, self.id))(values)

    def crash(self, error: BaseException, doing: str, advice: str = "") -> None:
        who = f"{self.plan.kind.capitalize()} {self.plan.name!r} (task {self.id})"
        message = f"{who} failed {doing}:\n{failures.explain(error)}" + f"\n{advice}" * bool(advice)
        self.host.crash(Crashed(message, self.plan.name, self.id), error)

    def _crash_in_transit(self, error: BaseException, run: Run | None) -> None:
        what = "its tuples"
        if run is not None:
            what = failures.describe(self._as_tuple(run.stream, run.data[0]) if type(run.data) is list else run.data)
        self.crash(error, f"to send {what}")


def _own_copy(component: Any) -> Any:
    """A deep copy that shares no mutable class attribute with the other tasks either."""
    own = copy.deepcopy(component)
    for name in dir(type(own)):
        value = inspect.getattr_static(own, name)
        if not (name.startswith("__") or name in vars(own) or callable(value) or hasattr(type(value), "__get__")):
            # What can't be copied, such as a lock, is meant to be shared.
            with suppress(TypeError, copy.Error):
                if (fresh := copy.deepcopy(value)) is not value:
                    setattr(own, name, fresh)
    return own
