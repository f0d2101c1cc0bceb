"""Threads, processes, flow control and the ways to start and stop a run."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter

import polars as pl
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.parts import Collect, block_until, collected
from tests.support import is_alive, wait_for
from waterspout import BatchBolt, Bolt, Spout, Topology
from waterspout.testing import ListSpout


class Three(Spout):
    outputs = ("n",)
    seen = []

    def next_tuple(self):
        for n in range(3):
            self.seen.append(n)
            self.emit(len(self.seen))
        self.done()


def test_each_task_runs_a_copy_with_its_own_class_attributes(capsys):
    topology = Topology("copies")
    topology.spout("three", Three(), parallelism=2)
    topology.bolt("collect", Collect()).shuffle("three")
    assert topology.run().status == "finished"
    assert sorted(collected(capsys)["collect"][0]["rows"]) == [[n, task] for n in (1, 2, 3) for task in (2, 3)]
    assert Three.seen == []


def test_a_tuple_leaves_while_its_spout_is_still_inside_next_tuple(tmp_path, capsys):
    class Sleeper(Spout):
        outputs = ("n",)

        def next_tuple(self):
            self.emit(1)
            block_until(tmp_path / "received")
            self.done()

    class Receiver(Bolt):
        def execute(self, tup):
            print("received", tup.n)
            (tmp_path / "received").touch()

    topology = Topology("sleeper", workers=2, checkpoint_seconds=3600)
    topology.spout("sleeper", Sleeper())
    topology.bolt("receiver", Receiver()).shuffle("sleeper")
    topology.run()
    assert capsys.readouterr().out == "received 1\n"


def test_six_blocking_executors_overlap_in_one_worker(tmp_path):
    class Meet(Bolt):
        def execute(self, tup):
            (tmp_path / f"here-{tup.n}").touch()
            for n in range(6):
                block_until(tmp_path / f"here-{n}")
            self.context.count("met")

    topology = Topology("overlap")
    topology.spout("numbers", ListSpout(range(6), ["n"]))
    topology.bolt("meet", Meet(), parallelism=6).shuffle("numbers")
    assert topology.run().counters == {"met": 6}


@pytest.mark.parametrize(("value_bytes", "nap_seconds", "most_ahead"), [(10, 0.002, 500), (2**20, 0.0005, 60)])
def test_a_fast_spout_stays_a_bounded_way_ahead_of_a_slow_bolt(tmp_path, value_bytes, nap_seconds, most_ahead):
    class Flood(Spout):
        outputs = ("value",)

        def next_tuple(self):
            while not (tmp_path / "enough").exists():
                self.emit(bytes(value_bytes))
                self.context.count("emitted")
            self.done()

    class Slow(Bolt):
        def execute(self, tup):
            time.sleep(nap_seconds)
            self.state["n"] = self.state.get("n", 0) + 1
            if self.state["n"] == 300:
                (tmp_path / "enough").touch()

    topology = Topology("flood", workers=2)
    topology.spout("flood", Flood())
    topology.bolt("slow", Slow()).shuffle("flood")
    assert 300 <= topology.run().counters["emitted"] < 300 + most_ahead


class Double(BatchBolt):
    outputs = ("key", "value")

    def execute(self, batch):
        self.emit_batch(batch.with_columns(pl.col("value") * 2))


class Sum(Bolt):
    outputs = ("key", "total")

    def execute(self, tup):
        self.keyed[tup.key] = self.keyed.get(tup.key, 0) + tup.value

    def finish(self):
        for key, total in self.keyed.items():
            self.context.count(key, total)


@settings(max_examples=8)
@given(
    rows=st.lists(st.tuples(st.sampled_from("abcdefg"), st.integers(0, 1000)), min_size=1, max_size=300),
    frame_rows=st.sampled_from([0, 1, 7, 1000]),
    workers=st.integers(1, 2),
    parallelism=st.tuples(*[st.integers(1, 3)] * 3),
)
def test_results_do_not_depend_on_batches_workers_or_parallelism(rows, frame_rows, workers, parallelism):
    items = rows
    if frame_rows:
        items = list(pl.DataFrame(rows, ["key", "value"], orient="row").iter_slices(frame_rows))
    topology = Topology("sums", workers=workers)
    topology.spout("rows", ListSpout(items, ["key", "value"]), parallelism[0])
    topology.bolt("double", Double(), parallelism[1]).shuffle("rows")
    topology.bolt("sum", Sum(), parallelism[2], tasks=4).fields("double", "key")
    expected = Counter()
    for key, value in rows:
        expected[key] += 2 * value
    assert topology.run().counters == dict(expected)


def test_hooks_run_in_order_and_finish_flows_downstream(capsys):
    class Source(Spout):
        outputs = ("n",)

        def next_tuple(self):
            yield 1
            yield (2,)
            self.done()

    class Total(Bolt):
        outputs = ("n",)

        def execute(self, tup):
            self.state["total"] = self.state.get("total", 0) + tup.n

        def finish(self):
            self.emit(self.state["total"] * 10)
            print(self.context.component, "finish", self.state["total"])

        def cleanup(self):
            print(self.context.component, "cleanup", end="")

    topology = Topology("ending", workers=2)
    topology.spout("source", Source())
    topology.bolt("first", Total()).shuffle("source")
    topology.bolt("second", Total()).shuffle("first").shuffle("source")
    topology.run()
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines[:2]) == ["first finish 3", "second finish 33"]
    assert sorted(lines[2:]) == ["first cleanup", "second cleanup"]


def test_prints_stay_whole_lines(capsys):
    class Chatty(Bolt):
        def execute(self, tup):
            print(str(self.context.task) * 3000, end="", flush=True)
            print(str(self.context.task) * 3000)

    topology = Topology("chatty", workers=2)
    topology.spout("numbers", ListSpout(range(200), ["n"]))
    topology.bolt("chatty", Chatty(), parallelism=4).shuffle("numbers")
    topology.run()
    assert Counter(capsys.readouterr().out.splitlines()) == {str(task) * 6000: 50 for task in (1, 2, 3, 4)}


def test_seconds_stop_a_run_without_finish_and_ticks_come_meanwhile(capsys):
    class Endless(Spout):
        outputs = ("n",)

        def next_tuple(self):
            self.emit(1)
            self.context.count("emitted")

    class Ticker(Bolt):
        tick_seconds = 0.01

        def execute(self, tup):
            self.context.count("executed")

        def tick(self):
            self.context.count("ticks")

        def finish(self):
            self.context.count("finished")

    topology = Topology("timed")
    topology.spout("endless", Endless())
    topology.bolt("ticker", Ticker()).shuffle("endless")
    result = topology.run(seconds=1)
    assert result.status == "killed" and "finished" not in result.counters
    assert result.counters["ticks"] > 0 and result.counters["emitted"] == result.counters["executed"]


ENDLESS = """
    import os, subprocess, sys, time
    from dataclasses import dataclass
    from waterspout import Bolt, Spout, Topology

    @dataclass
    class Reading:
        value: int

    class Loop(Spout):
        outputs = ("reading",)

        def next_tuple(self):
            while True:
                try:
                    self.emit(Reading(1))
                    time.sleep(float(sys.argv[1]))
                except Exception:
                    pass

        def close(self):
            print("close")

    class Show(Bolt):
        def execute(self, tup):
            if not self.state:
                print("got", isinstance(tup.reading, Reading), os.getpid())
                self.state["shown"] = True

        def finish(self):
            print("finish")

        def cleanup(self):
            print("cleanup")

    topology = Topology("endless", workers=2)
    topology.spout("loop", Loop())
    topology.bolt("show", Show()).shuffle("loop")
    topology.run()
