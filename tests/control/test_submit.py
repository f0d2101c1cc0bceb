import json
import os
import shutil
import signal
import stat
from functools import partial

import psutil
import pytest

from tests.control.counting import component, pids, wait_until_active
from tests.support import is_alive, wait_for
from waterspout import RunError, control


def listed(cli):
    return {run["name"]: run["status"] for run in json.loads(cli("list", "--json").stdout)}


def test_a_submitted_topology_is_steered_killed_started_and_forgotten(cli, counting, home):
    cli("submit", "app.py", "c", *counting.arguments)
    run = control.Run("c")
    assert listed(cli) == {"c": "active"}
    assert "already running" in cli("submit", "app.py", "c", *counting.arguments, code=1).stderr
    wait_for(lambda: component(run, "count")["executed"] == 1000)
    assert "1,000" in cli("status", "c").stdout
    assert run.peek("numbers")["fields"] == ["key", "number"]

    cli("deactivate", "c")
    counting.allow(2000)
    cli("rebalance", "c", "-n", "3", "-e", "count=6")
    status = json.loads(cli("status", "c", "--json").stdout)
    assert (status["status"], len(status["workers"])) == ("inactive", 3)
    wait_for(lambda: run.status()["checkpoint"]["epoch"] > status["checkpoint"]["epoch"] + 2)
    assert component(run, "numbers")["emitted"] == 0
    cli("activate", "c")
    wait_for(lambda: component(run, "numbers")["emitted"] == 1000)
    first, second, *_ = wait_for(lambda: run.history()[1:] and run.history())
    assert run.history(after=first["time"])[0] == second

    workers = pids(run)
    assert "kill c" in cli("forget", "c", code=1).stderr
    assert "warning" not in cli("kill", "c").stderr
    assert "Its tasks go from 1 to 8" in cli("logs", "c", "-t", "9", code=1).stderr
    assert "Its workers go from 0 to 2" in cli("logs", "c", "-w", "3", code=1).stderr
    assert listed(cli) == {"c": "killed"}
    assert not any(map(is_alive, workers))
    assert "waterspout start c" in cli("activate", "c", code=1).stderr

    cli("start", "c")
    assert (len(pids(run)), component(run, "count")["executors"], component(run, "count")["tasks"]) == (3, 6, 6)
    counting.finish(run, 3000)
    cli("forget", "c")
    assert list(home.iterdir()) == []


def test_a_dead_coordinator_comes_back_as_it_was_and_a_dead_run_is_not_called_active(counting):
    run = control.submit(counting.app, "c", [str(counting.folder)])
    run.rebalance(workers=1)
    run.deactivate()
    for restarts, how in enumerate((signal.SIGKILL, signal.SIGSTOP), 1):
        before = run.status()
        os.kill(before["coordinator"]["pid"], how)
        wait_for(lambda: not is_alive(before["workers"][0]["pid"]))  # noqa: B023
        wait_for(lambda: run.status()["status"] == "inactive")
        assert (run.status()["restarts"], len(pids(run))) == (restarts, 1)
    run.activate()
    counting.allow("flow")
    wait_for(lambda: component(run, "count")["executed"] > 1000)

    coordinator = psutil.Process(run.status()["coordinator"]["pid"])
    os.killpg(os.getpgid(coordinator.pid), signal.SIGKILL)
    wait_for(lambda: control.runs()[0]["status"] == "failed")
    assert (run.status()["workers"], control.runs()[0]["workers"]) == ([], 0)
    assert "waterspout start c" in run.status()["error"]
    run.start()
    counting.finish(run)


def test_later_edits_change_neither_a_recovery_nor_a_start(cli, counting):
    cli("submit", "app.py", "c", *counting.arguments)
    run = control.Run("c")
    cli.write("rules.py", "raise SystemExit('edited')")
    counting.app.unlink()
    before = pids(run)
    os.kill(before[0], signal.SIGKILL)
    wait_until_active(run, before)
    run.kill()
    (cli.folder / "rules.py").unlink()
    run.start()
    counting.finish(run, 2000)


def test_stored_code_finds_late_imports_data_files_and_relative_paths(cli, tmp_path_factory):
    for folder in ("src/package/inner", "src/bare"):
        (cli.folder / folder).mkdir(parents=True)
    cli.write("src/package/__init__.py", "")
    cli.write("src/package/inner/deep.py", "WORD = 'deep'")
    cli.write("src/bare/late.py", "WORD = 'late'")
    cli.write("src/beside.py", "import pathlib\ndef read(): return pathlib.Path(__file__).with_name('a').read_text()")
    cli.write("src/a", "beside")
    cli.write("b", "relative")
    cli.write(
        "src/app.py",
        """
        import importlib, sys
        from waterspout import Spout, Topology

        class Reader(Spout):
            def next_tuple(self):
                import beside
                from bare import late
                deep = importlib.import_module("package.inner.deep")
                print(deep.WORD, late.WORD, beside.read(), open("b").read(), sys.argv[1])
                self.done()

        topology = Topology("reader")
        topology.spout("reader", Reader())
        """,
    )
    cli("run", "src/app.py", "--name", "r", "--", "flag")
    shutil.rmtree(cli.folder / "src/package")
    shutil.rmtree(cli.folder / "src/bare")
    cli.write("src/beside.py", "edited(")
    cli.folder = tmp_path_factory.mktemp("elsewhere")
    assert cli("start", "r", "--foreground").stdout == "deep late beside relative flag\n"


