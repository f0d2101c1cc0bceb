"""Runs FileSpout's tasks by hand, so that a test decides which of them looks at the folder, and when."""

import bz2
import copy
import gzip
import lzma
import pickle
import sys
from importlib import import_module
from types import SimpleNamespace

from waterspout.connectors import FileSpout

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


class Recorder(FileSpout):
    def read_block(self, block):
        self.context.lines += block.data.decode().split("\n")[:-1]


class Task:
    """The runtime and the context of one task."""

    def __init__(self, rig, index, count, saved):
        self.rig, self.task_index, self.task_count = rig, index, count
        self.context, self.run_name, self.folder = self, rig.name, rig.folder
        note = lambda message, *values: rig.logs.append(message % values)  # noqa: E731
        self.log = SimpleNamespace(info=note, warning=note, error=note)
        self.lines, self.gauges, self.dead_letters = [], {}, []
        self.is_done = self.is_woken = False
        self.spout = copy.deepcopy(rig.spout)
        self.spout._runtime = self
        rescaled = len(saved) != count
        self._inherited = [piece for old in (saved if rescaled else [saved[index]]) for piece in old.pieces]
        self._pieces = [] if rescaled else list(self._inherited)
        if saved:
            states = [pickle.loads(old.state) for old in saved]
            self.spout.state = self.spout.rescale_state(states) if rescaled else states[index]
        self.spout.open()

    def step(self):
        """One call of next_tuple. Returns whether the task has more to do at once."""
        self.is_woken = False
        if not self.is_done:
            self.spout.next_tuple()
        return self.is_woken and not self.is_done

    def save(self):
        if (piece := self.store.snapshot(not self._pieces)) is not None:
            self._pieces.append(pickle.dumps(piece))
        return SimpleNamespace(state=pickle.dumps(self.spout.state), pieces=list(self._pieces), lines=list(self.lines))

    def keep(self, name, store, shared):
        self.store = store
        for piece in self._inherited:
            store.restore(pickle.loads(piece), None)

    def now(self):
        return self.rig.seconds

    def batch_hint(self):
        return self.rig.batch_hint()

    def wake(self):
        self.is_woken = True

    def done(self):
        self.is_done = True

    def gauge(self, name, value):
        self.gauges[name] = value

    def dead_letter(self, value, reason):
        self.dead_letters.append(reason)


class Rig:
    def __init__(self, spout, tasks=1, name="test", folder=None, batch_hint=lambda: 100_000):
        self.spout, self.name, self.folder, self.batch_hint = spout, name, folder, batch_hint
        self.seconds, self.logs, self.tasks = 0, [], []
        self._saved, self._earlier_lines = [], []
        self.crash(tasks)

    @property
    def lines(self):
        """As an exactly-once sink would have them."""
        return self._earlier_lines + [line for task in self.tasks for line in task.lines]

    def gauge(self, name):
        return round(sum(task.gauges[name] for task in self.tasks))

    def settle(self, seconds=0.25):
        """Lets time pass, and every task read all there is."""
        self.seconds += seconds
        for task in self.tasks:
            while task.step():
                pass
        return self.lines

    def rest(self):
        """Lets more time pass than any grace lasts."""
        for _ in range(3):
            self.settle(20)
        return self.lines

    def checkpoint(self):
        self._saved = [task.save() for task in self.tasks]
        for task in self.tasks:
            self._earlier_lines += task.lines
            task.lines = []

    def crash(self, tasks=None):
        self.close()
        count = tasks or len(self.tasks)
        self.tasks = [Task(self, index, count, self._saved) for index in range(count)]

    def rerun(self, spout=None, tasks=None):
        """Stops cleanly, starts again and returns the lines that this adds."""
        self.checkpoint()
        self.spout, before = spout or self.spout, len(self.lines)
        self.crash(tasks)
        return self.settle()[before:]

    def close(self):
        for task in self.tasks:
            task.spout.close()


def numbered(prefix, count, start=0):
    return [f"{prefix} {number}" for number in range(start, start + count)]


def as_bytes(lines):
    return "".join(line + "\n" for line in lines).encode()


def append(path, data):
    with open(path, "ab") as file:
        file.write(data if isinstance(data, bytes) else as_bytes(data))
