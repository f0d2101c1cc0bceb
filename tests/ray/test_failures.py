"""Storm's four failure cases, each in mid-stream and each ending in exact totals."""

from collections import Counter

from tests.control.counting import component
from tests.support import wait_for
from waterspout import control
from waterspout.control.home import RunFolder
from waterspout.control.store import Store
from waterspout.runtime.storage import read_sealed

LEDGER = """
from waterspout import Transactional

class Ledger(Transactional, Bolt):
    def prepare(self):
        self.note("restored", self.context.restored_epoch)

    def execute(self, tup):
        pass

    def precommit(self, transaction):
        return True

    def commit(self, transaction, prepared):
        self.note("committed", transaction.epoch)

    def note(self, what, epoch):
        with open(FOLDER / "ledger", "a") as file:
            file.write(f"{what} {self.context.incarnation} {epoch}\\n")

topology.bolt("ledger", Ledger(), parallelism=4).shuffle("numbers")
"""


def flowing(run, restarts=0, on=None):
    """Waits until tuples flow and checkpoints complete, and returns the status."""

    def advanced():
        status = run.status()
        assert status["status"] != "failed", status["error"]
        if status["status"] != "active" or status["restarts"] < restarts or not status["checkpoint"]:
            return None
        if on is not None and {worker["node"] for worker in status["workers"]} != {on.address}:
            return None
        seen.add((status["checkpoint"]["epoch"], status["components"][1]["executed"]))
        return all(len(set(figures)) > 2 for figures in zip(*seen, strict=True)) and status

    seen = set()
    return wait_for(advanced, "tuples to flow")


def spread(run):
    return sorted(Counter(worker["node"] for worker in run.status()["workers"]).values())


def other_node(cluster, node):
    return next(one for one in cluster.nodes if one is not node)


def test_a_dead_worker_is_restarted_and_moves_if_it_keeps_failing(cluster, counting):
    counting.allow("flow")
    run = counting.submit()
    nodes = []
    for restarts in range(4):
        worker = flowing(run, restarts)["workers"][0]
        nodes.append(worker["node"])
        if restarts < 3:
            cluster.host(worker["node"]).signal(worker["pid"], ("KILL", "STOP", "SEGV")[restarts])
    assert nodes[0] == nodes[1] == nodes[2] != nodes[3]
    assert run.logs(level="stderr", worker=0, search="Segmentation fault").records
    counting.finish(run)


def test_a_dead_nodes_workers_move_and_rebalance_evens_them_out_when_it_returns(cluster, counting):
    counting.allow("flow")
    run = counting.submit("--workers", 4)
    survivor = cluster.host(flowing(run)["coordinator"]["node"])
    assert spread(run) == [2, 2]
    (victim := other_node(cluster, survivor)).kill()
    flowing(run, restarts=1, on=survivor)
    victim.start()
    run.rebalance()
    flowing(run)
    assert spread(run) == [2, 2]
    counting.finish(run)


def test_tuples_flow_without_the_head_and_control_is_as_before_when_it_is_back(cluster, counting):
    counting.allow("flow")
    run = counting.submit()
    flowing(run)
    cluster.head.kill()
    status = flowing(run)
    assert status["restarts"] == 0
    worker = status["workers"][0]
    cluster.host(worker["node"]).signal(worker["pid"])
    flowing(run, restarts=1)

    cluster.head.start()
    assert flowing(run)["restarts"] == 1
    cluster.head.waterspout("deactivate", run.name)
    cluster.head.waterspout("rebalance", run.name, "-n", 4, "-e", "count=3")
    assert (run.status()["status"], spread(run)) == ("inactive", [2, 2])
    cluster.head.waterspout("activate", run.name)
    flowing(run)
    cluster.head.waterspout("kill", run.name)
    assert {one["name"]: one["status"] for one in control.runs()}[run.name] == "killed"
    cluster.head.waterspout("start", run.name)
    assert (spread(run), component(run, "count")["executors"]) == ([2, 2], 3)
    counting.finish(run)


def test_a_node_that_was_cut_off_and_replaced_commits_nothing_when_it_is_back(cluster, counting):
    """The hardest case: the node has the coordinator, and wakes up with all its processes as they were."""
    counting.app.write_text(counting.app.read_text() + LEDGER)
    counting.allow("flow")
    run = counting.submit("--workers", 4)
    victim = cluster.host(flowing(run)["coordinator"]["node"])
    victim.plug(False)
    victim.freeze(True)
    try:
        before = flowing(run, restarts=1, on=other_node(cluster, victim))
        assert sum("waterspout-worker" in process.cmdline() for process in victim.processes()) == 2
    finally:
        victim.plug(True)
        victim.freeze(False)
    wait_for(lambda: not victim.is_up, "the old node to end itself")
    after = flowing(run)
    assert (after["restarts"], after["coordinator"]) == (before["restarts"], before["coordinator"])
    counting.finish(run)

    entries = [line.split() for line in (counting.folder / "ledger").read_text().splitlines()]
    newest, restored = max((int(one), int(epoch)) for what, one, epoch in entries if what == "restored")
    old = [int(epoch) for what, one, epoch in entries if what == "committed" and int(one) < newest]
    assert max(old) <= restored
    checkpoints = Store.of(RunFolder(run.name)).part("checkpoints")
    (manifest,) = (name for name in checkpoints.names() if name.startswith("manifest"))
    assert f'"incarnation":{newest},'.encode() in read_sealed(checkpoints, manifest)
