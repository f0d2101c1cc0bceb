"""The most frequent keys of the last so many seconds."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from waterspout import Bolt, Grouping, Input, TopologyError, Tuple, canonical_key, suggest
from waterspout.bolts.key_fields import key_getters
from waterspout.bolts.pieces import check_definition

Ranking = list[tuple[Any, float]]


class RollingTopN(Bolt):
    """Counts each grouping key over the last `seconds`, in steps of `every` seconds of processing time.

    At each step, and at the end of input, it emits a changed `ranking`: up to `n` pairs of key and count, highest
    first. With `weight` it sums that field instead. Each task ranks its own keys: `MergeRankings` joins several.
    """

    outputs = {"ranking": object}
    emits_updates = ("default",)
    adds_up = True
    needs_order_across_streams = False
    transient = ("_totals", "_keys_by_slot", "_emitted")

    def __init__(self, n: int, seconds: float, *, every: float = 1, weight: str | None = None) -> None:
        if n < 1 or not 0 < every <= seconds:
            raise TopologyError(f"RollingTopN needs n >= 1 and 0 < every <= seconds, not {n}, {every} and {seconds}.")
        self.tick_seconds = self._every = every
        self._n = n
        self._seconds = seconds
        self._weight = weight

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        self._key_of = key_getters(type(self).__name__, inputs)
        for source in inputs:
            if self._weight not in (None, *source.fields):
                hint = suggest(str(self._weight), source.fields)
                raise TopologyError(f"The weight {self._weight!r} is no field of {source.source!r}. {hint}")

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        return dict(states[0])

    def prepare(self) -> None:
        measure = "counts" if self._weight is None else f"sums of {self._weight!r}"
        if self.keyed:
            check_definition(self.state.get("measure", measure), measure)
        self.state["measure"] = measure
        # `keyed` holds each key's count per slot, by the slot's end time. The rest follows from that.
        self._totals: dict[Any, float] = {}
        self._keys_by_slot: dict[float, list[Any]] = defaultdict(list)
        self._emitted: Ranking | None = None
        for key, counts in self.keyed.items():
            self._totals[key] = sum(counts.values())
            for slot in counts:
                self._keys_by_slot[slot].append(key)

    def execute(self, tup: Tuple) -> None:
        amount = 1 if self._weight is None else tup[self._weight]
        if amount is None or amount != amount:
            return
        key = canonical_key(self._key_of[tup.meta[:2]](tup))
        slot = (self.context.now() // self._every + 1) * self._every
        total = self._totals.get(key, 0) + amount
        if (counts := self.keyed.get(key)) is None:
            counts = self.keyed[key] = {}
        if slot not in counts:
            self._keys_by_slot[slot].append(key)
        counts[slot] = counts.get(slot, 0) + amount
        self._totals[key] = total

    def tick(self) -> None:
        for slot in [slot for slot in self._keys_by_slot if slot <= self.context.now() - self._seconds]:
            for key in self._keys_by_slot.pop(slot):
                counts = self.keyed[key]
                del counts[slot]
                self._totals[key] = sum(counts.values())
                if not counts:
                    del self.keyed[key], self._totals[key]
        if (ranking := _highest(self._n, self._totals.items())) != self._emitted:
            self._emitted = ranking
            self.emit(ranking)

    def finish(self) -> None:
        self.tick()


class MergeRankings(Bolt):
    """Joins the rankings of a `RollingTopN`'s tasks into one of `n` pairs. Subscribe with `.global_()`."""

    outputs = {"ranking": object}
    emits_updates = ("default",)
    # After a restart every task emits its ranking again.
    transient = ("_latest", "_emitted")

    def __init__(self, n: int) -> None:
        self._n = n
        self._latest: dict[int, Ranking] = {}
        self._emitted: Ranking | None = None

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        if len(inputs) > 1 or inputs[0].grouping is not Grouping.GLOBAL or inputs[0].fields != ("ranking",):
            raise TopologyError("MergeRankings reads one RollingTopN, with .global_(its name).")

    def execute(self, tup: Tuple) -> None:
        self._latest[tup.meta.task] = tup.ranking
        if len(self._latest) < len(self.context.tasks_of(tup.meta.component)):
            return
        pairs = [pair for ranking in self._latest.values() for pair in ranking]
        if (ranking := _highest(self._n, pairs)) != self._emitted:
            self._emitted = ranking
            self.emit(ranking)


def _highest(n: int, pairs: Collection[tuple[Any, float]]) -> Ranking:
    """Ties go by the key's text, so that the order doesn't depend on the tasks."""
    least = min(heapq.nlargest(n, (count for _, count in pairs)), default=0)
    return heapq.nsmallest(n, (pair for pair in pairs if pair[1] >= least), key=lambda pair: (-pair[1], str(pair[0])))
