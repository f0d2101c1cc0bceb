"""A running bolt: its emits, its keyed state, and the anchoring and acking of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any

from waterspout.core import anchors as anchoring
from waterspout.core.anchors import Anchor, Ticket
from waterspout.core.keys import key_group
from waterspout.core.watermarks import Trail
from waterspout.model.canonical import canonical_key
from waterspout.model.components import Bolt, Transactional
from waterspout.model.errors import Failed, StateError, WaterspoutError
from waterspout.model.groupings import Grouping
from waterspout.model.state import ExpiringKeyed, Keyed
from waterspout.model.streams import DEFAULT_STREAM
from waterspout.model.tuples import Meta, Tuple
from waterspout.runtime import failures
from waterspout.runtime.bolt_outbox import BoltOutbox
from waterspout.runtime.keeper import Inheritance
from waterspout.runtime.task import Task

if TYPE_CHECKING:
    from waterspout.runtime.executor import Executor

MOST_HELD_INPUTS = 1_000_000
_KEYED = "keyed"


class BoltTask(Task[Bolt, BoltOutbox]):
    outbox_type = BoltOutbox

    def __init__(self, executor: Executor[Any], task: int) -> None:
        super().__init__(executor, task)
        self.outbox.needs_checkpoint = self._needs_checkpoint
        self.keyed: Keyed | None = None
        self.restored_inputs: list[tuple[Meta, Any]] = []
        """Rows and frames that were held at the restored checkpoint."""
        self.emit = self._compile_emit()
        if type(self.component).emit is Bolt.emit:
            vars(self.component)["emit"] = self.emit
        self._held: dict[int, Any] = {}
        """Un-acked inputs that no spout would replay."""
        self._input_fields = {(edge.source, edge.stream): edge.fields for edge in self.plan.inputs}
        self._key_edges = {
            (edge.source, edge.stream): edge for edge in self.plan.inputs if edge.grouping is Grouping.FIELDS
        }
        self._key_getters: dict[type, Callable[[Any], Any]] = {}
        self._batch_keys: tuple[Any, set[Any]] = None, set()

    def execute_all(
        self, inputs: Iterable[Any], anchors: list[Any] | None, tickets: list[Any] | None, at: float
    ) -> None:
        """Executes tuples, or frames, that arrived at time `at`."""
        outbox, execute = self.outbox, self.component.execute
        inputs, tickets = self._received(inputs, tickets, at)
        remaining: Iterator[Any] = iter(inputs) if tickets is None else zip(inputs, anchors or (), tickets, strict=True)
        ack, ticket = outbox.acked.append, None
        outbox.plain_width = -1
        while True:
            try:
                if tickets is None:
                    for self.current in remaining:
                        execute(self.current)
                else:
                    for self.current, outbox.anchor, ticket in remaining:
                        execute(self.current)
                        ack(ticket)
                break
            except Exception as error:
                self._absorb(error, ticket)
        self.current = outbox.anchor = None
        outbox.plain_width = -1

    def follow(self, trail: Trail) -> None:
        """Notes the trail of the inputs that are executed next."""
        self.outbox.follow(trail)

    def await_calls(self, seconds: float | None) -> bool:
        """Lets async calls go on for this long, or with None to their end. Returns whether any are left."""
        return False

    def close(self) -> None:
        """Runs after `cleanup`."""

    def emit_batch(self, frame: Any, anchors: Iterable[Any] | None, stream: str, to: int | None) -> None:
        self._emit_frame(frame, self._current_anchor() if anchors is None else self._anchor_to(anchors), stream, to)

    def ack(self, held: Any) -> None:
        if not self.component.auto_ack and (hold := self._release(held)):
            ticket, received_at = hold
            if ticket is not None:
                self.outbox.acked.append(ticket)
            stats = self.stats
            stats.acked += 1 if isinstance(held, Tuple) else len(held)
            if len(stats.latencies) < 8 or not stats.acked % 64:
                stats.sample("process", self.host.clock() - received_at, 1)

    def fail(self, held: Any, reason: str) -> None:
        if self.component.auto_ack:
            anchor = self._anchor_to([held])
        elif hold := self._release(held):
            anchor = None if hold[0] is None else anchoring.anchor_of(hold[0])
        else:
            return
        self.stats.failed += 1 if isinstance(held, Tuple) else len(held)
        reason = f"failed in {self.plan.name!r}" + f": {reason}" * bool(reason)
        if anchor is None:
            self._dead_letter_all(held, reason)
        else:
            self.outbox.failed.append((reason, anchor))

    def extend_timeout(self, held: Any) -> None:
        if (anchor := self._anchor_to([held])) is not None:
            self.outbox.extended.append(anchor)
            self.outbox.set_timer()

    def open_keyed(self) -> Keyed:
        if not self._key_edges:
            source = self.plan.inputs[0]
            raise WaterspoutError(
                f"self.keyed needs a fields grouping, such as .fields({source.source!r}, {source.fields[0]!r}). "
                "For state that belongs to the task, use self.state."
            )
        if (seconds := self.component.keyed_expiry) is None:
            self.keyed = Keyed(self._admit, key_group)
        else:
            self.keyed = ExpiringKeyed(self._admit, key_group, seconds, self.host.wall_clock)
        self.context.keep(_KEYED, self.keyed)
        return self.keyed

    def expire_keys(self) -> None:
        if self.keyed is not None:
            self.keyed.expire()

    def snapshot(self, epoch: int) -> Any:
        if self.keyed is not None and self.keeper is None:
            self.keyed.snapshot(full=False)  # Nothing is stored, but its record of changes mustn't pile up.
        return super().snapshot(epoch)

    def _current_anchor(self) -> Anchor | None:
        return self.outbox.anchor

    def _needs_checkpoint(self) -> bool:
        if (self.dead_letters and self.keeper) or isinstance(self.component, Transactional):
            return True
        return self.keeper is not None and (self.touches_state or self.keeper.has_stores)

    def _in_flight(self) -> dict[str, Any]:
        held = [(tuple(one.meta), tuple(one) if isinstance(one, Tuple) else one) for one in self._held.values()]
        return {"held": held, "held_fields": self._input_fields if held else {}}

    def _take_up(self, inheritance: Inheritance) -> None:
        if self.keeper and _KEYED in self.keeper.stored_names:
            vars(self.component)["keyed"] = self.open_keyed()
        for index, part in inheritance.parts.items():
            for meta, data in ((Meta(*meta), data) for meta, data in part.get("held", ())):
                data = self._with_current_fields(meta, data, part.get("held_fields", {}).get(meta[:2]))
                if inheritance.rescaled and meta[:2] in self._key_edges:
                    data = self._own_part(meta, data)
                elif index % self.context.task_count != self.context.task_index:
                    continue
                if len(data):
                    self.restored_inputs.append((meta, data))

    def _with_current_fields(self, meta: Meta, data: Any, stored: tuple[str, ...] | None) -> Any:
        """A held row or frame, whose sender may have changed its fields since. Older checkpoints have no `stored`."""
        if (fields := self._input_fields.get(meta[:2])) is None:
            raise WaterspoutError(f"It held tuples from {meta.component!r}, which it no longer subscribes to.")
        is_row = isinstance(data, tuple)
        stored = stored if is_row else tuple(data.columns)
        if stored == fields or (stored is None and len(data) == len(fields)):
            return data
        if stored is None or not set(fields) <= set(stored):
            raise StateError(
                f"It held tuples from {meta.component!r} with the fields {stored or f'of {data!r:.100}'}, but that "
                f"now emits {fields}. Put the old fields back, or start from nothing with `waterspout forget NAME`."
            )
        return tuple(data[stored.index(name)] for name in fields) if is_row else data[list(fields)]

    def _own_part(self, meta: Meta, data: Any) -> Any:
        edge, groups = self._key_edges[meta[:2]], self.context.key_groups
        if isinstance(data, tuple):
            return data if key_group(edge.key_getter()(data)) in groups else ()
        from waterspout.core.key_columns import key_groups, key_hashes

        found = key_groups(key_hashes(data, edge.keys))
        return data.filter((found >= groups.start) & (found < groups.stop))

    def _admit(self, key: Any) -> None:
        """Lets `keyed` create an entry only where the key's future tuples will find it."""
        current = self.current
        if (key_of := self._key_getters.get(type(current))) and key_of(current) == key:
            return
        # Tuples that were held or buffered are counted later, and all that we can check then is the key's task.
        if (current is None or not self.component.auto_ack) and key_group(key) in self.context.key_groups:
            return
        if current is None or (edge := self._key_edges.get(current.meta[:2])) is None:
            raise WaterspoutError(
                f"self.keyed can't get the new key {key!r:.100}, which is no key of a fields-grouped input of this "
                "task. For anything else use self.state."
            )
        if isinstance(current, Tuple):
            own_key = self._key_getters.setdefault(type(current), edge.key_getter())(current)
            if key in [canonical_key(own_key)]:
                key_group(key)  # Refuses a key that could not follow a rescale.
                return
            expected = f"this tuple's is {own_key!r:.100}"
        else:
            if self._batch_keys[0] is not current:
                from waterspout.core.key_columns import distinct_keys

                self._batch_keys = current, set(map(canonical_key, distinct_keys(current, edge.keys)))
            if key in self._batch_keys[1]:
                return
            expected = "this batch has no such key"
        raise WaterspoutError(
            f"self.keyed can't get the new key {key!r:.100}: it is keyed by ({', '.join(edge.keys)}), and {expected}. "
            "Nest other keys inside the value, or group by them."
        )

    def _received(self, inputs: Iterable[Any], tickets: list[Any] | None, at: float) -> tuple[Iterable[Any], Any]:
        """The inputs, and the tickets that are ours to hand in. With manual acks each input carries its own."""
        if self.settings.debug:
            inputs = map(self._logged, inputs)
        if self.component.auto_ack:
            return inputs, tickets
        return map(self._hold, inputs, tickets or repeat(None), repeat(at)), None

    def _hold(self, held: Any, ticket: Ticket | None, received_at: float) -> Any:
        held._hold = ticket, received_at
        if ticket is None and self.keeper:
            self._held[id(held)] = held
            if len(self._held) > MOST_HELD_INPUTS:
                raise WaterspoutError(
                    f"It holds over {MOST_HELD_INPUTS:,} inputs, which every checkpoint must store. "
                    "With auto_ack = False, call self.ack(tup) or self.fail(tup) for each input."
                )
        return held

    def _release(self, held: Any) -> tuple[Ticket | None, float] | None:
        try:
            hold: tuple[Ticket | None, float] | None = held._hold
        except AttributeError:
            raise WaterspoutError(f"ack and fail take an input as `execute` got it, not {held!r:.100}.") from None
        held._hold = None
        self._held.pop(id(held), None)
        return hold

    def _anchor_to(self, inputs: Iterable[Any]) -> Anchor | None:
        if hasattr(type(inputs), "meta") or not isinstance(inputs, Iterable):
            raise WaterspoutError("anchors takes a list of inputs: anchors=[tup].")
        anchors = []
        for held in inputs:
            if self.component.auto_ack and held is self.current:
                anchor = self._current_anchor()
            elif hold := getattr(held, "_hold", None):
                anchor = None if hold[0] is None else anchoring.anchor_of(hold[0])
            else:
                raise WaterspoutError(
                    f"{held!r:.100} is no input that this task still holds. Ack an input after its last use; "
                    "to hold it past `execute`, set auto_ack = False."
                )
            if anchor is not None:
                anchors.append(anchor)
        return anchoring.joined(anchors)

    def _absorb(self, error: Exception, ticket: Ticket | None) -> None:
        """Fails or dead-letters the current input, whose `execute` raised, or raises again to stop the run."""
        current = self.current
        if isinstance(error, Failed):
            self.fail(current, str(error))
            return
        if self.component.on_error != "skip":
            raise error
        details = "" if self.is_quiet else f"{failures.describe(current)}\n{failures.explain(error)}"
        self._dead_letter_all(current, f"{type(error).__name__}: {error}", details)
        self.stats.failed += 1 if isinstance(current, Tuple) else len(current)
        # A dead letter is the end of the matter: a replay would only raise again.
        if not self.component.auto_ack and (hold := self._release(current)):
            ticket = hold[0]
        if ticket is not None:
            self.outbox.acked.append(ticket)

    def _dead_letter_all(self, held: Any, reason: str, details: str = "") -> None:
        for value in [held] if isinstance(held, Tuple) else held.iter_rows(named=True):
            self.dead_letter(value, reason, details)

    def _logged(self, received: Any) -> Any:
        self.log.debug("execute from %r: %r", received.meta.component, received)
        return received

    def _compile_emit(self) -> Callable[..., Any]:
        outbox = self.outbox
        rows, row_anchors = outbox.rows, outbox.anchors

        def emit_any(
            values: tuple[Any, ...],
            options: dict[str, Any],
            /,
            *,
            stream: str = DEFAULT_STREAM,
            anchors: Iterable[Any] | None = None,
            to: int | None = None,
            return_tasks: bool = False,
        ) -> Any:
            if anchors is None:
                return self._emit(values, self._current_anchor(), stream, to, return_tasks, options)
            return self._emit(values, self._anchor_to(anchors), stream, to, return_tasks, None)

        def emit(*values: Any, **options: Any) -> Any:
            if len(values) != outbox.plain_width or options != outbox.plain_options:
                return emit_any(values, options, **options)
            if outbox.tracked:
                row_anchors.append(outbox.anchor)
            rows.append(values)
            if len(rows) >= outbox.limit:
                outbox.spill()
            return None

        emit_any.__qualname__ = "Bolt.emit"
        return emit
