import os
import signal
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Commands
from waterspout import control

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers or a browser go to one process, which starts them once."""
    for item in items:
        shares_servers = item.path.parent.name == "connectors"
        item.add_marker(pytest.mark.xdist_group("connectors" if shares_servers else item.path.stem))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a state folder of its own."""
    monkeypatch.setenv("WATERSPOUT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def cli(tmp_path):
    """Runs `waterspout` in the test's folder, and ends whatever is left of it afterwards."""
    commands = Commands(tmp_path)
    yield commands
    commands.end_all()


@pytest.fixture
def ends_background_runs(monkeypatch, home):
    """For tests that submit or detach a run on this machine."""
    yield
    for run in control.runs():
        status = control.Run(run["name"]).status()
        if status["status"] not in ("finished", "killed", "failed"):
            with suppress(ProcessLookupError):
                if os.getpgid(pid := status["coordinator"]["pid"]) != os.getpgid(0):
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
