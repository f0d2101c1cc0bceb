"""Prints `date pv uv max_depth` for each day of a tracking log (host, session and time, with tabs): pv_uv.py FILE"""

import sys
from datetime import date

from waterspout import BatchBolt, Topology
from waterspout.bolts import Aggregate, Count, Distinct, MaxRepeats
from waterspout.connectors import FileSpout


class Views(FileSpout):
    outputs = ("day", "session")

    def parse(self, block):
        session, time = block.cells("\t", ["host", "session", "time"], only=[1, 2])
        day = time.str.to_date("%Y-%m-%d %H:%M:%S", strict=False).alias("day")
        is_sound = (day >= date(1970, 1, 1)).fill_null(False)
        if not is_sound.all():
            for line in filter(str.strip, block.lines()["line"].filter(~is_sound)):
                self.dead_letter(line, "expected host, session and a time like 2019-06-29 11:01:20, with tabs between")
        return day.to_frame().with_columns(session).filter(is_sound & (session != ""))


class Print(BatchBolt):
    def execute(self, batch):
        for row in batch.sort("day").iter_rows():
            print(*row)


per_day = Aggregate(pv=Count(), uv=Distinct("session"), max_depth=MaxRepeats("session"))

topology = Topology("pv-uv")
topology.spout("views", Views(*sys.argv[1:] or sys.exit(__doc__)), parallelism=2)
topology.bolt("days", per_day).fields("views", "day")
topology.bolt("print", Print()).global_("days", stream="final")

if __name__ == "__main__":
    topology.run()