def test_a_failed_submit_gives_the_reason_and_keeps_the_code_that_worked(cli, counting):
    cli("submit", "app.py", "c", *counting.arguments)
    cli("kill", "c")
    cli.write("broken.py", counting.app.read_text().replace('self.log.info("prepared")', "1 / 0"))
    assert "ZeroDivisionError" in cli("submit", "broken.py", "c", *counting.arguments, code=1).stderr
    assert listed(cli) == {"c": "failed"}
    assert cli("status", "c").stdout.endswith("ZeroDivisionError: division by zero\n")
    cli.write("renamed.py", counting.app.read_text().replace('"numbers"', '"digits"'))
    with pytest.raises(RunError, match="holds state of 'numbers'"):
        control.submit(cli.folder / "renamed.py", "c", [str(cli.folder)])
    run = control.Run("c")
    run.start()
    counting.finish(run, 1500)


def test_a_foreground_run_in_a_long_home_is_steered_by_its_user_alone(cli, counting, monkeypatch):
    monkeypatch.setenv("WATERSPOUT_HOME", str(cli.folder / ("long" * 40)))
    foreground = cli.start("run", "app.py", "--name", "c", *counting.arguments)
    foreground.until(lambda: [run["status"] for run in control.runs()] == ["active"])
    run = control.Run("c")
    for path in (run.folder, run.folder / "control.socket", run.folder / "job"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    foreground.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: control.runs()[0]["status"] == "recovering")
    foreground.process.send_signal(signal.SIGCONT)
    assert "Did you mean 'count'?" in cli("rebalance", "c", "-e", "cuont=2", code=1).stderr
    refusal = cli("rebalance", "c", "-e", "numbers=2", code=1).stderr
    assert "runs on as it was" in refusal and "rescale_state" in refusal
    run.kill()
    foreground.wait()

    resumed = cli.start("start", "c", "--foreground")
    resumed.until(lambda: resumed.stderr.count("prepared") == 4)
    resumed.process.terminate()
    resumed.wait()
    run.start()
    counting.finish(run, 2000)


def test_kill_stops_a_hook_that_never_returns(cli):
    cli.write(
        "app.py",
        """
        import threading
        from waterspout import Spout, Topology

        class Stuck(Spout):
            def next_tuple(self):
                self.state["started"] = True
                print("stuck")
                threading.Event().wait()

        topology = Topology("stuck", message_timeout=3600)
        topology.spout("stuck", Stuck())
        """,
    )
    run = control.submit(cli.folder / "app.py", "s")
    wait_for(lambda: run.logs(search="stuck").records)
    (worker,) = pids(run)
    assert "inside next_tuple" in cli("kill", "s", "-w", "0").stderr
    assert (run.status()["status"], is_alive(worker)) == ("killed", False)
    assert "inside next_tuple" in cli("logs", "s", "--level", "warning").stdout


def test_ctrl_c_during_a_slow_submit_says_that_it_goes_on(cli, counting):
    cli.write("app.py", counting.app.read_text().replace('self.log.info("prepared")', "time.sleep(3600)"))
    # A shell's background job, as the tests may be, hands down an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    submit = cli.start("submit", "app.py", "c", *counting.arguments, preexec_fn=heed)
    submit.until(lambda: any(run["workers"] for run in control.runs()))
    submit.process.send_signal(signal.SIGINT)
    assert "waterspout kill c" in submit.wait(130).stderr


def test_a_checkpoint_moves_to_the_storage_that_a_name_is_given_and_forget_spares_other_files(cli, counting, home):
    run = control.submit(counting.app, "c", [str(counting.folder)])
    wait_for(lambda: component(run, "count")["executed"] == 1000)
    run.kill()
    (cli.folder / "disk/c/logs").mkdir(parents=True)
    other = cli.write("disk/c/logs/access.log", "not ours")
    counting.allow(1200)
    cli("submit", "app.py", "c", "--storage", "disk", *counting.arguments)
    wait_for(lambda: component(run, "count")["executed"] == 200)
    run.kill()
    assert not (home / "c/checkpoints").exists()
    run.start()
    counting.finish(run, 1500)
    assert component(run, "count")["executed"] == 300
    run.forget()
    assert [path for path in (cli.folder / "disk").rglob("*") if path.is_file()] == [other]
