"""Windows by event time on a tracking log: each hour's PV and UV, and visits of 3 views or more: hourly_visits.py FILE

The log may be ten minutes out of order.
"""

import sys
from datetime import datetime

from waterspout import Bolt, Topology
from waterspout.bolts import Count, Distinct, Map, Session, Tumbling, WindowAggregate, WindowBolt
from waterspout.connectors import FileSpout


class Parse(Bolt):
    outputs = ("session", "seen")
    on_error = "skip"

    def execute(self, tup):
        if tup.line.strip():
            _host, session, time = tup.line.split("\t")
            if session:
                self.emit(session, datetime.fromisoformat(time))


class LongVisits(WindowBolt):
    window = Session(gap=1800, time="seen", lag=600)

    def on_window(self, window):
        if len(window) >= 3:
            print("visit", window.key, window.start, "views", len(window), "lasting", window.end - window.start)


hours = WindowAggregate(Tumbling(seconds=3600, time="seen", lag=600), pv=Count(), uv=Distinct("session"))

topology = Topology("hourly-visits")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("views", Parse()).shuffle("lines")
topology.bolt("visits", LongVisits(), parallelism=2).fields("views", "session")
topology.bolt("hours", hours).global_("views")
topology.bolt("print", Map(lambda hour: print("hour", hour.start, "PV", hour.pv, "UV", hour.uv))).global_("hours")

if __name__ == "__main__":
    topology.run()
