"""What the connectors' tests share: small topologies, and runs that lose a worker or their server in mid-stream."""

import json
import logging
import os
import pickle
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import pytest

from tests.support import ROOT, stored_status, worker_pids
from waterspout import Bolt, Spout, Topology, Transaction

FAULTS = pytest.mark.parametrize("fault", ["worker", "server"])
NAME = "drill"
KEYS = 300


class Rows(Spout):
    def __init__(self, outputs, rows):
        self.outputs, self.rows = outputs, rows

    def next_tuple(self):
        for row in self.rows[self.state.get("sent", 0) :]:
            self.emit(*row)
        self.state["sent"] = len(self.rows)
        self.done()


class Collect(Bolt):
    transient = ("rows",)

    def __init__(self, path):
        self.path, self.rows = path, []

    def execute(self, tup):
        self.rows.append(tuple(tup))

    def cleanup(self):
        self.path.write_bytes(pickle.dumps(self.rows))


def gather(topology, source, **run_options):
    """Runs the topology, and returns what `source` emitted and the run's result."""
    path = Path(os.environ["WATERSPOUT_HOME"]).with_name("gathered.pickle")
    topology.bolt("gather", Collect(path)).shuffle(source)
    result = topology.run(**run_options)
    return pickle.loads(path.read_bytes()), result


def feeding(bolt, outputs, rows):
    topology = Topology("feed")
    topology.spout("rows", Rows(outputs, rows))
    topology.bolt("bolt", bolt).global_("rows")
    return topology


def by_hand(component, inputs=(), **context):
    """Prepares a bolt outside a run, for a test that calls its hooks in an order of its own."""
    context = {"run_name": NAME, "inputs": inputs, "now": time.time, "count": lambda *_: None, **context}
    component.context, component.log = SimpleNamespace(**context), logging.getLogger(NAME)
    component.prepare()
    return component


def transaction(epoch, incarnation=1, lineage="first"):
    return Transaction(lineage, "sink", 0, epoch, incarnation)


class Numbers(Spout):
    """Counts up until the file `enough` exists. How many it emits between two checkpoints is never the same twice."""

    outputs = {"number": int, "key": str}

    def next_tuple(self):
        first = self.state.get("next", 0)
        if Path("enough").exists():
            Path("total").write_text(str(first))
            self.done()
            return
        for number in range(first, first + 50):
            self.emit(number, key_of(number))
        self.state["next"] = first + 50
        time.sleep(0.01)


def key_of(number):
    return f"k{number % KEYS}"


def dying_at_commits(kind):
    """A kind of sink whose worker is killed once just before a commit, and once just after one."""

    def die_once(moment):
        if Path("may-die").exists() and not Path(moment).exists():
            Path(moment).touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class Dying(kind):
        def commit(self, transaction, prepared):
            if self.context.task_index == 0:
                die_once("died-before")
            super().commit(transaction, prepared)
            if self.context.task_index == 0 and transaction.epoch > self.context.restored_epoch:
                die_once("died-after")

    return Dying


def numbers_into(*sinks, parallelism=2):
    topology = Topology(NAME, workers=2, checkpoint_seconds=0.1)
    topology.spout("numbers", Numbers())
    for index, sink in enumerate(sinks):
        topology.bolt(f"sink{index}", sink, parallelism=parallelism).fields("numbers", "key")
    return topology


def start(cli, topology):
    (cli.folder / "topology.pickle").write_bytes(cloudpickle.dumps(topology))
    app = cli.write("app.py", "import pickle\ntopology = pickle.load(open('topology.pickle', 'rb'))")
    return cli.start("run", app, "--name", NAME, env=os.environ | {"PYTHONPATH": str(ROOT)})


def kill_a_worker(index=0):
    pids = worker_pids(NAME)
    os.kill(pids[index], signal.SIGKILL)
    worker_pids(NAME, other_than=pids)


def restart_under(run, server):
    """The server stays away until the run has noticed."""
    warnings = run.stderr.count("is unavailable")
    server.kill()
    try:
        run.until(lambda: run.stderr.count("is unavailable") > warnings, "the outage to be noticed")
    finally:
        server.start()


def drill(cli, topology, fault, server, progress):
    """Runs `numbers_into` through a fault, with `progress()` growing before and after. Returns the numbers' count."""
    run = start(cli, topology)

    def wait_for_progress():
        before = progress()
        run.until(lambda: progress() > before, "progress")

    wait_for_progress()
    if fault == "worker":
        kill_a_worker()
        (cli.folder / "may-die").touch()
        run.until((cli.folder / "died-after").exists, "a death after a commit")
    else:
        restart_under(run, server)
    wait_for_progress()
    (cli.folder / "enough").touch()
    run.wait()
    assert stored_status(NAME)["restarts"] >= 3 if fault == "worker" else stored_status(NAME)["restarts"] == 0
    assert_keeps_secret(run)
    return int((cli.folder / "total").read_text())


def assert_keeps_secret(run):
    """All the test servers' passwords end in s3cret."""
    assert "s3cret" not in run.stdout + run.stderr
    # The file `job` is the stored program, which only its owner can read.
    kept = [path for path in Path(os.environ["WATERSPOUT_HOME"]).rglob("*") if path.is_file() and path.name != "job"]
    assert kept
    assert [path for path in kept if b"s3cret" in path.read_bytes()] == []


def dead_letters(result):
    return [json.loads(line) for line in Path(result.dead_letter_file).read_text().splitlines()]
