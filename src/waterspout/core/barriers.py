"""A bolt executor's inbox, which aligns barriers.

Each sender has its own queue. One whose barrier has come up is set aside until the barriers of all senders have,
so the executor's state at that point reflects exactly the tuples sent before the barrier.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from waterspout.core.messages import Barrier, End, Parcel


class Work(NamedTuple):
    sender: int
    parcels: list[Parcel]


class Aligned(NamedTuple):
    epoch: int


class AllEnded(NamedTuple):
    pass


class Inbox:
    def __init__(self, senders: Iterable[int], aligns: bool = True) -> None:
        """A run that neither restores nor commits needs no exact cut. Without `aligns`, barriers are only counted."""
        self._aligns = aligns
        self._queues: dict[int, deque[Parcel | Barrier | End]] = {sender: deque() for sender in senders}
        self._ready: dict[int, None] = {}
        """The senders whose queues can be read, in turn."""
        self._waiting: set[int] = set()
        self._aligning_epoch = self._past_epoch = 0
        self._unended = set(self._queues)

    def put(self, sender: int, message: Parcel | Barrier | End) -> None:
        self._queues[sender].append(message)
        self._offer(sender)

    def take(self, most_rows: int) -> Work | Aligned | AllEnded | None:
        """The next thing to do. Work is at least one parcel, and more from the same sender up to `most_rows`."""
        while self._ready:
            sender = next(iter(self._ready))
            del self._ready[sender]
            step = self._read(sender, most_rows)
            self._offer(sender)
            if step is not None:
                return step
        return None

    def abandon(self, epoch: int) -> None:
        """Gives up on this epoch and all earlier ones."""
        self._past_epoch = max(self._past_epoch, epoch)
        if self._aligning_epoch <= epoch:
            waiting, self._waiting = self._waiting, set()
            for sender in sorted(waiting):
                self._offer(sender)

    @property
    def has_work(self) -> bool:
        return bool(self._ready)

    def has_queued(self, sender: int) -> bool:
        return bool(self._queues[sender])

    def _offer(self, sender: int) -> None:
        if self._queues[sender] and not (self._aligns and sender in self._waiting):
            self._ready[sender] = None

    def _read(self, sender: int, most_rows: int) -> Work | Aligned | AllEnded | None:
        queue = self._queues[sender]
        message = queue.popleft()
        if isinstance(message, Parcel):
            parcels, rows = [message], message.rows
            while queue and isinstance(following := queue[0], Parcel) and rows + following.rows <= most_rows:
                queue.popleft()
                parcels.append(following)
                rows += following.rows
            return Work(sender, parcels)
        if isinstance(message, End):
            self._unended.remove(sender)
            return None if self._unended else AllEnded()
        if message.epoch <= self._past_epoch:
            return None
        # One checkpoint runs at a time, so a newer barrier means that the older ones were abandoned.
        self.abandon(message.epoch - 1)
        self._aligning_epoch = message.epoch
        self._waiting.add(sender)
        if len(self._waiting) < len(self._queues):
            return None
        self.abandon(message.epoch)
        return Aligned(message.epoch)
