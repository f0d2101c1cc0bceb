"""Latency between two workers at a steady rate: latency.py TUPLES

Each tuple carries the time at which it should have left, so a stalled spout's backlog counts too.
"""

import sys
import time
from array import array

from waterspout import Bolt, Spout, Topology, Tuple

TUPLES_PER_SECOND = 50_000


class Paced(Spout):
    outputs = ("due", "worker")
    live = True

    def __init__(self, tuples: int) -> None:
        self.tuples = tuples

    def next_tuple(self) -> None:
        started, worker = time.monotonic(), self.context.worker
        for number in range(self.tuples):
            due = started + number / TUPLES_PER_SECOND
            if (early_seconds := due - time.monotonic()) > 0:
                time.sleep(early_seconds)
            self.emit(due, worker)
        self.done()


class Receive(Bolt):
    transient = ("delays",)

    def prepare(self) -> None:
        self.delays = array("d")

    def execute(self, tup: Tuple) -> None:
        self.delays.append(time.monotonic() - tup.due)
        assert tup.worker != self.context.worker, "the spout and the bolt were placed in one worker"

    def finish(self) -> None:
        delays = sorted(self.delays)
        print("received", len(delays))
        print("figure median_ms", delays[len(delays) // 2] * 1000)
        print("figure p99_ms", delays[len(delays) * 99 // 100] * 1000)


topology = Topology("latency", workers=2)
topology.spout("paced", Paced(int(sys.argv[1])))
topology.bolt("receive", Receive()).shuffle("paced")
