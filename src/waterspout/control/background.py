"""Runs a job's coordinator in the background of this machine, under a parent that restarts it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from waterspout.control.home import ENDED, RunFolder, read_record, write_record
from waterspout.control.job import Job
from waterspout.control.run import local_service, run_until_signalled, serving
from waterspout.model.errors import WaterspoutError


def detach(job: Job, folder: RunFolder, lock: int) -> None:
    """The new processes take over the lock, so the name is never free in between."""
    job.save(folder.next_job)
    write_record(folder.status, local_service(job, folder, foreground=False).coordinator.status())
    parent = [sys.executable, "-I", "-S", str(Path(__file__).with_name("parent.py"))]
    with folder.coordinator_stderr.open("w") as stderr:
        subprocess.run(
            [*parent, sys.executable, "-P", "-m", __name__, str(folder.path), str(lock)],
            stdin=subprocess.DEVNULL,
            stdout=stderr,
            stderr=stderr,
            pass_fds=[lock],
            start_new_session=True,
            check=True,
        )


def _coordinate(path: str, lock: str, role: str) -> None:
    """Returns when the topology has ended, well or badly. Any other exit makes the parent start a successor."""
    os.set_inheritable(int(lock), False)
    folder = RunFolder(Path(path).name, Path(path).parent)
    predecessor = read_record(folder.status) if role == "successor" else None
    if predecessor is not None and predecessor["status"] in ENDED:
        return
    job = Job.load(folder.next_job if folder.next_job.exists() else folder.job)
    with serving(job, folder, foreground=False, predecessor=predecessor) as coordinator, suppress(WaterspoutError):
        run_until_signalled(coordinator)


if __name__ == "__main__":
    _coordinate(*sys.argv[1:])
