"""The time of a checkpoint when many keys are kept and few change: large_state.py rows|columns KEYS

The spout sends every key once, then a thousand of them between checkpoints. It times each checkpoint from its own
`precommit`, where the barrier starts, to `commit`, when all is stored.
"""

import statistics
import sys
import time

import numpy as np
import polars as pl

from waterspout import BatchBolt, Bolt, Spout, Topology, Transaction, Transactional, Tuple, key_hashes
from waterspout.bolts import KeyTable

CHANGED_KEYS = 1_000
TIMED_CHECKPOINTS = 12


class Keys(Transactional, Spout):
    outputs = ("key",)
    transient = ("checkpoints_ms", "change_due")

    def __init__(self, keys: int) -> None:
        self.keys = keys
        self.checkpoints_ms: list[float] = []
        self.change_due = False

    def next_tuple(self) -> None:
        if (start := self.state.get("next", 0)) < self.keys:
            stop = self.state["next"] = min(start + self.context.batch_hint(), self.keys)
            self.emit_batch(pl.DataFrame({"key": np.arange(start, stop)}))
        elif len(self.checkpoints_ms) > TIMED_CHECKPOINTS:
            self.done()
        elif self.change_due:
            self.change_due = False
            drawn = np.random.default_rng(len(self.checkpoints_ms)).integers(0, self.keys, CHANGED_KEYS)
            self.emit_batch(pl.DataFrame({"key": drawn}))

    def precommit(self, transaction: Transaction) -> float | None:
        return time.monotonic() if self.state.get("next") == self.keys else None

    def commit(self, transaction: Transaction, prepared: float) -> None:
        self.checkpoints_ms.append((time.monotonic() - prepared) * 1000)
        self.change_due = True

    def close(self) -> None:
        # The first one still stores the end of the load.
        print("figure checkpoint_ms", statistics.mean(self.checkpoints_ms[1 : 1 + TIMED_CHECKPOINTS]))


class CountRows(Bolt):
    def execute(self, tup: Tuple) -> None:
        self.keyed[tup.key] = self.keyed.get(tup.key, 0) + 1

    def finish(self) -> None:
        print("keys", len(self.keyed))


class CountFrames(BatchBolt):
    def prepare(self) -> None:
        self.table = KeyTable(count=0)
        self.context.keep("counts", self.table)

    def execute(self, batch: pl.DataFrame) -> None:
        rows = self.table.add(key_hashes(batch, ["key"]))
        np.add.at(self.table["count"], rows, 1)

    def finish(self) -> None:
        print("keys", len(self.table))


form, keys = sys.argv[1:]
topology = Topology("large-state", checkpoint_seconds=0.25)
topology.spout("keys", Keys(int(keys)))
topology.bolt("count", {"rows": CountRows, "columns": CountFrames}[form]()).fields("keys", "key")
