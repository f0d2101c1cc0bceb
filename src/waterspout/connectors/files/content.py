"""The bytes of a plain file, an archive or a pipe, addressed by their offset once unpacked."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any

from xxhash import xxh3_64_digest

from waterspout.connectors.files.text import Text

HEAD_BYTES = 2**16
_CHUNK_BYTES = 2**20
_SLICE_SECONDS = 0.05
# Truncating a file under a writer that doesn't append leaves zeros up to the writer's old position.
_HOLE = bytes(8)
MAGIC_BYTES = 10
_UNPACKERS = {
    re.compile(rb"\x1f\x8b\x08"): "isal.igzip",
    re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"): "bz2",
    re.compile(rb"\xfd7zXZ\x00"): "lzma",
    re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"): (
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    ),
}

Decoder = Callable[[bytes], Text]
"""Gives a file's `Text` from its first bytes."""


class NotYet(Exception):
    """An archive is still being wound forward. The same call will get further next time."""


class DamagedArchive(Exception):
    """It is corrupt, or ends too early."""


class Content:
    head: bytes
    """The first `HEAD_BYTES`, or all there is."""
    text: Text
    seal: bytes | None = None
    """Tells an archive from any other without unpacking it."""

    def read(self, offset: int, size_bytes: int) -> bytes:
        """Fewer bytes than asked for mean that there are no more for now."""
        raise NotImplementedError

    def reach(self, offset: int) -> int:
        """`offset`, or the size if that is less."""
        raise NotImplementedError

    def lines_before(self, offset: int) -> int:
        raise NotImplementedError

    def whole_lines(self, start: bytes) -> bytes:
        """Those among the content's first bytes, in the form of `Block.data`."""
        return self.text.clean(start[: self.text.newlines(start).rfind(b"\n") + 1], 0)

    def has_same_head(self) -> bool:
        """Whether the file still begins with `head`, from which reads are served."""
        return True

    def stored_bytes_before(self, offset: int) -> int:
        """About how much of the file on disk it takes to get this far."""
        return offset

    def focus(self, start: int, stop: int) -> None:
        """The next reads lie between these offsets, in any order."""

    def anew(self) -> "Content | None":
        """The same content for a second reader, where that can be had."""
        return None


def open_content(descriptor: int, decoder: Decoder, takes_turns: bool = True) -> Content:
    start = os.pread(descriptor, HEAD_BYTES, 0)
    if unpacker := unpacker_of(start):
        return Archive(descriptor, start, unpacker, decoder, takes_turns)
    return Plain(descriptor, start, decoder)


