"""Where checkpoints live: a flat set of named files, each sealed with a format version and a checksum."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from xxhash import xxh3_64_intdigest

from waterspout.model.errors import StateError

FORMAT_VERSION = 1
_MAGIC = b"WSPT"
_HEADER = struct.Struct("<4sIQ")


class Storage(Protocol):
    """It is pickled for the workers. Failures are raised as `OSError`."""

    def locate(self, name: str) -> str:
        """The file's place, for messages."""

    def names(self) -> list[str]: ...

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, data: bytes) -> None:
        """The file is durable by the time that the next `create` returns."""

    def create(self, name: str, data: bytes) -> None:
        """Write a file durably and all at once, or raise `FileExistsError` if the name is taken."""

    def delete(self, name: str) -> None:
        """A missing file is no error."""


@dataclass(frozen=True)
class FolderStorage:
    folder: Path

    def locate(self, name: str) -> str:
        return str(self.folder / name)

    def names(self) -> list[str]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.listdir(self.folder)

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        with (self.folder / name).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def create(self, name: str, data: bytes) -> None:
        draft = f"{name}.{os.urandom(4).hex()}.draft"
        try:
            self.write(draft, data)
            self._sync_names()
            # Unlike a rename, a link fails if its target exists.
            os.link(self.folder / draft, self.folder / name)
        finally:
            self.delete(draft)
        self._sync_names()

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def _sync_names(self) -> None:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def seal(payload: bytes) -> bytes:
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, xxh3_64_intdigest(payload)) + payload


def read_sealed(storage: Storage, name: str) -> bytes:
    try:
        data = storage.read(name)
    except FileNotFoundError:
        raise damaged(storage.locate(name), "is missing") from None
    magic, version, checksum = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    if magic == _MAGIC and version != FORMAT_VERSION:
        raise StateError(
            f"Checkpoint file {storage.locate(name)} has format version {version}, and this release reads "
            f"version {FORMAT_VERSION}. It is damaged, or a newer Waterspout wrote it: upgrade."
        )
    payload = data[_HEADER.size :]
    if magic != _MAGIC or checksum != xxh3_64_intdigest(payload):
        raise damaged(storage.locate(name), "fails its checksum")
    return payload


def damaged(place: str, how: str) -> StateError:
    return StateError(
        f"The checkpoint is damaged: {place} {how}. "
        "Restore its folder from a backup, or start from nothing with `waterspout forget NAME`."
    )


def unwritable(place: str, error: OSError) -> StateError:
    return StateError(
        f"Can't write {place}: {error.strerror or error}. The last checkpoint is intact: mend this and start again."
    )
