"""Counts a tracking log's page views in two stages, four partial counters and one total: pv_sum.py FILE"""

import sys

from waterspout import Bolt, Topology
from waterspout.connectors import FileSpout


class Partial(Bolt):
    outputs = ("views",)

    def execute(self, tup):
        match tup.line.split("\t"):
            case [_host, session, time] if time[:4].isdigit():
                if session:
                    self.state["views"] = self.state.get("views", 0) + 1
            case _ if tup.line.strip():
                self.dead_letter(tup.line, "expected host, session and time, with tabs between")

    def flush(self):
        self.emit(self.state.get("views", 0))


class Total(Bolt):
    def execute(self, tup):
        self.state[tup.meta.task] = tup.views  # A counter's newest figure replaces its last.

    def finish(self):
        print("PV", sum(self.state.values()))


topology = Topology("pv-sum")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("partial", Partial(), parallelism=4).shuffle("lines")
topology.bolt("total", Total()).global_("partial")

if __name__ == "__main__":
    topology.run()
