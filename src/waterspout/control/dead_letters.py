"""Where a run's dead letters are kept."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from waterspout.runtime.storage import Storage, unwritable

if TYPE_CHECKING:
    from waterspout.runtime.checkpoints import DeadLetters


class DeadLetterFile:
    """Lines of JSON. Without a path it is a temporary file, made when the first letter comes."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    @property
    def place(self) -> str:
        return str(self._path)

    def append(self, lines: Sequence[bytes]) -> int:
        if self._path is None:
            descriptor, name = tempfile.mkstemp(prefix="waterspout-dead-letters-", suffix=".jsonl")
            os.close(descriptor)
            self._path = Path(name)
        try:
            self._path.touch(mode=0o600)
            with self._path.open("ab") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
                return file.tell()
        except OSError as error:
            raise unwritable(self.place, error) from None

    def rewind(self, size_bytes: int) -> None:
        if self._path is not None and self._path.exists() and self._path.stat().st_size > size_bytes:
            os.truncate(self._path, size_bytes)

    def last(self, count: int) -> list[bytes]:
        if self._path is None or not self._path.exists() or count <= 0:
            return []
        with self._path.open("rb") as file:
            size_bytes, tail_bytes = file.seek(0, os.SEEK_END), 2**16
            while True:
                start = file.seek(max(0, size_bytes - tail_bytes))
                # The first line may have begun earlier, and the last may be half-written.
                lines = file.read().split(b"\n")[bool(start) : -1]
                if not start or len(lines) >= count:
                    return lines[-count:]
                tail_bytes *= 4


class DeadLetterObjects:
    """The same lines where nothing can be appended: an object for each checkpoint, named by its offset among them."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._size_bytes = 0

    @property
    def place(self) -> str:
        return self._storage.locate("")

    def append(self, lines: Sequence[bytes]) -> int:
        try:
            self._storage.write(f"{self._size_bytes:015}.jsonl", data := b"".join(lines))
        except OSError as error:
            raise unwritable(self.place, error) from None
        self._size_bytes += len(data)
        return self._size_bytes

    def rewind(self, size_bytes: int) -> None:
        self._size_bytes = size_bytes
        for name in self._storage.names():
            if name >= f"{size_bytes:015}":
                self._storage.delete(name)

    def last(self, count: int) -> list[bytes]:
        lines: list[bytes] = []
        for name in sorted(self._storage.names(), reverse=True):
            if len(lines) < count:
                lines[:0] = self._storage.read(name).splitlines()
        return lines[max(0, len(lines) - count) :]


class ScreenedDeadLetters:
    """Lines pass through `screen` before they are stored. It may change them, or not return."""

    def __init__(self, letters: "DeadLetters", screen: Callable[[Sequence[bytes]], Sequence[bytes]]) -> None:
        self._letters = letters
        self._screen = screen

    @property
    def place(self) -> str:
        return self._letters.place

    def append(self, lines: Sequence[bytes]) -> int:
        return self._letters.append(self._screen(lines))

    def rewind(self, size_bytes: int) -> None:
        self._letters.rewind(size_bytes)
