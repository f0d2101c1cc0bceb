"""Draws 100 page views from 12 sessions, and counts views (PV) and visitors (UV) in plain row bolts."""

import random

from waterspout import Bolt, Spout, Topology

SESSIONS = [f"session-{number:02}" for number in range(12)]


class Views(Spout):
    outputs = ("line",)

    def next_tuple(self):
        drawn = self.state.get("drawn", 0)
        if drawn == 100:
            self.done()
            return
        # Seeded by the position, so that a replay after a crash draws the same views.
        session = random.Random(drawn).choice(SESSIONS)
        self.emit(f"www.example.com\t{session}\t2019-06-29 11:{drawn // 60:02}:{drawn % 60:02}")
        self.state["drawn"] = drawn + 1


class Format(Bolt):
    outputs = ("date", "session")

    def execute(self, tup):
        _host, session, time = tup.line.split("\t")
        self.emit(time[:10], session)


class Depth(Bolt):
    outputs = ("date", "session", "depth")

    def execute(self, tup):
        key = tup.date, tup.session
        depth = self.keyed[key] = self.keyed.get(key, 0) + 1
        self.emit(tup.date, tup.session, depth)


class Sum(Bolt):
    def execute(self, tup):
        pv, uv = self.keyed.get(tup.date, (0, 0))
        self.keyed[tup.date] = pv + 1, uv + (tup.depth == 1)

    def finish(self):
        for date, (pv, uv) in self.keyed.items():
            print(date, "PV", pv, "UV", uv)


topology = Topology("uv-rows")
topology.spout("views", Views())
topology.bolt("format", Format(), parallelism=4).shuffle("views")
topology.bolt("depth", Depth(), parallelism=4).fields("format", "date", "session")
topology.bolt("sum", Sum()).fields("depth", "date")

if __name__ == "__main__":
    topology.run()
