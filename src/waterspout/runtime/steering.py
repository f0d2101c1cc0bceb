"""What an operator can ask of a running topology. Hand each request to `Coordinator.ask`.

A request answers once it is in effect.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

from waterspout.model.errors import WaterspoutError, suggest
from waterspout.runtime.coordinator import Coordinator, Request
from waterspout.runtime.protocol import Peek

_PATIENCE_SECONDS = 60
_MOST_PEEKED = 20


def status(coordinator: Coordinator) -> Request:
    yield from ()
    return coordinator.status()


def history(coordinator: Coordinator, after: float = 0) -> Request:
    yield from ()
    return [point for point in coordinator.monitor.history if point["time"] > after]


def activate(coordinator: Coordinator, active: bool) -> Request:
    coordinator.lifecycle.activate(active)
    # The next step records the change, which then outlives this coordinator.
    yield
    yield from _until(
        lambda: coordinator.is_running and coordinator.lifecycle.switched,
        lambda: (
            f"Not in effect yet: {coordinator.monitor.blame(seat.executor for seat in coordinator.placement.seats)}."
        ),
    )


def kill(coordinator: Coordinator, wait_seconds: float | None = None) -> Request:
    coordinator.stop(wait_seconds, for_good=True)
    while not coordinator.is_over:
        yield


def kill_at_once(coordinator: Coordinator) -> Request:
    coordinator.stop_at_once()
    yield from ()


def fail(error: BaseException) -> Request:
    """Ends the run with an error from outside it."""
    yield from ()
    raise error


def kill_after(coordinator: Coordinator, seconds: float) -> Request:
    """The time counts from when the spouts start."""
    while not coordinator.is_running:
        yield
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
    yield from kill(coordinator)


def rebalance(
    coordinator: Coordinator, workers: int | None, executors: Mapping[str, int], wait_seconds: float | None = None
) -> Request:
    while coordinator.next_plan is not None:
        yield
    plan = coordinator.plan.resized(workers, executors)
    coordinator.checkpoints.check_resumable(plan)
    coordinator.next_plan = plan
    coordinator.stop(wait_seconds, for_good=False)
    while coordinator.next_plan is plan:
        yield
    if coordinator.plan is not plan:
        # State that can't move has appeared while the topology drained, so it goes on as it was.
        coordinator.checkpoints.check_resumable(plan)


def peek(coordinator: Coordinator, component: str, stream: str) -> Request:
    """The stream's fields, and the last few tuples of each task with their values as short text."""
    components = coordinator.plan.components
    if component not in components:
        raise WaterspoutError(f"There is no component {component!r}. {suggest(component, components)}")
    if stream not in (streams := components[component].streams):
        raise WaterspoutError(f"{component!r} has no stream {stream!r}. {suggest(stream, streams)}")
    if not coordinator.is_running:
        raise WaterspoutError("The topology is starting. Try again in a moment.")
    order = Peek(component, stream, time.monotonic_ns())
    answers = coordinator.peeks[order.number] = []
    coordinator.broadcast(order)
    try:
        yield from _until(lambda: len(answers) >= len(coordinator.workers), lambda: "A worker is too busy to answer.")
    finally:
        del coordinator.peeks[order.number]
    return {"fields": list(streams[stream]), "tuples": [tup for tuples in answers for tup in tuples][:_MOST_PEEKED]}


def report_status(coordinator: Coordinator, callback: Callable[[dict[str, Any]], None]) -> Request:
    due_at = 0.0
    while not coordinator.is_over:
        if time.monotonic() >= due_at:
            callback(coordinator.status())
            due_at = time.monotonic() + 0.2
        yield


def _until(condition: Callable[[], bool], excuse: Callable[[], str]) -> Request:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise WaterspoutError(excuse())
        yield
