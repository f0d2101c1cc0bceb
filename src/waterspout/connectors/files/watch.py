"""Keeps track of which files there are, and which of them have changed since they were read."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from waterspout.connectors.files.content import Content
from waterspout.connectors.files.lines import STRIPE_BYTES
from waterspout.connectors.files.reading import Reading

_POLL_SECONDS = 0.1
_MOST_OPEN_FILES = 64
_LISTING_CPU_SHARE = 0.004
_NEWS_CPU_SHARE = 0.1
_DELETED_SECONDS = 10


class Found(NamedTuple):
    path: str
    status: os.stat_result
    origin: str | None = None
    """Set on a file that nobody named, but that looks like a rotation of this one."""
    is_handed: bool = False


class Stamp(NamedTuple):
    size_bytes: int
    modified_ns: int
    changed_ns: int


@dataclass(eq=False)
class Source:
    """One inode."""

    found: Found
    descriptor: int | None = None
    content: Content | None = None
    reading: Reading | None = None
    claim_ids: list[int] = field(default_factory=list)
    passed_bytes: int = 0
    read_stamp: Stamp | None = None
    """Its `stamp` when the last reading began."""
    changed_at: float = 0
    """When a reading first met that stamp. The file's own times may come from another machine's clock."""
    is_due: bool = False
    look_again_at: float = inf
    was_fresh: bool = False
    was_held_back: bool = False

    @property
    def stamp(self) -> Stamp:
        status = self.found.status
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def open(self, may_have_moved: bool) -> bool:
        """Returns False if the file has left its path since it was listed."""
        if self.descriptor is None:
            try:
                self.descriptor = os.open(self.found.path, os.O_RDONLY)
            except FileNotFoundError:
                if not may_have_moved:
                    raise
                return False
            if may_have_moved and not os.path.samestat(os.fstat(self.descriptor), self.found.status):
                self.close()
        return self.descriptor is not None

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = self.content = self.reading = None


class Watch:
    """The most recently written files stay open: they are cheap to poll, and can be read wherever they are moved.

    Listing the folders is what costs, so it gets rarer as they get larger, unless a file comes or goes.
    """

    def __init__(
        self, find: Callable[[], Iterable[Found]], follows: bool, task_count: int, now: Callable[[], float]
    ) -> None:
        self.sources: dict[tuple[int, int], Source] = {}
        self.due: deque[Source] = deque()
        self.total_bytes = self.passed_bytes = 0
        self._find = find
        # Every task watches every file, so the tasks split the allowances.
        self._most_open = max(4, _MOST_OPEN_FILES // task_count) if follows else 0
        self._listing_share = _LISTING_CPU_SHARE / task_count
        self._now = now
        self._open: set[Source] = set()
        self._waiting: set[Source] = set()
        self._folders: dict[str, int | None] = {}
        self._polled_at = self._listed_at = -inf
        self._listing_seconds = 0.0
        self._list()
        self._queue(self.sources.values())

    def poll(self) -> None:
        now = self._now()
        if 0 <= now - self._polled_at < _POLL_SECONDS:
            return
        self._polled_at = now
        candidates: Iterable[Source] = self._waiting.union(filter(self.refresh, self._open))
        share = self._listing_seconds / max(abs(now - self._listed_at), 1e-9)
        if share <= self._listing_share or (share <= _NEWS_CPU_SHARE and self._has_news()):
            self._list()
            candidates = self.sources.values()
        changed = [each for each in candidates if each.stamp != each.read_stamp or each.look_again_at <= now]
        changed.sort(key=lambda source: source.found.status.st_mtime_ns)
        # Fresh lines go ahead of a backlog.
        backlog = [each for each in changed if each.found.status.st_size - each.passed_bytes > STRIPE_BYTES]
        self._queue(backlog)
        self._queue(reversed(changed), ahead=True)

    def refresh(self, source: Source) -> bool:
        """Looks at an open file. Returns whether it has changed."""
        if source.descriptor is None:
            return False
        old, new = source.found.status, os.fstat(source.descriptor)
        if new.st_ctime_ns == old.st_ctime_ns and new.st_size == old.st_size and new.st_nlink == old.st_nlink:
            return False
        self.total_bytes += new.st_size - old.st_size
        source.found = source.found._replace(status=new)
        self.note_progress(source, source.passed_bytes)
        return True

    def note_progress(self, source: Source, passed_bytes: int) -> None:
        passed_bytes = min(passed_bytes, source.found.status.st_size)
        self.passed_bytes += passed_bytes - source.passed_bytes
        source.passed_bytes = passed_bytes

    def set_aside(self, source: Source, look_again_at: float) -> None:
        """The source at the head of `due` has nothing more for now."""
        self.due.popleft()
        source.is_due, source.reading, source.look_again_at = False, None, look_again_at
        # It may have changed while it was read.
        waits = look_again_at < inf or source.stamp != source.read_stamp
        (self._waiting.add if waits else self._waiting.discard)(source)
        if source.content and not source.content.seal and self._most_open:
            self._open.add(source)
            idle = (each for each in self._open if not each.is_due)
            if len(self._open) > self._most_open:
                self._close(min(idle, key=lambda each: each.found.status.st_mtime_ns))
        else:
            self._close(source)

    def close(self) -> None:
        for source in self.sources.values():
            self._close(source)

    def _close(self, source: Source) -> None:
        source.close()
        self._open.discard(source)

    def _queue(self, sources: Iterable[Source], ahead: bool = False) -> None:
        for source in sources:
            if not source.is_due:
                source.is_due = True
                (self.due.appendleft if ahead else self.due.append)(source)

    def _has_news(self) -> bool:
        return any(_changed_at(folder) != changed_at for folder, changed_at in self._folders.items())

    def _list(self) -> None:
        started_seconds = time.thread_time()
        self._folders = {folder: _changed_at(folder) for folder in self._folders}
        earlier, self.sources = self.sources, {}
        for found in self._find():
            key = (found.status.st_dev, found.status.st_ino)
            if key not in self.sources:
                source = self.sources[key] = earlier.pop(key) if key in earlier else Source(found)
                source.found, source.passed_bytes = found, min(source.passed_bytes, found.status.st_size)
        for key, source in earlier.items():
            is_quiet = source.stamp == source.read_stamp and self._now() - source.changed_at > _DELETED_SECONDS
            is_spent = is_quiet and not source.is_due and not source.found.status.st_nlink
            if source.descriptor is not None and not is_spent:
                self.sources[key] = source
            else:
                self._close(source)
                self._waiting.discard(source)
                if source.is_due:
                    self.due.remove(source)
        self._folders = {
            folder: self._folders.get(folder) for folder in {os.path.dirname(each.found.path) for each in self._open}
        }
        self.total_bytes = sum(source.found.status.st_size for source in self.sources.values())
        self.passed_bytes = sum(source.passed_bytes for source in self.sources.values())
        self._listed_at, self._listing_seconds = self._now(), time.thread_time() - started_seconds


def _changed_at(folder: str) -> int | None:
    try:
        return os.stat(folder or ".").st_mtime_ns
    except OSError:
        return None
