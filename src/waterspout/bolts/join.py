"""Joins two streams by key within a time bound."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from itertools import chain
from math import inf
from numbers import Real
from operator import itemgetter
from typing import Any, Literal, TypeAlias

from waterspout import Bolt, Input, TopologyError, Tuple, event_seconds
from waterspout.bolts.key_fields import check_keyed
from waterspout.bolts.pieces import check_definition
from waterspout.bolts.window_shapes import MOST_SECONDS
from waterspout.bolts.windowing import LATE, NO_TIME

_Entry: TypeAlias = list[Any]
"""A tuple's time, the values that results take from it, and whether it needs no result of its own (any more).

`keyed` holds each key's left and right entries, in order of time.
"""
_Layout: TypeAlias = tuple[int, Callable[[Any], Any], int | None, Callable[[Any], Any]]
"""For one class of tuples: its side, how to read the key, where the time stands, and how to read the kept values."""

_LEFT, _RIGHT = 0, 1
_SIDE_NAMES = "left", "right"
_TIME, _VALUES, _IS_SETTLED = 0, 1, 2
_time_of = itemgetter(_TIME)
# Times are floats, and their rounding must not decide about one that lies exactly on a bound.
_ROUNDING_SECONDS = 0.5e-6
_SLOTS, _LEAST_SLOT_SECONDS = 8, 0.001


class Join(Bolt):
    """Pairs tuples of its two inputs that have equal grouping keys and times at most `within` seconds apart.

    The first subscription is the left side. A result has the left fields, then the right ones without their key;
    a name that both have gets `_right`. A key with a None or NaN matches nothing.

    Args:
        how: With "left", a left tuple that finds no partner in time is emitted with None on the right.
        time: The field with the event time, or the left and the right one. Without it, arrival time counts.
        lag: How many seconds a tuple may be behind the watermark. A later one goes to the stream `late`, as
            `side` and `values`, or to the dead letters if nobody reads that.
    """

    passes_on = True
    needs_order_across_streams = False
    transient = ("_late_before", "_layouts", "_first_keys", "_agenda", "_keys_due")

    def __init__(
        self,
        within: float,
        *,
        how: Literal["inner", "left"] = "inner",
        time: str | tuple[str, str] | None = None,
        lag: float = 0,
    ) -> None:
        if how not in ("inner", "left"):
            raise TopologyError(f"Join needs how='inner' or 'left', not {how!r}.")
        for name, seconds in ("within", within), ("lag", lag):
            if not (isinstance(seconds, Real) and seconds >= 0):
                raise TopologyError(f"{name} of Join must be a number of seconds, 0 or more, not {seconds!r}.")
        self._within = within
        self._keeps_unmatched = how == "left"
        self._time_fields = (time, time) if isinstance(time, str) else time
        self._lag = lag
        self.tick_seconds = None if time else min(1, within or 1)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        if len(inputs) != 2:
            raise TopologyError("Join needs two inputs: .fields('left source', 'key').fields('right source', 'key').")
        left, right = inputs
        check_keyed(type(self).__name__, inputs)
        self._left = left.source, left.stream
        self._right_positions = [index for index, name in enumerate(right.fields) if name not in right.keys]
        fields = dict(left.types)
        for name in (right.fields[position] for position in self._right_positions):
            if (new_name := name + "_right" * (name in left.fields)) in fields:
                raise TopologyError(f"Join would emit two fields {new_name!r}. Rename {name!r} in {right.source!r}.")
            fields[new_name] = right.types[name]
        self.outputs = {"default": fields, LATE: {"side": str, "values": object}}
        if self._time_fields:
            if left.source == right.source and len(set(self._time_fields)) > 1:
                raise TopologyError(f"Two streams of {left.source!r} must have their time in fields of one name.")
            self.event_time = {left.source: self._time_fields[_LEFT], right.source: self._time_fields[_RIGHT]}

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        return dict(max(states, key=lambda state: state.get("closed", -inf)))

    def prepare(self) -> None:
        self._reach = self._within + _ROUNDING_SECONDS
        self._slot_seconds = max(self._within / _SLOTS, _LEAST_SLOT_SECONDS)
        self._late_before = self.state.get("closed", -inf) - _ROUNDING_SECONDS
        self._layouts: dict[type, _Layout] = {}
        self._first_keys: dict[int, Any] = {}
        self._agenda: list[float] = []
        """A heap of the times in `_keys_due`."""
        self._keys_due: dict[float, list[Any]] = {}
        self._take_up(_LEFT)
        self._take_up(_RIGHT)
        for key, sides in self.keyed.items():
            for entry in chain(*sides):
                self._plan_expiry(key, entry)
        if self._time_fields:
            # Until its first promise, subscribers would go by the newest time of its results.
            self.emit_watermark(self.state.get("closed", -MOST_SECONDS) - self._within)

    def execute(self, tup: Tuple) -> None:
        side, key_of, time_position, kept_of = self._layouts.get(type(tup)) or self._learn_layout(tup)
        values = tuple(tup)
        if time_position is None:
            time = self.context.now()
        elif (time := values[time_position]) is None or time != time:
            self.dead_letter(tup, NO_TIME)
            return
        elif (time := event_seconds(time)) < self._late_before:
            self._reject_late(tup, side)
            return
        key, entry = key_of(values), [time, kept_of(values), side == _RIGHT]
        if (sides := self.keyed.get(key)) is None:
            if _matches_nothing(key):
                self._settle(entry)
                return
            sides = self.keyed[key] = [], []
        elif others := sides[1 - side]:
            self._match(entry, side, others)
        insort(sides[side], entry, key=_time_of)
        self._plan_expiry(key, entry)

    def on_watermark(self, time: float) -> None:
        self._close(time - self._lag)
        self.emit_watermark(self.state["closed"] - self._within)

    def tick(self) -> None:
        self._close(self.context.now())

    def finish(self) -> None:
        # The entries stay, since a rerun may bring their partners.
        for lefts, _ in self.keyed.values() if self._keeps_unmatched else ():
            for entry in lefts:
                self._settle(entry)

    def _take_up(self, side: int) -> None:
        """Entries hold bare values, so `state` says what they are. Those of an earlier run get today's fields."""
        edge, other, name = self.context.inputs[side], self.context.inputs[1 - side], _SIDE_NAMES[side]
        fields = edge.fields if side == _LEFT else _picker(self._right_positions)(edge.fields)
        clock = f"the time in {self._time_fields[side]!r}" if self._time_fields else "arrival time"
        today = (edge.source, edge.stream), fields, clock
        old_source, old_fields, old_clock = self.state.get(name, today)
        self.state[name] = today
        if not (entries := [entry for sides in self.keyed.values() for entry in sides[side]]):
            return
        if old_source == (other.source, other.stream):
            check_definition(f"{name} tuples from {_spelled(other)}", f"{name} tuples from {_spelled(edge)}")
        check_definition(f"{name} tuples by {old_clock}", f"{name} tuples by {clock}")
        if not set(fields) <= set(old_fields):
            check_definition(f"{name} tuples with the fields {old_fields}", f"the fields {fields}")
        # Older checkpoints have no names.
        if (width := len(entries[0][_VALUES])) != len(old_fields):
            check_definition(f"{name} tuples of {width} values", f"the fields {fields}")
        if fields != old_fields:
            pick = _picker([old_fields.index(field) for field in fields])
            for entry in entries:
                entry[_VALUES] = pick(entry[_VALUES])

    def _match(self, entry: _Entry, side: int, others: list[_Entry]) -> None:
        first = bisect_left(others, entry[_TIME] - self._reach, key=_time_of)
        for other in others[first : bisect_right(others, entry[_TIME] + self._reach, key=_time_of)]:
            left, right = (entry, other) if side == _LEFT else (other, entry)
            left[_IS_SETTLED] = True
            self.emit(*left[_VALUES], *right[_VALUES])

    def _plan_expiry(self, key: Any, entry: _Entry) -> None:
        """An entry that may yet be emitted alone is due on time. The others only take memory, and go in bulk."""
        due_at = entry[_TIME]
        if entry[_IS_SETTLED] or not self._keeps_unmatched:
            due_at = (due_at // self._slot_seconds + 1) * self._slot_seconds
        if (keys := self._keys_due.get(due_at)) is None:
            keys = self._keys_due[due_at] = []
            heappush(self._agenda, due_at)
        keys.append(key)

    def _close(self, time: float) -> None:
        """No tuple before `time` will be taken, so those that only such a tuple could match can go."""
        closed = self.state["closed"] = max(time, self.state.get("closed", -inf))
        self._late_before = closed - _ROUNDING_SECONDS
        horizon, keys = closed - self._reach, []
        while self._agenda and self._agenda[0] < horizon:
            keys += self._keys_due.pop(heappop(self._agenda))
        for key in dict.fromkeys(keys):
            if (sides := self.keyed.get(key)) is not None:
                self._expire(key, sides, horizon)

    def _expire(self, key: Any, sides: tuple[list[_Entry], list[_Entry]], horizon: float) -> None:
        lefts, rights = sides
        expired = bisect_left(lefts, horizon, key=_time_of)
        for entry in lefts[:expired] if self._keeps_unmatched else ():
            self._settle(entry)
        del lefts[:expired], rights[: bisect_left(rights, horizon, key=_time_of)]
        if not (lefts or rights):
            del self.keyed[key]

    def _settle(self, entry: _Entry) -> None:
        if self._keeps_unmatched and not entry[_IS_SETTLED]:
            entry[_IS_SETTLED] = True
            self.emit(*entry[_VALUES], *[None] * len(self._right_positions))

    def _reject_late(self, tup: Tuple, side: int) -> None:
        self.context.count("late")
        if self.context.subscribers_of(LATE):
            self.emit(_SIDE_NAMES[side], tup._asdict(), stream=LATE)
        else:
            self.dead_letter(tup, f"late for the join, by more than its lag of {self._lag:g} s")

    def _learn_layout(self, tup: Tuple) -> _Layout:
        side = _LEFT if tup.meta[:2] == self._left else _RIGHT
        edge = self.context.inputs[side]
        time_position = edge.fields.index(self._time_fields[side]) if self._time_fields else None
        kept_of = _picker(self._right_positions) if side == _RIGHT else tuple
        if side not in self._first_keys:
            self._first_keys[side] = edge.key_getter()(tup)
            if len(self._first_keys) == 2 and _differ_in_kind(*self._first_keys.values()):
                self.log.warning(
                    "The left keys are like %.100r and the right ones like %.100r, and text matches only text. "
                    "Convert one side.",
                    self._first_keys[_LEFT],
                    self._first_keys[_RIGHT],
                )
        return self._layouts.setdefault(type(tup), (side, edge.key_getter(), time_position, kept_of))


def _picker(positions: Sequence[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """`itemgetter`, which gives a tuple of no or one position too."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _spelled(edge: Input) -> str:
    return f"{edge.source!r} (stream {edge.stream!r})"


def _differ_in_kind(one: Any, other: Any) -> bool:
    if type(one) is type(other) is tuple:
        return any(map(_differ_in_kind, one, other))
    return one is not None and other is not None and isinstance(one, str) != isinstance(other, str)


def _matches_nothing(key: Any) -> bool:
    return any(map(_matches_nothing, key)) if type(key) is tuple else key is None or key != key
