"""Starts a job's coordinator in the background: on this machine under a parent that restarts it, or on Ray."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from waterspout.control.dead_letters import DeadLetterFile
from waterspout.control.home import ENDED, RunFolder, read_record
from waterspout.control.job import Job
from waterspout.control.journal import LocalJournal
from waterspout.control.run import run_until_signalled, serving
from waterspout.control.sites import holding, site_of
from waterspout.control.store import Store
from waterspout.launch.local import LocalLauncher
from waterspout.model.errors import RunError, WaterspoutError
from waterspout.runtime.coordinator import Coordinator
from waterspout.runtime.storage import unwritable

_UNREACHABLE_SECONDS = 30


def start_in_background(job: Job, folder: RunFolder, storage: str | None) -> None:
    """Returns once it runs, and raises if it can't."""
    cluster = None if job.ray == "local" else job.ray
    with holding(folder) as lock:
        store = Store.chosen(folder, storage)
        if cluster is not None:
            _detach_on_cluster(job, folder, store, cluster)
        else:
            try:
                _detach_here(job, folder, store, lock)
            except OSError as error:
                raise unwritable(str(folder.path), error) from None
    _wait_until_it_runs(folder)
    if cluster is not None:
        # A coordinator on this machine does that by itself.
        job.keep(folder)


def _wait_until_it_runs(folder: RunFolder) -> None:
    site, answered_at = site_of(folder), time.monotonic()
    while (status := site.known_status())["status"] == "recovering":
        if status["error"] is None:
            answered_at = time.monotonic()
        elif time.monotonic() > answered_at + _UNREACHABLE_SECONDS:
            raise RunError(f"It was submitted, but can't be reached from here. {status['error']}")
        time.sleep(site.poll_seconds)
    if status["status"] == "failed":
        raise RunError(f"{status['error']}\n{folder.coordinator_stderr.read_text(errors='replace')[-2000:]}".strip())


def _first_status(job: Job, folder: RunFolder) -> dict[str, Any]:
    journal = LocalJournal(None, DeadLetterFile(None), (), foreground=False)
    status = Coordinator(
        job.plan, LocalLauncher(job.program, job.code, foreground=False), journal, folder.name
    ).status()
    return status | {"coordinator": None, "ray": job.ray}


def _detach_on_cluster(job: Job, folder: RunFolder, store: Store, address: str) -> None:
    from waterspout.launch.ray.session import connected

    folder.coordinator_stderr.write_text("")
    with connected(address, job.code):
        # Ray reads its settings when it is imported, and `connected` has made them by now.
        from waterspout.control.cluster import detach

        detach(job, folder, store, _first_status(job, folder))
    if not folder.job.exists():
        job.save(folder.job)


def _detach_here(job: Job, folder: RunFolder, store: Store, lock: int) -> None:
    """The new processes take over the lock, so the name is never free in between."""
    store.adopt(folder)
    job.save(folder.next_job)
    folder.write_status(_first_status(job, folder))
    folder.cluster.unlink(missing_ok=True)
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
    status = read_record(folder.status)
    if status is None or status["status"] in ENDED:
        return
    predecessor = status if role == "successor" else None
    try:
        job = Job.load(folder.next_job if folder.next_job.exists() else folder.job)
        with serving(job, folder, Store.of(folder), foreground=False, predecessor=predecessor) as coordinator:
            run_until_signalled(coordinator)
    except WaterspoutError as error:
        # It may have failed before there was a coordinator to say so.
        if (read_record(folder.status) or status)["status"] not in ENDED:
            # A successor could do no better.
            with suppress(OSError):
                folder.write_status(status | {"status": "failed", "error": str(error), "workers": []})


if __name__ == "__main__":
    _coordinate(*sys.argv[1:])
