"""A Kafka topic as a log. A message holds one line or several, and each partition is read as a file of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from waterspout.connectors import KafkaSpout
from waterspout.traffic.formats import OUTPUTS, PERCENT_ENCODE, ReadOptions

if TYPE_CHECKING:
    from polars import DataFrame

    from waterspout.traffic.columns import Column
    from waterspout.traffic.formats.emitter import Emitter

_LONGEST_LINE_BYTES = 1 << 20


class LogTopic(KafkaSpout):
    outputs = OUTPUTS

    def __init__(self, servers: str, topic: str, options: ReadOptions, follow: bool, patience_lines: int) -> None:
        super().__init__(servers, topic, format="bytes", fields="line", metadata=("partition", "offset"), follow=follow)
        self.options, self.patience_lines = options, patience_lines

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        merged = super().rescale_state(states)
        notes = {partition: kept for state in states for partition, kept in state.get("notes", {}).items()}
        return merged | {
            "notes": {partition: notes[partition] for _, partition in merged["offsets"] if partition in notes}
        }

    def open(self) -> None:
        from waterspout.traffic.formats.emitter import Emitter

        super().open()
        self._emitter: Emitter = Emitter(self, self.options)

    def emit_messages(self, frame: DataFrame) -> None:
        for (partition,), messages in frame.drop_nulls().partition_by("partition", as_dict=True).items():
            self._emit_partition(partition, messages)

    def done(self) -> None:
        self._emitter.finish()
        super().done()

    def _emit_partition(self, partition: int, messages: DataFrame) -> None:
        import numpy as np
        import polars as pl

        source = f"kafka://{self.servers}/{self.topics[0]} partition {partition}"
        reader = self._emitter.reader(source, self.state.setdefault("notes", {}).setdefault(partition, {}))
        is_long = pl.col("line").bin.size() > _LONGEST_LINE_BYTES
        for line, offset in messages.filter(is_long).select("line", "offset").iter_rows():
            self._emitter.reject_long_line(reader, offset, line[:1024])
        messages = messages.filter(~is_long)
        texts = [
            line.decode(self.options.encoding, PERCENT_ENCODE).removesuffix("\n") for line in messages["line"].to_list()
        ]
        data = "\n".join([*texts, ""]).encode()

        def offsets(rows: Column) -> Column:
            return np.repeat(messages["offset"].to_numpy(), [text.count("\n") + 1 for text in texts])[rows]

        if data:
            reader.recognise(data[: data.find(b"\n", 1 << 16) + 1] or data, data, self.patience_lines)
            self._emitter.emit(reader, data, offsets)
