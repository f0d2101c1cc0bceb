"""Aggregates and windows on real workers, one of which is killed."""

import os
import signal

from tests.support import worker_pids

APP = """
import os

import polars as pl

from waterspout import Bolt, Spout, Topology
from waterspout.bolts import Aggregate, Count, Distinct, Tumbling, WindowAggregate, WindowBolt


class Numbers(Spout):
    outputs = ("key", "time")

    def next_tuple(self):
        start = self.state.get("next", 0)
        if os.path.exists("stop"):
            print("sent", start)
            self.done()
            return
        time = pl.int_range(start, start + 200, eager=True)
        self.emit_batch(pl.DataFrame({"key": time % 7, "time": time}))
        self.state["next"] = start + 200


class OnRows(WindowBolt):
    window = Tumbling(500, time="time")
    outputs = ("key", "start", "views")

    def on_window(self, window):
        self.emit(window.key, window.start, len(window))


class Total(Bolt):
    def execute(self, tup):
        source = tup.meta.component
        self.state[source] = self.state.get(source, 0) + tup.views
        if source == "rows" and self.state[source] > 20_000:
            open("under-way", "w").close()

    def finish(self):
        for source, views in self.state.items():
            print(source, views)


topology = Topology("totals", workers=2, checkpoint_seconds=0.05)
topology.spout("numbers", Numbers())
topology.bolt("plain", Aggregate(views=Distinct("time")), 2).fields("numbers", "key")
topology.bolt("columns", WindowAggregate(Tumbling(500, time="time"), views=Count()), 2).fields("numbers", "key")
topology.bolt("rows", OnRows(), 2).fields("numbers", "key")
topology.bolt("total", Total()).global_("plain", stream="final").global_("columns").global_("rows")
"""


def test_every_tuple_counts_once_through_the_loss_of_a_worker(cli):
    run = cli.start("run", cli.write("app.py", APP), "--name", "n")
    pids = worker_pids("n")
    run.until((cli.folder / "under-way").exists, "some windows to close")
    os.kill(pids[1], signal.SIGKILL)
    worker_pids("n", other_than=pids)
    cli.write("stop", "")
    totals = dict(map(str.split, run.wait().stdout.splitlines()))
    assert totals == dict.fromkeys(["sent", "plain", "columns", "rows"], totals["sent"])
    assert int(totals["sent"]) > 0
