"""Finds for each view of an ad the click that came within a minute, if any: ad_clicks.py VIEWS CLICKS.

A line of either file has the view's id and an ISO time, and may be up to ten seconds out of order.
"""

import sys
from datetime import datetime

from waterspout import Topology
from waterspout.bolts import Join, Map
from waterspout.connectors import FileSpout


def parse(tup):
    view, time = tup.line.split()
    return view, datetime.fromisoformat(time)


def report(tup):
    print(tup.view, f"clicked after {tup.time_right - tup.time}" if tup.time_right else "not clicked")


if len(sys.argv) != 3:
    sys.exit(__doc__)

topology = Topology("ad-clicks")
for name, path in ("views", sys.argv[1]), ("clicks", sys.argv[2]):
    topology.spout(f"{name}-file", FileSpout(path))
    topology.bolt(name, Map(parse, ["view", "time"], on_error="skip")).shuffle(f"{name}-file")
join = Join(within=60, how="left", time="time", lag=10)
topology.bolt("join", join, parallelism=2).fields("views", "view").fields("clicks", "view")
topology.bolt("report", Map(report)).shuffle("join")

if __name__ == "__main__":
    topology.run()
