"""Prints `date pv uv max_depth` for each day of a tracking log (host, session and time, with tabs): pv_uv.py FILE"""

import sys

from waterspout import BatchBolt, Topology
from waterspout.bolts import Aggregate, Count, Distinct, MaxRepeats
from waterspout.connectors import FileSpout


class Parse(BatchBolt):
    outputs = ("day", "session")

    def execute(self, batch):
        _host, session, time = batch["line"].str.splitn("\t", 3).struct.unnest()
        day = time.str.to_date("%Y-%m-%d %H:%M:%S", strict=False)
        is_sound = day.is_not_null() & (time.str.len_bytes() == 19)
        for line in batch["line"].filter(~is_sound):
            if line.strip():
                self.dead_letter(line, "expected host, session and a time like 2019-06-29 11:01:20, with tabs between")
        self.emit_batch(batch.select(day=day, session=session).filter(is_sound & (session != "")))


class Print(BatchBolt):
    def execute(self, batch):
        for row in batch.sort("day").iter_rows():
            print(*row)


per_day = Aggregate(pv=Count(), uv=Distinct("session"), max_depth=MaxRepeats("session"))

topology = Topology("pv-uv")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("views", Parse(), parallelism=2).shuffle("lines")
topology.bolt("days", per_day).fields("views", "day")
topology.bolt("print", Print()).global_("days", stream="final")

if __name__ == "__main__":
    topology.run()
