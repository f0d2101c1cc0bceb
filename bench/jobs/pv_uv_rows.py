"""Page views, visitors and depth per day in plain row bolts: pv_uv_rows.py FILE

As in the peers' jobs, a visitor is the day followed by the session.
"""

import sys

from waterspout import Bolt, Topology, Tuple
from waterspout.connectors import FileSpout


class Parse(Bolt):
    outputs = ("visitor",)

    def execute(self, tup: Tuple) -> None:
        _, session, time = tup.line.split("\t")
        self.emit(time[:10] + session)


class Depth(Bolt):
    outputs = ("day", "depth")

    def execute(self, tup: Tuple) -> None:
        visitor = tup.visitor
        depth = self.keyed[visitor] = self.keyed.get(visitor, 0) + 1
        self.emit(visitor[:10], depth)


class Days(Bolt):
    def execute(self, tup: Tuple) -> None:
        day, depth = tup
        pv, uv, max_depth = self.keyed.get(day, (0, 0, 0))
        self.keyed[day] = (pv + 1, uv + (depth == 1), max(max_depth, depth))

    def finish(self) -> None:
        for day, figures in self.keyed.items():
            print(day, *figures)


topology = Topology("pv-uv-rows", workers=2)
topology.spout("lines", FileSpout(sys.argv[1]), parallelism=2)
topology.bolt("parse", Parse(), parallelism=2).local_or_shuffle("lines")
topology.bolt("depth", Depth(), parallelism=2).fields("parse", "visitor")
topology.bolt("days", Days(), parallelism=2).fields("depth", "day")
