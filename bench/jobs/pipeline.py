"""A spout of numbers, relays that each add 1, and a bolt that sums them, in rows or in columns."""

from __future__ import annotations

import argparse
import random
from typing import TYPE_CHECKING, Any

from waterspout import BatchBolt, Bolt, Grouping, Spout, Topology, Tuple

if TYPE_CHECKING:
    import polars as pl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("form", choices=["rows", "columns"])
parser.add_argument("tuples", type=int)
parser.add_argument("--tracked", action="store_true", help="give each row, or each frame, an id")
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--relays", type=int, default=1, help="the length of the chain")
parser.add_argument("--tasks", type=int, default=1, help="executors of each relay")
parser.add_argument("--grouping", type=Grouping, default=Grouping.SHUFFLE, help="into the first relay")
parser.add_argument("--columns", type=int, default=1, help="pad tuples to this many fields")
parser.add_argument("--value-bytes", type=int, default=0, help="add a field of this size")
parser.add_argument("--spins", type=int, default=0, help="turns of a Python loop for each row in a relay")
options = parser.parse_args()

PADDING = [f"pad{at}" for at in range(1, options.columns)]
FIELDS = ("number", *PADDING, *(["value"] if options.value_bytes else []))


class Numbers(Spout):
    outputs = FIELDS
    transient = ("acked",)
    acked = 0

    def next_tuple(self) -> None:
        start = self.state.get("next", 0)
        stop = self.state["next"] = min(start + self.step(), options.tuples)
        self.emit_range(start, stop)
        if stop == options.tuples:
            self.done()

    def step(self) -> int:
        raise NotImplementedError

    def emit_range(self, start: int, stop: int) -> None:
        raise NotImplementedError

    def receiver(self) -> int | None:
        if options.grouping is not Grouping.DIRECT:
            return None
        return random.choice(self.context.tasks_of("relay0"))

    def fail(self, id: Any) -> None:
        raise RuntimeError(f"{id} failed")

    def close(self) -> None:
        print("acked", self.acked)


class NumberRows(Numbers):
    def step(self) -> int:
        return 100

    def emit_range(self, start: int, stop: int) -> None:
        to, tracked = self.receiver(), options.tracked
        for number in range(start, stop):
            if len(FIELDS) == 1:
                self.emit(number, id=number if tracked else None, to=to)
            else:
                values = [bytes(options.value_bytes)] if options.value_bytes else []
                self.emit(number, *[number] * len(PADDING), *values, id=number if tracked else None, to=to)

    def ack(self, id: int) -> None:
        self.acked += 1


class NumberFrames(Numbers):
    def step(self) -> int:
        # About what a file's block would hold, at most.
        return min(self.context.batch_hint(), 2**23 // (8 * options.columns + options.value_bytes))

    def emit_range(self, start: int, stop: int) -> None:
        import polars as pl

        numbers = pl.int_range(start, stop, eager=True)
        columns = dict.fromkeys(["number", *PADDING], numbers)
        if options.value_bytes:
            columns["value"] = pl.Series([bytes(options.value_bytes)] * len(numbers))
        self.emit_batch(pl.DataFrame(columns), id=(start, stop) if options.tracked else None, to=self.receiver())

    def ack(self, id: tuple[int, int]) -> None:
        self.acked += id[1] - id[0]


class RelayRows(Bolt):
    outputs = FIELDS

    def execute(self, tup: Tuple) -> None:
        self.emit(tup.number + 1)


class RelayHeavyRows(RelayRows):
    def execute(self, tup: Tuple) -> None:
        number, *rest = tup
        sum(turn * turn for turn in range(options.spins))
        self.emit(number + 1, *rest)


class RelayFrames(BatchBolt):
    outputs = FIELDS

    def execute(self, batch: pl.DataFrame) -> None:
        self.emit_batch(batch.with_columns(batch["number"] + 1))


class SumRows(Bolt):
    def prepare(self) -> None:
        self.state.setdefault("sum", 0)

    def execute(self, tup: Any) -> None:
        self.state["sum"] += tup.number

    def finish(self) -> None:
        print("sum", self.state["sum"])


class SumFrames(SumRows, BatchBolt):
    def execute(self, batch: pl.DataFrame) -> None:
        self.state["sum"] += batch["number"].sum()


spout, relay, total = {
    "rows": (NumberRows(), RelayHeavyRows() if options.spins or len(FIELDS) > 1 else RelayRows(), SumRows()),
    "columns": (NumberFrames(), RelayFrames(), SumFrames()),
}[options.form]

topology = Topology("pipeline", workers=options.workers)
topology.spout("numbers", spout)
first = topology.bolt("relay0", relay, parallelism=options.tasks)
match options.grouping:
    case Grouping.FIELDS | Grouping.PARTIAL_KEY:
        getattr(first, options.grouping)("numbers", "number")
    case Grouping.CUSTOM:
        first.custom("numbers", lambda tup, tasks: tasks[tup.number % len(tasks)])
    case Grouping.GLOBAL:
        first.global_("numbers")
    case _:
        getattr(first, options.grouping)("numbers")
for link in range(1, options.relays):
    topology.bolt(f"relay{link}", relay, parallelism=options.tasks).shuffle(f"relay{link - 1}")
topology.bolt("sum", total).global_(f"relay{options.relays - 1}")
