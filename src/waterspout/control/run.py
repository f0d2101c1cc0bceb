"""Runs a topology's coordinator in this process."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from waterspout.control import channel
from waterspout.control.app import offer
from waterspout.control.home import RunFolder
from waterspout.control.job import Job
from waterspout.control.journal import LocalJournal
from waterspout.control.passwords import find_passwords
from waterspout.control.service import Service
from waterspout.core.placement import Placement
from waterspout.launch.code import Code
from waterspout.launch.local import LocalLauncher
from waterspout.model.graph import Graph
from waterspout.runtime import steering
from waterspout.runtime.coordinator import Coordinator, RunResult
from waterspout.runtime.pickling import dump_program
from waterspout.runtime.protocol import Launcher
from waterspout.runtime.storage import FolderStorage


def run(
    graph: Graph,
    name: str | None = None,
    seconds: float | None = None,
    workers: int | None = None,
    on_status: Callable[[dict[str, Any]], None] | None = None,
) -> RunResult:
    offer(graph)
    with ExitStack() as stack:
        if name is None:
            coordinator = _temporary(graph, workers)
        else:
            folder, job = RunFolder(name), Job.of(graph, workers)
            stack.enter_context(folder.held())
            coordinator = stack.enter_context(serving(job, folder, foreground=True))
        if seconds is not None:
            coordinator.ask(steering.kill_after(coordinator, seconds))
        if on_status is not None:
            coordinator.ask(steering.report_status(coordinator, on_status))
        return run_until_signalled(coordinator)


def local_service(job: Job, folder: RunFolder, *, foreground: bool) -> Service:
    def keep(job: Job) -> None:
        job.save(folder.job)
        folder.next_job.unlink(missing_ok=True)

    def make_launcher(job: Job) -> Launcher:
        return LocalLauncher(job.program, job.code, foreground=foreground)

    journal = LocalJournal(folder, job.passwords, foreground=foreground)
    service = Service(job, folder, FolderStorage(folder.checkpoints), journal, make_launcher, keep)
    journal.on_stdout_error = lambda error: service.coordinator.ask(steering.fail(error))
    return service


@contextmanager
def serving(
    job: Job, folder: RunFolder, *, foreground: bool, predecessor: dict[str, Any] | None = None
) -> Iterator[Coordinator]:
    """The coordinator of a name that is held, behind its control socket."""
    service = local_service(job, folder, foreground=foreground)
    if predecessor is not None:
        service.take_over(predecessor)
    if not folder.job.exists():
        job.save(folder.job)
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


def _temporary(graph: Graph, workers: int | None) -> Coordinator:
    plan, program = graph.compile()
    plan = plan.resized(workers)
    launcher: Launcher
    if Placement(plan).workers == 1:
        from waterspout.launch.in_process import InProcessLauncher

        launcher = InProcessLauncher(program)
    else:
        launcher = LocalLauncher(dump_program(program), Code.of_this_process(snapshot=False), foreground=True)
    journal = LocalJournal(None, find_passwords(sys.argv, graph.config), foreground=True)
    coordinator = Coordinator(plan, launcher, journal)
    journal.on_stdout_error = lambda error: coordinator.ask(steering.fail(error))
    return coordinator
