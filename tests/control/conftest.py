import os
import signal
from contextlib import suppress

import pytest

from tests.control.counting import Counting
from waterspout import control


@pytest.fixture(autouse=True)
def _nothing_is_left_running(monkeypatch, home):
    yield
    for run in control.runs():
        status = control.Run(run["name"]).status()
        if status["status"] not in ("finished", "killed", "failed"):
            with suppress(ProcessLookupError):
                if os.getpgid(pid := status["coordinator"]["pid"]) != os.getpgid(0):
                    os.killpg(os.getpgid(pid), signal.SIGKILL)


@pytest.fixture
def counting(cli):
    return Counting(cli.folder)
