"""Counts a tracking log's views by session in one kind of window: windows.py FORM WINDOW FILE"""

import sys

from waterspout import BatchBolt, Bolt, Topology
from waterspout.bolts import Aggregate, Count, Max, Session, Sliding, Tumbling, WindowAggregate, WindowBolt
from waterspout.connectors import FileSpout

WINDOWS = {
    "minutes": Tumbling(seconds=60, time="seen", lag=60),
    "hours": Tumbling(seconds=3600, time="seen", lag=60),
    "clock": Tumbling(seconds=0.5),
    "sliding": Sliding(seconds=3600, every=1200, time="seen", lag=60),
    "sessions": Session(gap=1800, time="seen", lag=60),
    "count": Tumbling(count=100),
}


class Parse(BatchBolt):
    outputs = ("session", "seen")

    def execute(self, batch):
        _, session, time = batch["line"].str.splitn("\t", 3).struct.unnest()
        self.emit_batch(batch.select(session=session, seen=time.str.to_datetime("%Y-%m-%d %H:%M:%S")))


class PlainCount(Bolt):
    outputs = {"final": ("views",)}

    def execute(self, tup):
        self.keyed[tup.session] = self.keyed.get(tup.session, 0) + 1

    def finish(self):
        for views in self.keyed.values():
            self.emit(views, stream="final")


class OnRows(WindowBolt):
    outputs = ("views",)

    def on_window(self, window):
        self.emit(len(window))


class Total(BatchBolt):
    def execute(self, batch):
        self.state["views"] = self.state.get("views", 0) + batch["views"].sum()
        self.state["results"] = self.state.get("results", 0) + len(batch)

    def finish(self):
        print(self.state["views"], self.state["results"])


form, window, path = sys.argv[1:]
measures = {"views": Count(), "last": Max("seen")}
if window == "none":
    counter = Aggregate(**measures) if form == "columns" else PlainCount()
elif form == "columns":
    counter = WindowAggregate(WINDOWS[window], **measures)
else:
    counter = OnRows()
    counter.window = WINDOWS[window]

topology = Topology("windows")
topology.spout("lines", FileSpout(path))
topology.bolt("views", Parse(), parallelism=2).shuffle("lines")
topology.bolt("counts", counter).fields("views", "session")
topology.bolt("total", Total()).global_("counts", stream="final" if window == "none" else "default")
