"""What passes between the coordinator and a worker, beside executors' commands and reports."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from msgspec import Struct

from waterspout.core.messages import Command, Report
from waterspout.model.plan import Plan
from waterspout.runtime.host import Origin
from waterspout.runtime.stats import ExecutorStats

Address: TypeAlias = tuple[str, int]


class Assignment(Struct):
    """The first message to a worker in another process."""

    worker: int
    plan: Plan
    program: bytes
    origin: Origin
    secret: bytes
    """Proves to its peers that it belongs to this incarnation."""


class Listening(Struct):
    address: Address


class Peers(Struct):
    addresses: list[Address]


class Peek(Struct):
    component: str
    stream: str
    number: int


class Peeked(Struct):
    number: int
    tuples: list[dict[str, Any]]


class Heartbeat(Struct):
    executors: list[ExecutorStats]
    """Those that did anything since the last one."""
    memory_bytes: int


class Printed(Struct):
    texts: list[str]
    """Each is one or more whole lines."""
    component: str
    task: int | None


class Lost(Struct):
    reason: str


Order: TypeAlias = Command | Peers | Peek
Event: TypeAlias = Report | Listening | Peeked | Heartbeat | Printed | Lost
Deliver: TypeAlias = Callable[[list[Event]], None]


class WorkerHandle(Protocol):
    """The coordinator's hold on one worker."""

    pid: int
    node: str

    def send(self, order: Order) -> None:
        """Never blocks, and is harmless once the worker is gone."""

    def is_running(self) -> bool:
        """Asked when heartbeats stop. It must not depend on the worker's GIL, which user code may hold for long."""

    def dismiss(self, gently: bool) -> None:
        """Begin to end the worker. Gently, it may run its exit handlers."""

    def wait(self) -> None:
        """Return once the dismissed worker is gone."""


class Launcher(Protocol):
    def launch(self, plan: Plan, origin: Origin, deliveries: list[Deliver]) -> list[WorkerHandle]:
        """Start a worker for each of `deliveries`, which any thread may call with that worker's events, in order."""
