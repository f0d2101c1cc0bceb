"""FileSpout into FileSink, in real processes."""

import gzip
import json
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.files.rig import append, as_bytes, numbered
from tests.support import WATERSPOUT, is_alive, wait_for, worker_pids

COPY = """
    import sys
    from waterspout import Topology
    from waterspout.connectors import FileSink, FileSpout

    tasks, mode, *paths = sys.argv[1:]
    topology = Topology("copy", checkpoint_seconds=0.1)
    topology.spout("lines", FileSpout(*paths, follow=mode == "follow"), parallelism=int(tasks))
    topology.bolt("out", FileSink("out"), parallelism=int(tasks)).shuffle("lines")
"""
LINES = numbered("line", 1000)


@pytest.fixture(autouse=True)
def app(cli):
    cli.write("app.py", COPY)


def copied():
    return sorted(
        json.loads(line)["line"] for path in Path("out").glob("*.jsonl") for line in path.read_bytes().splitlines()
    )


def test_every_line_is_copied_once_through_rotation_kills_and_other_task_counts(cli):
    written = []

    def write(count):
        lines = numbered("x" * 1000, count, len(written))
        append("a.log", lines)
        written.extend(lines)

    def start(tasks):
        return cli.start("run", "app.py", "--name", "n", "--workers", 2, "--", tasks, "follow", "a.log*")

    def committed_bytes():
        return sum(path.stat().st_size for path in Path("out").glob("*.jsonl"))

    write(10_000)
    run = start(2)
    pids = worker_pids("n")
    run.until(committed_bytes, "the first commit")
    write(3000)
    os.kill(pids[0], signal.SIGKILL)
    os.rename("a.log", "a.log.1")
    before = committed_bytes()
    write(6000)
    pids = worker_pids("n", other_than=pids)
    run.until(lambda: committed_bytes() > before, "a commit after the recovery")
    write(3000)
    run.kill()
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), "the workers to end")

    Path("a.log.2.gz").write_bytes(gzip.compress(Path("a.log.1").read_bytes(), 1))
    write(100)
    Path("a.log.1").write_bytes(Path("a.log").read_bytes())
    os.truncate("a.log", 0)
    write(10_000)
    run = start(3)
    run.until(lambda: committed_bytes() >= sum(len(line) + len('{"line":""}\n') for line in written), "all lines")
    run.interrupt()
    assert copied() == sorted(written)
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize("flags", ["", "--name n --workers 2"])
def test_standard_input_and_process_substitution(flags):
    append("a.gz", gzip.compress(as_bytes(LINES[:500])))
    append("b", as_bytes(LINES[500:])[:-1])
    command = f"cat a.gz | {shlex.join(WATERSPOUT)} run app.py {flags} -- 2 once - <(cat b)"
    subprocess.run(["bash", "-c", command], check=True, timeout=120)
    assert copied() == sorted(LINES)


def test_a_silent_pipe_holds_up_neither_checkpoints_nor_ctrl_c(cli):
    run = cli.start("run", "app.py", "--", 1, "once", "-", stdin=subprocess.PIPE)
    with run.process.stdin as pipe:
        pipe.write(b"a\nha")
        pipe.flush()
        run.until(lambda: copied() == ["a"], "the first line")
        pipe.write(b"lf\n")
        pipe.flush()
        run.until(lambda: copied() == ["a", "half"], "the second line")
        run.interrupt()


def test_a_truncated_archive_in_a_pipe_is_an_error_without_a_traceback(cli):
    append("cut.gz", gzip.compress(as_bytes(LINES))[:-20])
    with open("cut.gz") as cut:
        stderr = cli("run", "app.py", "--", 1, "once", "-", stdin=cut, code=1).stderr
    assert "standard input is a corrupt or truncated archive" in stderr
    assert "Traceback" not in stderr
