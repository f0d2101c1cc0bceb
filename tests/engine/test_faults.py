"""Real processes that die, freeze and hang."""

import os
import resource
import signal

import pytest

from tests.support import is_alive, stored_status, wait_for, worker_pids

APP = """
    import os, sys, time
    from contextlib import suppress
    from pathlib import Path
    from waterspout import Bolt, Spout, Topology

    class Numbers(Spout):
        outputs = ("n", "key")

        def next_tuple(self):
            n = self.state.get("n", 0)
            if Path("enough").exists():
                return self.done()
            self.emit(n, n % 50)
            self.state["n"] = n + 1

        def close(self):
            print("emitted", self.state["n"])

    class Count(Bolt):
        outputs = ("key", "count")

        def execute(self, tup):
            self.keyed[tup.key] = self.keyed.get(tup.key, 0) + 1
            if tup.n % 1000 == 0:
                with suppress(FileNotFoundError):
                    exec(Path("command").read_text(), {"os": os, "sys": sys, "time": time, "Path": Path})

        def finish(self):
            print("counted", sum(self.keyed.values()))

    topology = Topology("numbers", workers=2, checkpoint_seconds=0.1, worker_memory="600MB")
    topology.spout("numbers", Numbers())
    topology.bolt("count", Count(), parallelism=2).fields("numbers", "key")
"""


def start(cli, home, **options):
    """Returns once the run has stored a checkpoint of its own."""
    before = set((home / "n").glob("checkpoints/piece*"))
    run = cli.start("run", cli.write("app.py", APP), "--name", "n", **options)
    run.until(
        lambda: len({path.name.split("-")[2] for path in set((home / "n").glob("checkpoints/piece*")) - before}) > 1
    )
    return run


def assert_exact(cli, run):
    cli.write("enough", "")
    lines = [line.split() for line in run.wait().stdout.splitlines()]
    emitted, counted = (sum(int(n) for word, n in lines if word == which) for which in ("emitted", "counted"))
    assert emitted == counted > 0


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGKILL, "killed by signal 9"), (signal.SIGSTOP, "frozen")])
def test_a_lost_or_frozen_worker_is_replaced_with_exact_totals(cli, home, number, cause):
    run = start(cli, home)
    old = worker_pids("n")
    os.kill(old[1], number)
    worker_pids("n", other_than=old)
    assert not any(map(is_alive, old)) and stored_status("n")["restarts"] == 1
    assert_exact(cli, run)
    assert cause in run.stderr


def test_everything_killed_resumes_and_one_name_has_one_run(cli, home):
    first = start(cli, home)
    assert "already running" in cli("run", "app.py", "--name", "n", code=1).stderr
    pids = worker_pids("n")
    first.kill()
    wait_for(lambda: not any(map(is_alive, pids)))
    assert_exact(cli, start(cli, home))


def test_a_worker_that_keeps_dying_ends_as_failed(cli):
    cli.write("command", "os._exit(3)")
    result = cli("run", cli.write("app.py", APP), "--name", "n", code=1)
    assert "exited with code 3. Giving up" in result.stderr
    assert stored_status("n")["status"] == "failed" and "code 3" in stored_status("n")["error"]


def test_a_worker_over_its_memory_is_replaced(cli, home):
    run = start(cli, home)
    cli.write("draft", "Path('command').unlink(True); sys.hog = b'x' * 700_000_000").rename(cli.folder / "command")
    run.until(lambda: "more than worker_memory allows" in run.stderr)
    assert_exact(cli, run)


def test_a_hook_that_stalls_a_checkpoint_is_named_and_later_ones_succeed(cli, home):
    run = start(cli, home)
    cli.write("command", "while Path('command').exists(): time.sleep(0.01)")
    run.until(lambda: "abandoned" in run.stderr)
    assert "'count' (task" in run.stderr and "has been inside execute" in run.stderr
    (cli.folder / "command").unlink()
    assert_exact(cli, run)


def test_a_disk_that_takes_no_more_is_an_error_that_loses_nothing(cli, home):
    run = start(cli, home)
    for pid in worker_pids("n"):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20, 20))
    assert "Can't write" in run.wait(code=1).stderr and "The last checkpoint is intact" in run.stderr
    assert_exact(cli, start(cli, home))


def test_a_stateful_spout_stopped_in_mid_hook_resumes_from_the_checkpoint_before(cli):
    app = """
        import time
        from waterspout import Bolt, Spout, Topology

        class Loop(Spout):
            outputs = ("n",)

            def next_tuple(self):
                print("from", self.state.get("n", 0))
                while True:
                    self.state["n"] = self.state.get("n", 0) + 1
                    self.emit(self.state["n"])
                    time.sleep(0.01)

        topology = Topology("loop", message_timeout=8)
        topology.spout("loop", Loop())
    """
    run = cli.start("run", cli.write("app.py", app), "--name", "n")
    run.until(lambda: "from 0" in run.stdout)
    assert "must return or yield" in run.interrupt().stderr
    again = cli.start("run", "app.py", "--name", "n")
    assert again.until(lambda: again.stdout) == "from 0\n"


def test_a_forced_stop_names_a_bolt_that_holds_the_gil_and_its_logging_reaches_stderr(cli):
    app = """
        import ctypes, logging
        from waterspout import Bolt, Topology
        from waterspout.testing import ListSpout

        logging.basicConfig(level=logging.INFO)

        class Hog(Bolt):
            def execute(self, tup):
                logging.getLogger("app").info("hogging")
                ctypes.PyDLL(None).sleep(600)

        topology = Topology("hog", workers=2, message_timeout=3)
        topology.spout("numbers", ListSpout([1], ["n"]))
        topology.bolt("hog", Hog()).shuffle("numbers")
    """
    run = cli.start("run", cli.write("app.py", app))
    run.until(lambda: "INFO:app:hogging" in run.stderr)
    assert "'hog'" in run.interrupt().stderr.partition("Stopping by force")[2]