@contextmanager
def peeking(path: str, decoder: Decoder) -> Iterator[Content]:
    """A file's content, for a look in passing."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield open_content(descriptor, decoder, takes_turns=False)
    finally:
        os.close(descriptor)


class Plain(Content):
    """A file at the size it had when this was made."""

    def __init__(self, descriptor: int, start: bytes, decoder: Decoder) -> None:
        self._descriptor = descriptor
        self._hole_bytes = 0
        self.head = start
        if self.head.startswith(_HOLE):
            self._skip_hole()
        self.text = decoder(self.head)
        size = len(self.head) if len(self.head) < HEAD_BYTES else os.fstat(descriptor).st_size - self._hole_bytes
        self._size_bytes = size - size % self.text.unit_bytes
        self._counted_bytes = self._counted_lines = 0

    def read(self, offset: int, size_bytes: int) -> bytes:
        end = min(offset + size_bytes, self._size_bytes)
        if end <= len(self.head):
            return self.head[offset:end]
        return os.pread(self._descriptor, max(0, end - offset), self._hole_bytes + offset)

    def reach(self, offset: int) -> int:
        return min(offset, self._size_bytes)

    def lines_before(self, offset: int) -> int:
        if offset < self._counted_bytes:
            self._counted_bytes = self._counted_lines = 0
        for start in range(self._counted_bytes, offset, _CHUNK_BYTES):
            self._counted_lines += self.text.count_lines(self.read(start, min(_CHUNK_BYTES, offset - start)))
        self._counted_bytes = offset
        return self._counted_lines

    def has_same_head(self) -> bool:
        return os.pread(self._descriptor, len(self.head), self._hole_bytes) == self.head

    def anew(self) -> Content:
        return self

    def count_on_from(self, earlier: Content) -> None:
        """Saves counting the lines of a growing file from its start every time."""
        if isinstance(earlier, Plain) and self.head.startswith(earlier.head):
            self._counted_bytes, self._counted_lines = earlier._counted_bytes, earlier._counted_lines

    def _skip_hole(self) -> None:
        with suppress(OSError):
            self._hole_bytes = os.lseek(self._descriptor, 0, os.SEEK_DATA)
        while (head := os.pread(self._descriptor, HEAD_BYTES, self._hole_bytes)).startswith(b"\0"):
            self._hole_bytes += len(head) - len(head.lstrip(b"\0"))
        self.head = head


class Sequential(Content):
    """Content that comes in order. What is in focus stays at hand."""

    def _begin(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._buffer = bytearray()
        self._dropped_bytes = self._dropped_lines = 0
        self.is_over = False
        self.head = b""
        self.text = decoder(b"")

    def read(self, offset: int, size_bytes: int) -> bytes:
        end = self._fill(offset + size_bytes)
        return bytes(memoryview(self._buffer)[offset - self._dropped_bytes : end - self._dropped_bytes])

    def reach(self, offset: int) -> int:
        return self._fill(offset)

    def _fill(self, offset: int) -> int:
        while (size := self._dropped_bytes + len(self._buffer)) < offset and self._extend():
            pass
        return min(offset, size - size % self.text.unit_bytes)

    def lines_before(self, offset: int) -> int:
        return self._dropped_lines + self.text.count_lines(memoryview(self._buffer)[: offset - self._dropped_bytes])

    def _extend(self) -> bool:
        raise NotImplementedError

    def _append(self, chunk: bytes) -> None:
        self.is_over = not chunk
        self._buffer += chunk
        if len(self.head) < HEAD_BYTES:
            if self._buffer.startswith(_HOLE):
                self._buffer = self._buffer.lstrip(b"\0") or bytearray(_HOLE * bool(chunk))
            if (head := bytes(self._buffer[:HEAD_BYTES])) != self.head:
                self.head, self.text = head, self._decoder(head)

    def focus(self, start: int, stop: int) -> None:
        self._drop_before(start)

    def _drop_before(self, offset: int) -> None:
        size = min(offset - self._dropped_bytes, len(self._buffer))
        if (size := size - size % self.text.unit_bytes) >= _CHUNK_BYTES:
            self._dropped_lines += self.text.count_lines(memoryview(self._buffer)[:size])
            self._dropped_bytes += size
            del self._buffer[:size]


class Archive(Sequential):
    """Going back a long way unpacks it again from the start."""

    def __init__(self, descriptor: int, start: bytes, unpacker: str, decoder: Decoder, takes_turns: bool) -> None:
        self._descriptor = descriptor
        self._start = start
        self._unpacker = unpacker
        self._takes_turns = takes_turns
        """Whether a long way forward raises `NotYet` rather than take its time."""
        self._look_back_bytes = _CHUNK_BYTES
        size, end = len(start), start
        if size == HEAD_BYTES:
            size = os.fstat(descriptor).st_size
            end = os.pread(descriptor, HEAD_BYTES, max(0, size - HEAD_BYTES))
        self.seal = xxh3_64_digest(start + end, size)
        self._rewind(decoder)

    def read(self, offset: int, size_bytes: int) -> bytes:
        if offset + size_bytes <= len(self.head):
            return self.head[offset : offset + size_bytes]
        if offset < self._dropped_bytes:
            self._rewind(self._decoder)
        self._wind_to(offset)
        return super().read(offset, size_bytes)

    def reach(self, offset: int) -> int:
        self._wind_to(offset)
        return super().reach(offset)

    def focus(self, start: int, stop: int) -> None:
        super().focus(start, stop)
        self._look_back_bytes = max(stop - start, _CHUNK_BYTES)

    def stored_bytes_before(self, offset: int) -> int:
        return self._packed.position * offset // max(1, self._dropped_bytes + len(self._buffer))

    def anew(self) -> Content:
        return Archive(self._descriptor, self._start, self._unpacker, self._decoder, takes_turns=False)

    def _rewind(self, decoder: Decoder) -> None:
        self._begin(decoder)
        self._packed = RawReader(partial(_read_packed, self._descriptor, self._start))
        self._file = import_module(self._unpacker).open(self._packed)
        self._fill(HEAD_BYTES)

    def _wind_to(self, offset: int) -> None:
        turn_ends_at = time.monotonic() + _SLICE_SECONDS
        while (size := self._dropped_bytes + len(self._buffer)) < offset and self._extend():
            self._drop_before(size - self._look_back_bytes)
            if self._takes_turns and time.monotonic() > turn_ends_at:
                raise NotYet

    def _extend(self) -> bool:
        if not self.is_over:
            self._append(unpack(self._file.read, _CHUNK_BYTES if self.head else HEAD_BYTES))
        return not self.is_over


def _read_packed(descriptor: int, start: bytes, size_bytes: int, position: int) -> bytes:
    if position < len(start) or len(start) < HEAD_BYTES:
        return start[position : position + size_bytes]
    return os.pread(descriptor, size_bytes, position)


class RawReader(io.RawIOBase):
    """What the unpackers read from. It leaves the descriptor's own position alone."""

    def __init__(self, read_at: Callable[[int, int], bytes]) -> None:
        self._read_at = read_at
        self.position = 0

    def readinto(self, buffer: Any) -> int:
        data = self._read_at(len(buffer), self.position)
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def unpacker_of(start: bytes) -> str | None:
    """The module that unpacks what begins with these bytes."""
    for magic, module in _UNPACKERS.items():
        if magic.match(start):
            return module
    return None


def unpack(read: Callable[[int], bytes], size_bytes: int) -> bytes:
    try:
        return read(size_bytes)
    except Exception as error:
        # Each library has error classes of its own, some of them OSErrors. The system's errors have a number.
        if getattr(error, "errno", None):
            raise
        raise DamagedArchive(str(error)) from error
