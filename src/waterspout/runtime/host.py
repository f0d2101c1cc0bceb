"""Everything that an executor needs from its surroundings.

A worker provides it with threads, sockets and the real clock; `waterspout.testing` with none of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from waterspout.core.manifest import Manifest
from waterspout.core.messages import Crashed, Message, Report
from waterspout.runtime.storage import Storage


@dataclass(frozen=True)
class Origin:
    """What an incarnation starts from. A temporary run has no name, folder or storage."""

    manifest: Manifest
    name: str | None = None
    folder: Path | None = None
    storage: Storage | None = None


class Host(Protocol):
    waits_for_credit: bool
    """False where one thread runs all executors, since nobody would grant it."""
    keeps_emits: bool
    """True in a test, which may look at any stream."""
    is_flooded: bool
    """Rows keep the worker so busy that queues of them should be short. `flood` says why."""

    def clock(self) -> float:
        """Monotonic seconds."""

    def wall_clock(self) -> float:
        """Seconds since the epoch."""

    def send(self, sender: int, receiver: int, message: Message) -> None:
        """Post a message to another executor, in order. Raises if it can't be pickled."""

    def emitted(self, task: int, stream: str, data: Any) -> None:
        """See a list of rows, or a frame, on its way out."""

    def report(self, report: Report) -> None:
        """Tell the coordinator, in order."""

    def crash(self, report: Crashed, error: BaseException) -> None:
        """Stop the run."""

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        """Run a short action even if the executor is inside a hook by then."""

    def in_background(self, action: Callable[[], None]) -> None:
        """Run a slow action off the executor's thread, after the earlier ones."""
