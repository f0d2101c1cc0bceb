"""Small components and helpers for the engine's tests."""

import json
import time
from collections import defaultdict
from pathlib import Path

from waterspout import BatchBolt, Bolt


class Collect(Bolt):
    """Prints what each task received, once the input has ended."""

    def execute(self, tup):
        self.state.setdefault("rows", []).append([*tup, tup.meta.task])

    def finish(self):
        place = {"component": self.context.component, "index": self.context.task_index, "worker": self.context.worker}
        print(json.dumps(place | {"rows": self.state.get("rows", [])}, default=repr))


class CollectFrames(BatchBolt, Collect):
    def execute(self, batch):
        self.state.setdefault("rows", []).extend([*row, batch.meta.task] for row in batch.rows())


def collected(capsys):
    """By component, the report of each `Collect` task in order. A row ends with its sender's task id."""
    reports = defaultdict(list)
    for report in sorted(map(json.loads, capsys.readouterr().out.splitlines()), key=lambda report: report["index"]):
        reports[report["component"]].append(report)
    return reports


def block_until(path):
    """For hooks: waits for the test, or another hook, to create a file."""
    while not Path(path).exists():
        time.sleep(0.005)
