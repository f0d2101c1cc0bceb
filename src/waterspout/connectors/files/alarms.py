"""Has Linux say when a file or folder changes, which saves looking at thousands of quiet ones.

An alarm is only a hint to look sooner. None rings on another system, or for a write from another machine.
"""

import ctypes
import os
import struct
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

# From inotify(7).
_MODIFY, _MOVED_TO, _CREATE, _MOVE_SELF, _OVERFLOW, _ONE_SHOT = 0x2, 0x80, 0x100, 0x800, 0x4000, 0x8000_0000
_EVENT = struct.Struct("iIII")
_USER_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_USER_LIMIT_SHARE = 0.25
"""The limit is for all of a user's programs."""

FILE_CHANGES = _MODIFY | _MOVE_SELF
FOLDER_GAINS = _CREATE | _MOVED_TO


class Alarms(Generic[T]):
    """Each rings once, so a busy file costs no more than a quiet one."""

    def __init__(self, task_count: int) -> None:
        self._task_count = task_count
        self._descriptor = -1
        self._labels: dict[int, T] = {}

    def set(self, path: str, events: int, label: T) -> None:
        if len(self._labels) >= self._most:
            return
        if self._descriptor < 0:
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        mask = ctypes.c_uint32(events | _ONE_SHOT)
        if (number := self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)) >= 0:
            self._labels[number] = label

    def rung(self) -> list[T]:
        """The labels of those that have rung since the last call, or may have."""
        labels: list[T] = []
        with suppress(BlockingIOError):
            while self._labels:
                events, offset = os.read(self._descriptor, 2**16), 0
                while offset < len(events):
                    number, mask, _, name_bytes = _EVENT.unpack_from(events, offset)
                    offset += _EVENT.size + name_bytes
                    if mask & _OVERFLOW:
                        labels += self._labels.values()
                        self.close()
                    elif number in self._labels:
                        labels.append(self._labels.pop(number))
        return labels

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._labels = -1, {}

    @cached_property
    def _most(self) -> float:
        return int(_USER_LIMIT.read_text()) * _USER_LIMIT_SHARE / self._task_count if _USER_LIMIT.exists() else 0

    @cached_property
    def _libc(self) -> ctypes.CDLL:
        return ctypes.CDLL(None)
