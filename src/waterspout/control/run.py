"""Runs a topology's coordinator in this process."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from waterspout.control import channel
from waterspout.control.app import offer
from waterspout.control.dead_letters import DeadLetterFile
from waterspout.control.home import RunFolder
from waterspout.control.job import Job
from waterspout.control.journal import LocalJournal
from waterspout.control.passwords import find_passwords
from waterspout.control.service import Service
from waterspout.control.sites import holding
from waterspout.control.store import Store
from waterspout.core.placement import Placement
from waterspout.launch.local import LocalLauncher
from waterspout.model.errors import WaterspoutError
from waterspout.model.graph import Graph
from waterspout.runtime import steering
from waterspout.runtime.coordinator import Coordinator, RunResult
from waterspout.runtime.protocol import Launcher
from waterspout.runtime.storage import Storage


def run(
    graph: Graph,
    name: str | None = None,
    seconds: float | None = None,
    workers: int | None = None,
    on_status: Callable[[dict[str, Any]], None] | None = None,
    ray: str | None = None,
    storage: str | None = None,
    stands_in_for: Job | None = None,
) -> RunResult:
    offer(graph, name=name, seconds=seconds, workers=workers, on_status=on_status, ray=ray, storage=storage)
    with ExitStack() as stack:
        if name is not None:
            folder = RunFolder(name)
            job = Job.of(graph, workers, folder, ray, stands_in_for)
            stack.enter_context(holding(folder))
            coordinator = stack.enter_context(serving(job, folder, Store.chosen(folder, storage), foreground=True))
        elif storage is not None:
            raise WaterspoutError("Only a named run keeps checkpoints. Add --name NAME, or leave out --storage.")
        else:
            coordinator = stack.enter_context(_temporary(graph, workers, ray))
        if seconds is not None:
            coordinator.ask(steering.kill_after(coordinator, seconds))
        if on_status is not None:
            coordinator.ask(steering.report_status(coordinator, on_status))
        return run_until_signalled(coordinator)


@contextmanager
def serving(
    job: Job, folder: RunFolder, store: Store, *, foreground: bool, predecessor: dict[str, Any] | None = None
) -> Iterator[Coordinator]:
    """The coordinator of a name that is held, behind its control socket."""
    with _launching(job, store.part("checkpoints"), foreground=foreground) as launcher:
        store.adopt(folder)
        folder.cluster.unlink(missing_ok=True)
        if not folder.job.exists():
            job.save(folder.job)
        journal = LocalJournal(folder, store.dead_letters(), job.passwords, foreground=foreground)
        service = Service(job, folder, store, journal, launcher, lambda job: job.keep(folder))
        journal.on_stdout_error = lambda error: service.coordinator.ask(steering.fail(error))
        if predecessor is not None:
            service.take_over(predecessor)
        # Before the socket is there, so that nobody takes an older status for this coordinator's.
        service.coordinator.announce()
        with channel.serving(folder.socket, service.answer):
            yield service.coordinator


def run_until_signalled(coordinator: Coordinator) -> RunResult:
    """The first Ctrl-C or SIGTERM drains the topology, and the next stops it by force."""
    requests = [steering.kill]

    def handle(*_: object) -> None:
        coordinator.ask(requests.pop()(coordinator) if requests else steering.kill_at_once(coordinator))

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        return coordinator.run()


@contextmanager
def _launching(job: Job, checkpoints: Storage | None, *, foreground: bool) -> Iterator[Launcher]:
    if job.ray is None:
        yield LocalLauncher(job.program, job.code, foreground=foreground)
        return
    from waterspout.launch.ray.session import connected

    with connected(job.ray, job.code):
        from waterspout.launch.ray.launcher import RayLauncher
        from waterspout.launch.ray.survey import take_survey

        launcher = RayLauncher(job.program, job.code.argv, take_survey(job.paths, job.code.cwd, checkpoints))
        launcher.check_room(job.plan)
        yield launcher


@contextmanager
def _temporary(graph: Graph, workers: int | None, ray: str | None) -> Iterator[Coordinator]:
    plan, program = graph.compile()
    plan = plan.resized(workers)
    with ExitStack() as stack:
        launcher: Launcher
        if Placement(plan).workers == 1 and ray is None:
            from waterspout.launch.in_process import InProcessLauncher

            launcher = InProcessLauncher(program)
        else:
            launcher = stack.enter_context(_launching(Job.of(graph, workers, None, ray), None, foreground=True))
        journal = LocalJournal(None, DeadLetterFile(None), find_passwords(sys.argv, graph.config), foreground=True)
        coordinator = Coordinator(plan, launcher, journal)
        journal.on_stdout_error = lambda error: coordinator.ask(steering.fail(error))
        yield coordinator
