"""Runs a topology in the foreground of this process."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from waterspout.control.app import offer
from waterspout.control.home import RunFolder
from waterspout.control.journal import LocalJournal
from waterspout.core.placement import Placement
from waterspout.model.graph import Graph
from waterspout.model.plan import Plan, Program
from waterspout.runtime import steering
from waterspout.runtime.coordinator import Coordinator, RunResult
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
    plan, program = graph.compile()
    plan = plan.resized(workers)
    folder = None if name is None else RunFolder(name)
    journal = LocalJournal(folder)
    kept = (name, folder.path, FolderStorage(folder.checkpoints)) if folder else ()
    coordinator = Coordinator(plan, _launcher(plan, program, name), journal, *kept)
    journal.on_stdout_error = lambda error: coordinator.ask(steering.fail(error))
    if seconds is not None:
        coordinator.ask(steering.kill_after(coordinator, seconds))
    if on_status is not None:
        coordinator.ask(steering.report_status(coordinator, on_status))
    with ExitStack() as stack:
        if folder is not None:
            stack.enter_context(folder.held())
        stack.enter_context(_draining_on_signals(coordinator))
        return coordinator.run()


def _launcher(plan: Plan, program: Program, name: str | None) -> Launcher:
    if name is None and Placement(plan).workers == 1:
        from waterspout.launch.in_process import InProcessLauncher

        return InProcessLauncher(program)
    from waterspout.launch.local import LocalLauncher

    return LocalLauncher(program)


@contextmanager
def _draining_on_signals(coordinator: Coordinator) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM drains the topology, and the next stops it by force."""
    requests = [steering.kill]

    def handle(*_: object) -> None:
        coordinator.ask(requests.pop()(coordinator) if requests else steering.kill_at_once(coordinator))

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
