"""Ray against local throughput with two workers, what a tuple costs, and how long each kind of recovery pauses.

Run it as root: `python -m bench.ray [--tls] [--scale 0.2] [throughput|pauses]`. Its three hosts are network
namespaces with no route out, so they share this machine's cores and have no real network between them.
"""

import argparse
import math
import os
import signal
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from bench.measure import ROOT, BenchError, print_table
from tests.ray.hosts import ADDRESS, Cluster, Host
from tests.support import is_alive, wait_for
from waterspout import control

PIPELINE = ROOT / "bench/jobs/pipeline.py"
KEYS = ROOT / "bench/jobs/steady_keys.py"
TUPLES = {"rows": 20_000_000, "columns": 1_000_000_000}


def throughput(cluster: Cluster, scale: float, runs: int) -> None:
    rows = []
    for form, tuples in ((form, int(count * scale)) for form, count in TUPLES.items()):
        pairs = [[_pipeline(cluster, form, tuples, on_ray) for on_ray in (False, True)] for _ in range(runs)]
        local, ray = ([statistics.median(one) for one in zip(*side, strict=True)] for side in zip(*pairs, strict=True))
        rates = [tuples / side[0] for side in (local, ray)]
        costs = [side[1] / tuples * 1e9 for side in (local, ray)]
        # The stream crosses between the two workers twice.
        rows.append([form, *rates, f"{rates[1] / rates[0]:.0%}", *costs, ray[2] / tuples / 2])
    headings = ["tuples", "local /s", "Ray /s", "ratio", "local CPU ns", "Ray CPU ns", "bytes a hop"]
    print_table("Two workers, from `active` to `finished` (target: 85%)", headings, rows)


def _pipeline(cluster: Cluster, form: str, tuples: int, on_ray: bool) -> tuple[float, float, int]:
    """Seconds, the workers' CPU seconds, and bytes on the wire."""
    bytes_before = _received_bytes(cluster)
    flags = ["--workers", 2, *["--ray", ADDRESS] * on_ray]
    cluster.head.waterspout("submit", PIPELINE, "bench", *flags, "--", form, tuples, env=_home(cluster))
    run, cpu_seconds = control.Run("bench"), {}
    workers = [one for host in cluster.hosts for one in host.processes() if _is_worker(one)]
    while any(map(is_alive, (worker.pid for worker in workers))):
        for worker in workers:
            with suppress(psutil.Error):
                cpu_seconds[worker.pid] = sum(worker.cpu_times()[:2])
        time.sleep(0.05)
    wait_for(lambda: not run.is_running())
    times = {record["message"]: record["time"] for record in run.logs(last=None).records}
    if f"sum {tuples * (tuples + 1) // 2}" not in times:
        raise BenchError(f"The sum is wrong or missing: {list(times)}")
    run.forget()
    seconds = times["Now finished."] - times["Now active."]
    return seconds, sum(cpu_seconds.values()), _received_bytes(cluster) - bytes_before


def pauses(cluster: Cluster, scale: float) -> None:
    keys, beats, rows = int(1_000_000 * scale), cluster.shared / "beats", []

    def measure(what: str, disturb: Callable[[], object], *, restarts: bool = True) -> None:
        wait_for(lambda: _beats(beats))
        incarnation, _ = _beats(beats)[-1]
        began_at = time.time()
        disturb()
        until = time.time() + (1 if restarts else 10)
        wait_for(lambda: _beats(beats)[-1][0] >= incarnation + restarts and _beats(beats)[-1][1] > until, what)
        times = [began_at] + [at for _, at in _beats(beats) if at > began_at]
        resumed_at = next((at for one, at in _beats(beats) if one > incarnation), math.nan)
        rows.append([what, max(later - earlier for earlier, later in pairwise(times)), resumed_at - began_at])

    def kill(process: dict[str, Any]) -> None:
        cluster.host(process["node"]).signal(process["pid"])

    def node(*, coordinating: bool) -> Host:
        address = run.status()["coordinator"]["node"]
        return next(one for one in cluster.nodes if (one.address == address) == coordinating)

    def has_worker_or_rebalance(host: Host) -> bool:
        if not (has_worker := any(worker["node"] == host.address for worker in run.status()["workers"])):
            run.rebalance()
        return has_worker

    run = control.submit(KEYS, "keys", [str(keys), str(beats)])
    measure("local: rebalance", lambda: run.rebalance(3, {"count": 3}))
    measure("local: a worker dies", lambda: os.kill(run.status()["workers"][0]["pid"], signal.SIGKILL))
    measure("local: the coordinator dies", lambda: os.kill(run.status()["coordinator"]["pid"], signal.SIGKILL))
    run.kill()
    beats.unlink()
    cluster.head.waterspout("submit", KEYS, "keys", "--ray", ADDRESS, "--", keys, beats, env=_home(cluster))
    measure("Ray: rebalance", lambda: run.rebalance(2, {"count": 4}))
    measure("Ray: a worker dies", lambda: kill(run.status()["workers"][0]))
    measure("Ray: the coordinator dies", lambda: kill(run.status()["coordinator"]))
    measure("Ray: the head dies", cluster.head.kill, restarts=False)
    cluster.head.start()
    for coordinating, whose in ((False, "a"), (True, "the coordinator's")):
        for fate in ("dies", "is cut off"):
            victim = node(coordinating=coordinating)
            # Spreading is only a wish, and the loss of an empty node would restart nothing.
            wait_for(partial(has_worker_or_rebalance, victim), f"a worker on {victim.address}")
            measure(f"Ray: {whose} node {fate}", victim.kill if fate == "dies" else partial(victim.plug, False))
            victim.kill()
            victim.plug(True)
            victim.start()
            run.rebalance()
    run.kill()
    headings = ["event", "longest gap between tuples", "from the event to new workers' first tuple"]
    print_table(f"Seconds, with {keys:,} keys in self.keyed", headings, rows)


def _beats(path: Path) -> list[tuple[int, float]]:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [(int(incarnation), float(at)) for incarnation, at in map(str.split, lines)]


def _home(cluster: Cluster) -> dict[str, str]:
    return {"WATERSPOUT_HOME": str(cluster.shared / "home")}


def _is_worker(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return "waterspout-worker" in process.cmdline()
    return False


def _received_bytes(cluster: Cluster) -> int:
    tables = (Path(f"/proc/{node.network.pid}/net/dev").read_text() for node in cluster.nodes)
    return sum(int(table.partition("eth0:")[2].split()[0]) for table in tables)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.ray", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["throughput", "pauses"])
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--scale", type=float, default=1, help="multiply the tuples and keys")
    parser.add_argument("--runs", type=int, default=3, help="take the median of this many")
    options = parser.parse_args()
    with Cluster(tls=options.tls) as cluster, cluster.switch.entered():
        os.environ.update(_home(cluster))
        try:
            if options.part != "pauses":
                throughput(cluster, options.scale, options.runs)
            if options.part != "throughput":
                pauses(cluster, options.scale)
        finally:
            for run in control.runs():
                if run["ray"] is None:
                    control.Run(run["name"]).kill(0)


if __name__ == "__main__":
    main()
