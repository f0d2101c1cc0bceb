"""What executors tell each other, what the coordinator tells them, and what they report back.

Messages from one executor to another arrive in order. Only parcels need credit.
"""

from array import array
from typing import Any, TypeAlias

from msgspec import Struct

from waterspout.core.anchors import Anchor
from waterspout.core.manifest import TaskRecord
from waterspout.core.watermarks import Trail

# Between executors.


class Batch(Struct):
    """Tuples of one stream for one task."""

    task: int
    stream: str
    data: Any
    """A list of rows, or a frame."""
    anchors: list[Anchor] | None = None
    """One for each row, or one for the whole frame. None if the tuples are untracked."""
    trail: Trail = ()
    """Where the receiver keeps trails, the tasks that the tuples have come through."""


class Parcel(Struct):
    """What one flush of a task has for one executor."""

    source_task: int
    batches: Any
    """A list of `Batch`, or its pickle while rows from another worker wait their turn."""
    rows: int
    size_bytes: int
    times: dict[Trail, float] = {}
    """The newest event time on each trail that has had tuples since the last parcel."""
    promises: dict[Trail, float] = {}
    """Watermarks, each by the trail from the task that promised it."""
    received_at: float = 0.0

    @property
    def has_row_objects(self) -> bool:
        """Whether it holds rows that are not pickled."""
        return type(self.batches) is list and any(type(batch.data) is list for batch in self.batches)


class Barrier(Struct):
    sender: int
    epoch: int


class End(Struct):
    """The sender has finished, so that only barriers follow."""

    sender: int


class Credit(Struct):
    """The receiver is through with this much, and takes `window_rows` in flight from now on."""

    receiver: int
    rows: int
    size_bytes: int
    window_rows: int


class Tally(Struct):
    """A bolt task's news for one spout task about its trees."""

    spout_task: int
    counts: "list[tuple[str, int, array[int]]]" = []
    """A bolt, and 1 or -1 to add to what it holds of each of these roots."""
    failures: "list[tuple[str, array[int]]]" = []
    """A reason, and the roots that it fails."""
    extended: "list[array[int]]" = []
    needs_checkpoint: bool = False
    """The acks stand for changes that are safe only once a checkpoint covers them."""


class Stalled(Struct):
    """These tasks have had work for this long, or been paused, without getting on. It overtakes queued parcels."""

    tasks: range
    seconds: float
    received_at: float = 0.0


class Wake(Struct):
    task: int


# From the coordinator to every executor.


class Begin(Struct):
    active: bool


class Activate(Struct):
    active: bool


class Checkpoint(Struct):
    epoch: int


class Abandon(Struct):
    epoch: int


class Commit(Struct):
    epoch: int


class Halt(Struct):
    """Spouts stop for good. One that is in mid-hook and can't take a barrier there gets `grace_seconds` to return."""

    grace_seconds: float


class Finish(Struct):
    pass


class Close(Struct):
    pass


Command: TypeAlias = Begin | Activate | Checkpoint | Abandon | Commit | Halt | Finish | Close
Message: TypeAlias = Parcel | Barrier | End | Credit | Tally | Stalled | Wake | Command

# From an executor to the coordinator.


class Prepared(Struct):
    executor: int


class Switched(Struct):
    executor: int
    active: bool


class Saved(Struct):
    """The executor has passed a barrier, and what its tasks keep is written."""

    executor: int
    epoch: int
    records: list[TaskRecord]
    dead_letters: list[bytes]
    """Those since its previous barrier, as lines of JSON."""
    untold_ids: int = 0
    """Ids whose spout has yet to hear `ack` or `fail`."""
    starts_over: bool = False
    """A spout has emitted with no position, no ids and no `live`."""


class DeadLettered(Struct):
    """From a hook that no restore takes back, such as `commit`, so these letters can't wait for a checkpoint."""

    dead_letters: list[bytes]
    commit: tuple[str, int] | None = None
    """The task that prepared it, and its epoch. A commit may be repeated, and its letters count once."""


class WantsCheckpoint(Struct):
    executor: int


class Responsive(Struct):
    """The executor has seen an `Abandon`, so it is no longer inside the hook that held the checkpoint up."""

    executor: int


class Exhausted(Struct):
    """Every task of a spout executor is done and has no open tree."""

    executor: int


class Unwound(Struct):
    """A spout was stopped in mid-hook, so its state may not match what it emitted."""

    executor: int


class Finished(Struct):
    executor: int


class Closed(Struct):
    executor: int


class Crashed(Struct):
    message: str
    component: str | None = None
    task: int | None = None


class Logged(Struct):
    time: float
    level: str
    message: str
    component: str | None = None
    task: int | None = None
    worker: int | None = None


Progress: TypeAlias = (
    Prepared | Switched | Saved | DeadLettered | WantsCheckpoint | Responsive | Exhausted | Unwound | Finished | Closed
)
Report: TypeAlias = Progress | Crashed | Logged
