"""Counts each day's distinct visitors, with the visitors kept in HBase and only the counts in memory.

The log's lines are host, session and time, separated by tabs. First, in HBase's shell: create 'visitors', 'seen'

    waterspout run examples/hbase_visitors.py --name uv -- localhost:9090 track.log
"""

import argparse

from waterspout import Bolt, Topology
from waterspout.connectors import FileSpout, HBaseDistinct


class Visits(Bolt):
    outputs = ("day", "visitor")
    on_error = "skip"

    def execute(self, tup):
        _host, session, time = tup.line.split("\t")
        if session:
            self.emit(time[:10], session)


class CountByDay(Bolt):
    def execute(self, tup):
        self.keyed[tup.day] = self.keyed.get(tup.day, 0) + 1

    def finish(self):
        for day, visitors in sorted(self.keyed.items()):
            print(day, visitors)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("gateway", help="HBase's Thrift gateway, as host:port")
parser.add_argument("logs", nargs="+")
args = parser.parse_args()

# The visitor comes first in the row key, so that one day's writes spread over all regions.
first_visits = HBaseDistinct(args.gateway, "visitors", row="{visitor}:{day}", family="seen")

topology = Topology("unique-visitors", workers=2)
topology.spout("lines", FileSpout(*args.logs))
topology.bolt("visits", Visits(), parallelism=2).shuffle("lines")
topology.bolt("first", first_visits, parallelism=4).fields("visits", "day", "visitor")
topology.bolt("count", CountByDay()).fields("first", "day")
