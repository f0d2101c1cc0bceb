"""What tests of every area share."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
WATERSPOUT = [sys.executable, "-m", "waterspout"]


def wait_for(condition, what="a condition", seconds=90):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return value


def require(condition, reason):
    """Skips the test if something that it needs is missing. In CI that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stored_status(name):
    """What the named run last wrote about itself, or {} before it has."""
    with suppress(FileNotFoundError):
        return json.loads(Path(os.environ["WATERSPOUT_HOME"], name, "status.json").read_text())
    return {}


def worker_pids(name, other_than=()):
    """Waits until the named run is active on workers that are all new."""

    def pids():
        status = stored_status(name)
        found = [worker["pid"] for worker in status.get("workers", ())]
        return status.get("status") == "active" and not set(found) & set(other_than) and found

    return wait_for(pids, f"{name} to be active")


class Background:
    """A command that runs while the test goes on. Its output so far is in `stdout` and `stderr`."""

    def __init__(self, command, folder, number, **options):
        self._stdout, self._stderr = folder / f".stdout-{number}", folder / f".stderr-{number}"
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr, **options)
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def stderr(self):
        return self._stderr.read_text()

    def until(self, condition, what="a condition"):
        """Like `wait_for`, but fails at once if the command ends first."""

        def check():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"it ended before {what}:\n{self.stderr}"
            return value

        return wait_for(check, what)

    def wait(self, code=0):
        assert self.process.wait(120) == code, self.stderr
        return self

    def interrupt(self):
        """Ctrl-C, and a clean end."""
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Commands:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def __call__(self, *arguments, code=0, **options):
        """Runs `waterspout ARGUMENTS` to its end, and checks its exit code."""
        command = [*WATERSPOUT, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=150, **options)
        assert result.returncode == code, result.stderr
        return result

    def start(self, *arguments, program=WATERSPOUT, **options):
        self._started.append(Background([*program, *map(str, arguments)], self.folder, len(self._started), **options))
        return self._started[-1]

    def write(self, name, text):
        """Writes a file, such as an app, into the test's folder."""
        path = self.folder / name
        path.write_text(textwrap.dedent(text))
        return path

    def end_all(self):
        for started in self._started:
            started.kill()
