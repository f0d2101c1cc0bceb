"""Running totals by key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from waterspout import BatchBolt, Input, TopologyError
from waterspout.bolts.key_fields import check_keys_meet, key_fields
from waterspout.bolts.measures import Measure, check_measures

if TYPE_CHECKING:
    from polars import DataFrame

    from waterspout.bolts.key_table import Rows

FINAL = "final"


class Aggregate(BatchBolt):
    """Keeps measures for each key of its fields grouping, or for all tuples under a global grouping.

        topology.bolt("days", Aggregate(pv=Count(), uv=Distinct("session"))).fields("views", "day")

    Both streams carry the key fields and then the measures:

    - default: the totals so far of the keys that got input, at every tick and checkpoint.
    - "final": the totals of all keys at the end of input, in a rerun too.
    """

    tick_seconds = 0.5
    adds_up = True
    needs_order_across_streams = False
    emits_updates = ("default",)

    def __init__(self, /, **measures: Measure) -> None:
        self.measures = measures

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        self._keys = key_fields("Aggregate", inputs)
        fields = check_measures("Aggregate", self.measures, inputs, self._keys)
        self.outputs = {"default": fields, FINAL: fields}

    def combine_before_shuffle(self, batch: DataFrame, source: Input) -> DataFrame:
        from waterspout.bolts.totals.partials import combined, parts_of, to_partials

        parts = parts_of(self.measures.values())
        return combined(to_partials(batch, source.keys, parts), parts)

    def prepare(self) -> None:
        from waterspout.bolts.totals.by_key import Totals

        check_keys_meet(self.context)
        if self.context.run_name is not None and (adders := self.context.adders_of(FINAL)):
            raise TopologyError(
                f"Stream {FINAL!r} carries totals, so {adders[0]!r} would count a key again in each rerun under this "
                "name. Give it the original tuples, or store each total in place of the last."
            )
        self._totals = Totals(self._keys, self.measures, removable=False)
        self.context.keep("totals", self._totals)
        self._is_watched = self.context.is_read("default")

    def execute(self, batch: DataFrame) -> None:
        from waterspout.bolts.totals.partials import KEY

        hashes = batch.get_column(KEY).to_numpy()
        rows = self._totals.add(batch, hashes, hashes)
        if self._is_watched:
            self._totals.unsent[rows] = True

    def tick(self) -> None:
        self.flush()

    def flush(self) -> None:
        if self._is_watched:
            rows = self._totals.unsent.nonzero()[0]
            self._totals.unsent[rows] = False
            self._send(rows, "default")

    def finish(self) -> None:
        if self.context.is_read(FINAL):
            if not self._keys and self.context.task_index == 0:
                self._totals.add_keyless_row()
            self._send(self._totals.table.rows(), FINAL)

    def _send(self, rows: Rows, stream: str) -> None:
        for _, frame in self._totals.results(rows):
            self.emit_batch(frame, stream=stream)
