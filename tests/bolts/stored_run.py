"""A topology of every built-in that keeps state, stopped half way: python -m tests.bolts.stored_run FILE

The files in stored/ were written this way by earlier releases. Add new ones, and never write those again.
"""

import gzip
import pickle
import sys
from datetime import datetime, timedelta
from pathlib import Path

from waterspout import Topology
from waterspout.bolts import (
    Aggregate,
    Count,
    Dedupe,
    Distinct,
    Filter,
    Join,
    Max,
    RollingTopN,
    Session,
    Sliding,
    Tumbling,
    WindowAggregate,
    WindowBolt,
)
from waterspout.testing import ListSpout, TopologyHarness

FIELDS = ("key", "time", "value")
ROWS = [(f"k{n * n % 11}", datetime(2024, 5, 1) + timedelta(seconds=n - n * 7 % 4), n % 9) for n in range(120)]
WINDOWS = {
    "tumbling": Tumbling(20, time="time", lag=5),
    "sliding": Sliding(25, every=10, time="time", lag=5),
    "sessions": Session(6, time="time", lag=5),
    "counts": Sliding(count=7, every=2),
}


class Values(WindowBolt):
    outputs = ("key", "start", "end", "values")

    def __init__(self, window):
        self.window = window

    def on_window(self, window):
        self.emit(window.key, window.start, window.end, tuple(tup.value for tup in window))


def bolts():
    measures = {"count": Count(), "distinct": Distinct("value"), "last": Max("time")}
    return {
        "aggregate": Aggregate(**measures),
        "dedupe": Dedupe(60),
        "top": RollingTopN(20, 60),
        "join": Join(4, how="left", time="time", lag=5),
        **{f"{name}-rows": Values(window) for name, window in WINDOWS.items()},
        **{f"{name}-columns": WindowAggregate(window, **measures) for name, window in WINDOWS.items()},
    }


def first_half():
    topology = Topology("stored")
    topology.spout("input", ListSpout([], FIELDS))
    topology.bolt("odd", Filter(_is_odd)).shuffle("input")
    for name, bolt in bolts().items():
        inputs = topology.bolt(name, bolt, parallelism=2).fields("input", "key")
        if name == "join":
            inputs.fields("odd", "key")
    topology.bolt("totals", Filter(bool)).global_("aggregate", stream="final")
    run = TopologyHarness(topology, {"input": []})
    for start in range(0, 60, 15):
        run.feed("input", ROWS[start : start + 15])
        run.checkpoint()
    return run


def _is_odd(tup):
    return tup.value % 2


if __name__ == "__main__":
    # Under its own name, so that the pickle can find its classes.
    from tests.bolts import stored_run

    simulation = stored_run.first_half()._simulation
    components = {name: bolt for name, bolt in simulation.program.components.items() if name != "input"}
    Path(sys.argv[1]).write_bytes(gzip.compress(pickle.dumps((components, simulation._storage.files))))
