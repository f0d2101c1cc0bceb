"""Keeps track of which files there are, and which of them have changed since they were read."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from waterspout.connectors.files.alarms import FILE_CHANGES, FOLDER_GAINS, Alarms
from waterspout.connectors.files.content import Content
from waterspout.connectors.files.lines import STRIPE_BYTES
from waterspout.connectors.files.listing import Found, Inode
from waterspout.connectors.files.reading import Reading
from waterspout.connectors.files.rewrites import Note

_POLL_SECONDS = 0.1
_MOST_OPEN_FILES = 64
_LISTING_CPU_SHARE = 0.004
_NEWS_CPU_SHARE = 0.1
_DELETED_SECONDS = 10


class Stamp(NamedTuple):
    size_bytes: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(eq=False)
class Source:
    """One inode."""

    found: Found
    stamp: Stamp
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
    """It was read so soon after a change that another may have left the same stamp."""
    was_held_back: bool = False
    """The log has said that its last line is unfinished."""
    note: Note | None = None

    def update(self, found: Found) -> None:
        if found.handed_ns != self.found.handed_ns:
            # Whoever hands a file over again must hear again what is wrong with it.
            self.read_stamp, self.was_held_back = None, False
        self.found, self.stamp = found, Stamp.of(found.status)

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

    The others have an alarm. Listing the folders finds all the rest, but it is what costs, so it gets rarer as they
    get larger, unless a file comes or goes.
    """

    def __init__(
        self, find: Callable[[], Iterable[Found]], follows: bool, task_count: int, now: Callable[[], float]
    ) -> None:
        self.sources: dict[Inode, Source] = {}
        self.due: deque[Source] = deque()
        self.total_bytes = self.passed_bytes = 0
        self._find = find
        self._follows = follows
        # Every task watches every file, so the tasks split the allowances.
        self._most_open = max(4, _MOST_OPEN_FILES // task_count)
        self._listing_share = _LISTING_CPU_SHARE / task_count
        self._now = now
        self._open: set[Source] = set()
        self._waiting: set[Source] = set()
        self._folders: dict[str, int | None] = {}
        """Those of the open files, each with the time of its last change."""
        self._alarms: Alarms[Inode | None] = Alarms(task_count)
        """A folder's is labelled None."""
        self._has_heard_news = False
        self._polled_at = self._listed_at = -inf
        self._listing_seconds = 0.0
        self._list()
        self._queue(self.sources.values())

    def poll(self) -> None:
        now = self._now()
        if 0 <= now - self._polled_at < _POLL_SECONDS:
            return
        self._polled_at = now
        for inode in self._alarms.rung():
            if inode is None:
                self._has_heard_news = True
            elif (source := self.sources.get(inode)) and source.descriptor is None:
                self._set_alarm(source)
        candidates: Iterable[Source] = self._waiting.union(filter(self.refresh, self._open))
        share = self._listing_seconds / max(abs(now - self._listed_at), 1e-9)
        if share <= self._listing_share or (share <= _NEWS_CPU_SHARE and self._has_news()):
            self._list()
            candidates = self.sources.values()
        changed = [each for each in candidates if each.stamp != each.read_stamp or each.look_again_at <= now]
        changed.sort(key=lambda source: source.stamp.modified_ns)
        # Fresh lines go ahead of a backlog.
        backlog = [each for each in changed if each.stamp.size_bytes - each.passed_bytes > STRIPE_BYTES]
        self._queue(backlog)
        self._queue(reversed(changed), ahead=True)

    def refresh(self, source: Source) -> bool:
        """Looks at an open file. Returns whether it has changed."""
        return source.descriptor is not None and self._note_status(source, os.fstat(source.descriptor))

    def note_progress(self, source: Source, passed_bytes: int) -> None:
        passed_bytes = min(passed_bytes, source.stamp.size_bytes)
        self.passed_bytes += passed_bytes - source.passed_bytes
        source.passed_bytes = passed_bytes

    def set_aside(self, source: Source, look_again_at: float) -> None:
        """The source at the head of `due` has nothing more for now."""
        self.due.popleft()
        source.is_due, source.reading, source.look_again_at = False, None, look_again_at
        # It may have changed while it was read.
        waits = look_again_at < inf or source.stamp != source.read_stamp
        (self._waiting.add if waits else self._waiting.discard)(source)
        if not self._follows:
            source.close()
        elif source.content and not source.content.seal:
            self._open.add(source)
            idle = (each for each in self._open if not each.is_due)
            if len(self._open) > self._most_open:
                self._retire(min(idle, key=lambda each: each.stamp.modified_ns))
        else:
            self._retire(source)

    def close(self) -> None:
        self._alarms.close()
        for source in self.sources.values():
            self._close(source)

    def _close(self, source: Source) -> None:
        source.close()
        self._open.discard(source)

    def _retire(self, source: Source) -> None:
        self._close(source)
        self._set_alarm(source)

    def _set_alarm(self, source: Source) -> None:
        """It also looks at the file, since no alarm rings for what has happened already."""
        self._alarms.set(source.found.path, FILE_CHANGES, source.found.inode)
        with suppress(OSError):
            if os.path.samestat(status := os.stat(source.found.path), source.found.status):
                if self._note_status(source, status):
                    self._waiting.add(source)
                return
        self._has_heard_news = True

    def _note_status(self, source: Source, new: os.stat_result) -> bool:
        old = source.found.status
        if new.st_ctime_ns == old.st_ctime_ns and new.st_size == old.st_size and new.st_nlink == old.st_nlink:
            return False
        self.total_bytes += new.st_size - old.st_size
        source.update(source.found._replace(status=new))
        self.note_progress(source, source.passed_bytes)
        return True

    def _queue(self, sources: Iterable[Source], ahead: bool = False) -> None:
        for source in sources:
            if not source.is_due:
                source.is_due = True
                (self.due.appendleft if ahead else self.due.append)(source)

    def _has_news(self) -> bool:
        return self._has_heard_news or any(_changed_at(folder) != at for folder, at in self._folders.items())

    def _list(self) -> None:
        started_seconds = time.thread_time()
        self._has_heard_news = False
        self._folders = {folder: _changed_at(folder) for folder in self._folders}
        unlisted, self.sources = self.sources, {}
        for found in self._find():
            if (inode := found.inode) in self.sources:
                continue
            if source := unlisted.pop(inode, None):
                source.update(found)
                source.passed_bytes = min(source.passed_bytes, source.stamp.size_bytes)
            self.sources[inode] = source or Source(found, Stamp.of(found.status))
        for inode, source in unlisted.items():
            if source.descriptor is not None and not self._is_spent(source):
                self.sources[inode] = source
            else:
                self._drop(source)
        if self._follows:
            self._watch_folders()
        self.total_bytes = sum(source.stamp.size_bytes for source in self.sources.values())
        self.passed_bytes = sum(source.passed_bytes for source in self.sources.values())
        self._listed_at, self._listing_seconds = self._now(), time.thread_time() - started_seconds

    def _is_spent(self, source: Source) -> bool:
        """Whether an open file is deleted, read to its end, and no longer written."""
        is_quiet = source.stamp == source.read_stamp and self._now() - source.changed_at > _DELETED_SECONDS
        return is_quiet and not source.is_due and not source.found.status.st_nlink

    def _drop(self, source: Source) -> None:
        self._close(source)
        self._waiting.discard(source)
        if source.is_due:
            self.due.remove(source)

    def _watch_folders(self) -> None:
        self._folders = {folder: self._folders.get(folder) for folder in _folders_of(self._open)}
        # Few files are listed at nearly every poll anyway.
        if len(self.sources) > self._most_open:
            for folder in _folders_of(self.sources.values()):
                self._alarms.set(folder, FOLDER_GAINS, None)


def _folders_of(sources: Iterable[Source]) -> set[str]:
    return {os.path.dirname(source.found.path) or "." for source in sources}


def _changed_at(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return None
