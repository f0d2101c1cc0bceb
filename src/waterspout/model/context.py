"""`self.context`: what a task knows about its place in the run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from waterspout.model.groupings import Input
from waterspout.model.state import Store


class Context(Protocol):
    """Available from `open` or `prepare` on."""

    topology: str
    """The topology's own name."""
    component: str
    components: Sequence[str]
    """The names of all components."""
    task: int
    """This task's id, unique in the topology."""
    task_index: int
    """This task's place among its component's tasks, from 0."""
    task_count: int
    worker: int
    """The index of the worker that runs this task, from 0."""
    config: Mapping[str, Any]
    inputs: Sequence[Input]
    message_timeout: float
    run_name: str | None
    """The name that state is kept under, or None in a temporary run."""
    folder: Path | None
    """A named run's private folder, for results that should live and die with its checkpoints."""
    lineage: str
    """Drawn at every fresh start, and the same through all resumes."""
    incarnation: int
    """Grows at every start and recovery of a lineage: a fencing token."""
    restored_epoch: int
    """The checkpoint that this incarnation started from, or 0."""
    key_groups: range
    """The key groups that a fields grouping sends to this task."""
    feeds_event_time: bool
    """Whether a bolt downstream goes by event time, so that it matters in which order a source emits."""

    def tasks_of(self, component: str) -> list[int]:
        """The task ids of a component, in order."""

    def subscribers_of(self, stream: str) -> Mapping[str, Input]:
        """The bolts that read one of this component's streams, and how."""

    def is_read(self, stream: str) -> bool:
        """Whether a bolt or a test harness reads one of this component's streams. If not, emits to it can be spared."""

    def adders_of(self, stream: str) -> list[str]:
        """The bolts that add up one of this component's streams, directly or behind bolts that pass it on."""

    def now(self) -> float:
        """Seconds since the epoch. In `waterspout.testing` this is the fake clock."""

    def batch_hint(self) -> int:
        """How many rows the subscribers can take in one go without stalling checkpoints.

        A source that emits frames should size them by this. It starts small and follows their measured speed.
        """

    def keep(self, name: str, store: Store, *, shared: bool = False) -> None:
        """Restore `store` from the last checkpoint and include it in the next ones. Call it in `open` or `prepare`.

        After a change of task count, a `shared` store gets the pieces of all old tasks and picks its part by itself.
        """

    def wake(self) -> None:
        """Have `on_wake` or `next_tuple` called as soon as possible. This alone may be called from any thread."""

    def checkpoint_soon(self) -> None:
        """Have the next checkpoint taken ahead of its time, as a sink does whose gathered writes grow large."""

    def count(self, name: str, amount: float = 1) -> None:
        """Add to a counter shown in `status`, the UI and `/metrics`. It starts from 0 with each incarnation."""

    def gauge(self, name: str, value: float) -> None:
        """Set a figure that is shown summed over tasks. A spout's gauge `lag` is its source lag."""
