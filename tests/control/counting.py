"""An app that counts numbers up to a limit which the test raises, and whose totals show any loss or repeat."""

import json
from collections import Counter

from tests.support import wait_for

KEYS = 50
APP = """
import json, sys, time
from pathlib import Path
from waterspout import Bolt, Spout, Topology
import rules

FOLDER = Path(sys.argv[1])

class Numbers(Spout):
    outputs = ("key", "number")

    def next_tuple(self):
        limit = (FOLDER / "limit").read_text()
        start = self.state.get("next", 0)
        if limit == "stop":
            print("stopped at", start)
            return self.done()
        if limit == "flow":
            time.sleep(0.02)
            limit = str(start + 200)
        for number in range(start, min(start + 200, int(limit.rstrip(".")))):
            self.emit(number % rules.KEYS, number)
            self.state["next"] = number + 1
        if limit == f"{start}.":
            self.done()

class Count(Bolt):
    outputs = ("key", "total")

    def prepare(self):
        self.log.info("prepared")

    def execute(self, tup):
        self.keyed[tup.key] = self.keyed.get(tup.key, 0) + rules.weigh(tup.number)

    def finish(self):
        for key, total in self.keyed.items():
            self.emit(key, total)

class Report(Bolt):
    def execute(self, tup):
        self.state[tup.key] = tup.total

    def finish(self):
        print("totals", json.dumps(sorted(self.state.items())))

topology = Topology("counting", workers=2, checkpoint_seconds=0.2)
topology.spout("numbers", Numbers())
topology.bolt("count", Count(), parallelism=2, tasks=4).fields("numbers", "key")
topology.bolt("report", Report()).global_("count")
"""


class Counting:
    def __init__(self, folder, code_folder=None):
        self.folder = folder
        self.app = (code_folder or folder) / "app.py"
        self.app.write_text(APP)
        self.app.with_name("rules.py").write_text(f"KEYS = {KEYS}\ndef weigh(number): return number + 1\n")
        self.arguments = ("--", folder)
        self.allow(1000)

    def allow(self, limit):
        """A number, a number and "." to end there, "flow" for a steady stream, or "stop" to end that."""
        (self.folder / "limit.draft").write_text(str(limit))
        (self.folder / "limit.draft").replace(self.folder / "limit")

    def finish(self, run, limit=None):
        """Ends the input, and checks that every number was counted exactly once."""
        self.allow(f"{limit}." if limit else "stop")
        wait_for(lambda: not run.is_running(), "the end")
        assert run.status()["status"] == "finished", run.status()["error"]
        limit = limit or int(run.logs(search="stopped at").records[-1]["message"].split()[-1])
        assert limit > KEYS
        self.check(run.logs(level="print", search="totals").records[-1]["message"], limit)

    def check(self, line, limit):
        expected = Counter()
        for number in range(limit):
            expected[number % KEYS] += number + 1
        assert dict(json.loads(line.removeprefix("totals"))) == expected


def component(run, name):
    return next(one for one in run.status()["components"] if one["name"] == name)


def pids(run):
    return [worker["pid"] for worker in run.status()["workers"]]


def wait_until_active(run, other_than=()):
    def status():
        found = run.status()
        assert found["status"] != "failed", found["error"]
        return found["status"] == "active" and not {one["pid"] for one in found["workers"]} & set(other_than) and found

    return wait_for(status, "new workers")
