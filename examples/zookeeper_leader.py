"""Four tasks count lines, and the one that holds a ZooKeeper lock reports the total.

Every task counts every line, so whichever takes the lock over knows the exact total too.

    waterspout run examples/zookeeper_leader.py --name total -- localhost:2181 access.log --follow
"""

import argparse
import time

from waterspout import BatchBolt, Topology
from waterspout.connectors import FileSpout, LeaderLock


class Total(BatchBolt):
    def __init__(self, hosts: str, path: str, report_seconds: float, session_seconds: float) -> None:
        self.hosts, self.path, self.session_seconds = hosts, path, session_seconds
        self.tick_seconds = report_seconds

    def prepare(self):
        self.lock = LeaderLock(self, self.hosts, self.path, session_seconds=self.session_seconds)
        self.earlier_holder = self.lock.holder()

    def execute(self, batch):
        self.state["total"] = self.state.get("total", 0) + batch.height

    def tick(self):
        self.report("so far")

    def finish(self):
        while not self.report("in all") and not self.another_task_leads():
            time.sleep(0.1)

    def cleanup(self):
        self.lock.close()

    def report(self, when: str) -> bool:
        if token := self.lock.acquire():
            print(f"{self.lock.name} (token {token}): {self.state.get('total', 0)} lines {when}")
        return token is not None

    def another_task_leads(self) -> bool:
        # A lock from before this start is a dead worker's, and lasts until its session times out.
        holder = self.lock.holder()
        return holder not in (None, self.earlier_holder) and holder.name != self.lock.name


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("hosts")
parser.add_argument("logs", nargs="+")
parser.add_argument("--follow", action="store_true")
parser.add_argument("--lock", default="/waterspout/total")
parser.add_argument("--report-seconds", type=float, default=5)
parser.add_argument("--session-seconds", type=float, default=10)
args = parser.parse_args()

total = Total(args.hosts, args.lock, args.report_seconds, args.session_seconds)

topology = Topology("total", workers=2)
topology.spout("lines", FileSpout(*args.logs, follow=args.follow))
topology.bolt("total", total, parallelism=4).all("lines")
