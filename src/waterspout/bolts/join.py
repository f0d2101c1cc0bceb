"""Joins two streams by key within a time bound."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from itertools import count
from math import inf
from operator import itemgetter
from typing import Any, Literal

from waterspout import Bolt, Input, TopologyError, Tuple, event_seconds
from waterspout.bolts.key_fields import key_getters

_LEFT, _RIGHT = 0, 1
_time_of = itemgetter(0)


class Join(Bolt):
    """Pairs tuples of its two inputs that have equal grouping keys and times at most `within` seconds apart.

    The first subscription is the left side. A result has the left fields, then the right ones without their key;
    a name that both have gets `_right`. A key with a None matches nothing, as in SQL.

    Args:
        how: With "left", a left tuple that finds no partner in time is emitted with None on the right.
        time: The field with the event time, or the left and the right one. Without it, arrival time counts.
        lag: How many seconds a tuple may be behind the watermark. A later one goes to the stream `late`, as
            `side` and `values`, or to the dead letters if nobody reads that.
    """

    transient = ("_expiries",)

    def __init__(
        self,
        within: float,
        *,
        how: Literal["inner", "left"] = "inner",
        time: str | tuple[str, str] | None = None,
        lag: float = 0,
    ) -> None:
        if how not in ("inner", "left") or within < 0 or lag < 0:
            raise TopologyError(f"Join needs how='inner' or 'left', and no negative time: {how!r}, {within}, {lag}.")
        self._within = within
        self._keeps_unmatched = how == "left"
        self._time_fields = (time, time) if isinstance(time, str) else time
        self._lag = lag
        self.tick_seconds = None if time else min(1, within or 1)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        if len(inputs) != 2:
            raise TopologyError("Join needs two inputs: .fields('left source', 'key').fields('right source', 'key').")
        left, right = inputs
        self._key_of = key_getters(type(self).__name__, inputs)
        self._left = left.source, left.stream
        self._right_positions = [index for index, name in enumerate(right.fields) if name not in right.keys]
        fields = left.types | {
            name + "_right" * (name in left.fields): kind
            for name, kind in right.types.items()
            if name not in right.keys
        }
        self.outputs = {"default": fields, "late": {"side": str, "values": object}}
        if self._time_fields:
            if left.source == right.source and len(set(self._time_fields)) > 1:
                raise TopologyError(f"Two streams of {left.source!r} must have their time in fields of one name.")
            self.event_time = {left.source: self._time_fields[_LEFT], right.source: self._time_fields[_RIGHT]}

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        return {"closed": max(state.get("closed", -inf) for state in states)}

    def prepare(self) -> None:
        # `keyed` holds each key's two sides, as lists of [time, values, is_settled] in order of time.
        self._order = count()
        self._expiries = [
            (entry[0], next(self._order), key) for key, sides in self.keyed.items() for side in sides for entry in side
        ]
        heapq.heapify(self._expiries)

    def execute(self, tup: Tuple) -> None:
        side = _LEFT if tup.meta[:2] == self._left else _RIGHT
        time = event_seconds(tup[self._time_fields[side]]) if self._time_fields else self.context.now()
        key = self._key_of[tup.meta[:2]](tup)
        values = tuple(tup)
        if side == _RIGHT:
            values = tuple([values[index] for index in self._right_positions])
        entry = [time, values, side == _RIGHT]
        if self._time_fields and time < self.state.get("closed", -inf):
            self._reject_late(tup, side)
        elif key is None or (isinstance(key, tuple) and None in key):
            self._settle(entry)
        else:
            self._match_and_keep(key, side, entry)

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

    def _match_and_keep(self, key: Any, side: int, entry: list[Any]) -> None:
        sides = self.keyed.setdefault(key, ([], []))
        time, others = entry[0], sides[1 - side]
        first = bisect_left(others, time - self._within, key=_time_of)
        for other in others[first : bisect_right(others, time + self._within, key=_time_of)]:
            left, right = (entry, other) if side == _LEFT else (other, entry)
            left[2] = True
            self.emit(*left[1], *right[1])
        insort(sides[side], entry, key=_time_of)
        heapq.heappush(self._expiries, (time, next(self._order), key))

    def _close(self, time: float) -> None:
        """No tuple before `time` will be taken, so those that only such a tuple could match can go."""
        self.state["closed"] = max(time, self.state.get("closed", -inf))
        horizon = self.state["closed"] - self._within
        while self._expiries and self._expiries[0][0] < horizon:
            key = heapq.heappop(self._expiries)[2]
            for entries in (sides := self.keyed.get(key, ())):
                expired = bisect_left(entries, horizon, key=_time_of)
                for entry in entries[:expired]:
                    self._settle(entry)
                del entries[:expired]
            if sides and not any(sides):
                del self.keyed[key]

    def _settle(self, entry: list[Any]) -> None:
        if self._keeps_unmatched and not entry[2]:
            entry[2] = True
            self.emit(*entry[1], *[None] * len(self._right_positions))

    def _reject_late(self, tup: Tuple, side: int) -> None:
        if self.context.subscribers_of("late"):
            self.emit("left" if side == _LEFT else "right", tup._asdict(), stream="late")
        else:
            self.dead_letter(tup, f"late for the join, by more than its lag of {self._lag:g} s")