"""


@pytest.mark.parametrize(("nap_seconds", "hooks"), [(0.001, {"close", "cleanup"}), (3600, {"cleanup"})])
def test_ctrl_c_unwinds_a_script_that_has_no_main_guard(cli, nap_seconds, hooks):
    script = cli.start(cli.write("app.py", ENDLESS), nap_seconds, program=[sys.executable], start_new_session=True)
    script.until(lambda: "got True" in script.stdout)
    os.killpg(script.pid, signal.SIGINT)
    assert set(script.wait().stdout.splitlines()[1:]) == hooks
    assert "Traceback" not in script.stderr


def test_no_worker_outlives_a_killed_parent(cli):
    run = cli.start("run", cli.write("app.py", ENDLESS), "--", 0.001)
    run.until(lambda: "got True" in run.stdout)
    parent = psutil.Process(run.pid)
    workers = [child.pid for child in parent.children(recursive=True)]
    assert len(workers) == 2
    assert not any("polars" in region.path for region in parent.memory_maps())
    run.kill()
    wait_for(lambda: not any(map(is_alive, workers)), "the workers to end")


def test_a_lost_worker_ends_a_temporary_run_with_an_error(cli):
    run = cli.start("run", cli.write("app.py", ENDLESS), "--", 0.001)
    run.until(lambda: "got True" in run.stdout)
    os.kill(int(run.stdout.split()[2]), signal.SIGKILL)
    assert "was killed by signal 9" in run.wait(code=1).stderr


def test_a_notebook_runs_a_topology_on_two_workers(tmp_path):
    from jupyter_client.manager import KernelManager

    cell = """
from waterspout import Bolt, Topology
from waterspout.testing import ListSpout
class Show(Bolt):
    def execute(self, tup):
        print("cell", tup.n * factor)
factor = 7
topology = Topology("notebook", workers=2)
topology.spout("numbers", ListSpout([6], ["n"]))
topology.bolt("show", Show()).shuffle("numbers")
topology.run()
topology.run(workers=1)
"""
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "k.json"))
    manager.start_kernel(stderr=subprocess.DEVNULL)
    client, messages = manager.client(), []
    try:
        client.wait_for_ready(120)
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    assert "".join(one["content"]["text"] for one in messages if one["msg_type"] == "stream") == "cell 42\n" * 2


@pytest.mark.parametrize(
    "change",
    ["pass", "os.environ['LATE'] = 'set'", "os.chdir('lib')", "os.umask(0o027)", "os.dup2(os.open('app.py', 0), 0)"],
)
def test_a_worker_inherits_what_the_app_file_changed_as_it_loaded(tmp_path, change):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "facts.py").write_text(
        "import os\ndef show():\n    os.umask(mask := os.umask(0))\n"
        "    print(os.environ.get('LATE'), os.getcwd(), mask, os.fstat(0).st_ino)"
    )
    (tmp_path / "app.py").write_text(
        f"import os, sys\nsys.path.append(os.path.abspath('lib'))\n{change}\n"
        "import facts, waterspout\nfacts.show()\nsys.stdout.flush()\n"
        "class Show(waterspout.Spout):\n    def next_tuple(self):\n        facts.show()\n        self.done()\n"
        "topology = waterspout.Topology('t')\ntopology.spout('show', Show())"
    )
    command = [sys.executable, "-m", "waterspout", "run", "app.py", "--name", "n"]
    in_command, in_worker = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert in_worker == in_command
