"""Waterspout's side of bench/connectors.py. Arguments: the case, the server, the topic, table or prefix, the rows."""

import sys
import time
from pathlib import Path

import polars as pl

from bench.connectors import KEYS, PADDING, report
from waterspout import BatchBolt, Spout, Topology, connectors

case, address, target, count = sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4])


class Count(BatchBolt):
    def execute(self, batch):
        self.state.setdefault("began", time.time())
        self.state["rows"] = self.state.get("rows", 0) + batch.height

    def finish(self):
        report(self.state["rows"], self.state["began"])


class Rows(Spout):
    outputs = ("key", "number", "text")

    def next_tuple(self):
        if not (first := self.state.get("rows", 0)):
            Path("began").write_text(str(time.time()))
        self.state["rows"] = end = min(first + self.context.batch_hint(), count)
        number = pl.int_range(first, end)
        self.emit_batch(pl.select(key=pl.format("k{}", number % KEYS), number=number, text=pl.lit(PADDING)))
        if end == count:
            self.done()


def timed(kind):
    """The sink reports after its last commit."""

    class Timed(kind):
        def cleanup(self):
            super().cleanup()
            report(count, float(Path("began").read_text()))

    return Timed


topology = Topology("connector")
if case == "KafkaSpout":
    topology.spout("in", connectors.KafkaSpout(address, target, follow=False))
    topology.bolt("out", Count()).shuffle("in")
else:
    sinks = {
        "KafkaSink": lambda: timed(connectors.KafkaSink)(address, target, key="key"),
        "RedisCounter": lambda: timed(connectors.RedisCounter)(address, target + "{key}", amount="number"),
        "RedisStore": lambda: timed(connectors.RedisStore)(address, target + "{key}", value="number"),
    }
    topology.spout("in", Rows())
    topology.bolt("out", sinks.get(case, lambda: timed(connectors.SqlSink)(address, target))()).shuffle("in")
