"""Windows on columns: the aggregate's measures, for each key and window."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from waterspout import BatchBolt, Input, TopologyError, WaterspoutError
from waterspout.bolts.measures import Measure, check_measures
from waterspout.bolts.window_shapes import MICROS, MOST_SECONDS, Shape
from waterspout.bolts.windowing import LATE, NO_TIME, Windowing

if TYPE_CHECKING:
    from polars import DataFrame, Series

_BOUNDS = ("start", "end")


class WindowAggregate(Windowing, BatchBolt):
    """Emits the key fields, `start`, `end` and the measures of each window as it closes.

        per_minute = WindowAggregate(Tumbling(seconds=60, time="seen", lag=5), views=Count())
        topology.bolt("minutes", per_minute).fields("views", "page")

    Late tuples go to the stream "late" as they came, which is why it doesn't combine them before the shuffle.
    """

    adds_up = True

    def __init__(self, window: Shape, /, **measures: Measure) -> None:
        self.window = window
        self.measures = measures

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        super().bind_inputs(inputs)
        if clashes := set(self._keys) & set(_BOUNDS):
            raise TopologyError(f"WindowAggregate emits a field {min(clashes)!r} of its own. Rename that key field.")
        fields = check_measures("WindowAggregate", self.measures, inputs, (*self._keys, *_BOUNDS))
        self.outputs = {"default": fields, LATE: self._late_fields}
        self.needs_order_across_streams = self.window.by_count
        self._keys_of = {(edge.source, edge.stream): edge.keys for edge in inputs}

    def prepare(self) -> None:
        from waterspout.bolts.totals.by_window import totals_for

        super().prepare()
        self._windows = totals_for(self.window, self._keys, self.measures)
        for name, store in self._windows.stores.items():
            self.context.keep(name, store)

    def execute(self, batch: DataFrame) -> None:
        import polars as pl

        from waterspout.bolts.totals.partials import to_partials

        keys = self._keys_of[batch.meta[:2]]  # type: ignore[attr-defined]
        if self.window.time is None:
            micros = pl.repeat(self._now_micros(), len(batch), dtype=pl.Int64, eager=True)
        else:
            batch, micros = self._on_time(batch, self._event_micros(batch.get_column(self.window.time)))
        if len(batch):
            self._send(self._windows.add(to_partials(batch, keys, self._windows.totals.parts), micros.to_numpy()))

    def _emit_open_windows(self) -> None:
        self._send(self._windows.open_results())

    def _close_until(self, horizon: int) -> None:
        self._send(self._windows.close_until(horizon))

    def _event_micros(self, times: Series) -> Series:
        import polars as pl

        if times.dtype in (pl.Date, pl.Datetime):
            self._progress.time_type = pl.Datetime("us", getattr(times.dtype, "time_zone", None))
            return times.dt.epoch("us")
        if not (times.dtype.is_numeric() or times.dtype == pl.Null):
            raise WaterspoutError(f"Field {times.name!r} holds {times.dtype} values, which are no event times.")
        seconds = times.cast(pl.Float64).fill_nan(None)
        if len(beyond := seconds.filter(seconds.abs() > MOST_SECONDS)):
            raise self._out_of_range(beyond[0])
        return times.cast(pl.Int64) * MICROS if times.dtype.is_integer() else (seconds * MICROS).round().cast(pl.Int64)

    def _on_time(self, batch: DataFrame, micros: Series) -> tuple[DataFrame, Series]:
        """Passes on the tuples that are late or have no time, and returns the others."""
        import polars as pl

        is_on_time = micros >= self._progress.horizon
        if is_on_time.all() and not micros.has_nulls():
            return batch, micros
        for row in batch.filter(micros.is_null()).iter_rows(named=True):
            self.dead_letter(row, NO_TIME)
        late = batch.filter(~is_on_time)
        self.context.count("late", len(late))
        if self._has_late_subscribers:
            missing = [field for field in self._late_fields if field not in late]
            self.emit_batch(late.with_columns(pl.lit(None).alias(field) for field in missing), stream=LATE)
        else:
            for row in late.iter_rows(named=True):
                self._dead_letter_late(row)
        return batch.filter(is_on_time), micros.filter(is_on_time)

    def _send(self, frames: Iterable[DataFrame]) -> None:
        import polars as pl

        from waterspout import key_hashes

        for frame in frames:
            bounds = [frame.get_column(name) for name in _BOUNDS]
            if self._checks_reports:
                keys = key_hashes(frame, self._keys).tolist() if self._keys else [0] * len(frame)
                self._check_first_reports(zip(keys, *bounds, strict=True))
            if (time_type := self._progress.time_type) is not None:
                bounds = [column.cast(time_type) for column in bounds]
            elif not self.window.by_count:
                bounds = [pl.Series(column.name, column.to_numpy() / MICROS) for column in bounds]
            self.emit_batch(frame.with_columns(bounds))
