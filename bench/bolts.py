"""The rate of each ready-made row bolt, beside a bolt that only passes tuples on: python -m bench.bolts."""

import asyncio
import time

from bench.measure import ROOT, BenchError, print_table
from waterspout import Bolt, Spout, Topology, Tuple
from waterspout.bolts import Dedupe, Filter, FlatMap, Join, Map, RollingTopN, ShellBolt
from waterspout.testing import BoltHarness

_KEYS = 10_000


class Events(Spout):
    outputs = ("key", "time")

    def __init__(self, count: int) -> None:
        self.count = count

    def next_tuple(self) -> None:
        start = self.state.get("next", 0)
        self.state["next"] = stop = min(start + 100, self.count)
        for number in range(start, stop):
            self.emit(f"key{number % _KEYS}", number)
        if stop == self.count:
            self.done()


class Pass(Bolt):
    outputs = ("key",)

    def execute(self, tup: Tuple) -> None:
        self.emit(tup.key)


class Wait(Pass):
    max_in_flight = 1000

    async def execute(self, tup: Tuple) -> None:
        await asyncio.sleep(0.01)
        self.emit(tup.key)


class Count(Bolt):
    seen = 0

    def execute(self, tup: Tuple) -> None:
        self.seen += 1

    def finish(self) -> None:
        self.context.count("emitted", self.seen)


def rate(bolt: Bolt, tuples: int, emits: int | None, sources: int = 1) -> float:
    """Input tuples a second in a temporary run, once it has been checked that `emits` came out."""
    topology = Topology("bolts")
    subscriptions = topology.bolt("bolt", bolt)
    for source in range(sources):
        topology.spout(f"events{source}", Events(tuples // sources))
        subscriptions.fields(f"events{source}", "key")
    topology.bolt("count", Count()).shuffle("bolt")
    started = time.perf_counter()
    emitted = topology.run().counters["emitted"]
    if emits not in (None, emitted):
        raise BenchError(f"{type(bolt).__name__} emitted {emitted:,} tuples, not {emits:,}.")
    return tuples / (time.perf_counter() - started)


def main() -> None:
    many, few = 1_000_000, 100_000
    rates = {
        "a plain bolt": rate(Pass(), many, many),
        "Map": rate(Map(lambda tup: tup.key, ["key"]), many, many),
        "FlatMap": rate(FlatMap(lambda tup: [tup.key], ["key"]), many, many),
        "Filter": rate(Filter(lambda tup: tup.time % 2), many, many // 2),
        "Dedupe": rate(Dedupe(3600), many, _KEYS),
        "RollingTopN": rate(RollingTopN(10, 60), many, None),
        "Join": rate(Join(100, time="time"), many, many // 2, sources=2),
        "async execute, 10 ms a call": rate(Wait(), few, few),
        "ShellBolt on Node": rate(ShellBolt(["node", str(ROOT / "examples/multilang/split.js")], ["key"]), few, few),
    }
    rows = [[name, round(value), value / rates["a plain bolt"]] for name, value in rates.items()]
    print_table("Row bolts, with a spout and a counting bolt", ["bolt", "tuples/s", "of a plain bolt"], rows)
    started = time.perf_counter()
    for _ in range(100):
        BoltHarness(Pass(), ["key"]).feed("a", "b")
    print(f"A test of one bolt in the harness: {(time.perf_counter() - started) * 10:.1f} ms")


if __name__ == "__main__":
    main()
