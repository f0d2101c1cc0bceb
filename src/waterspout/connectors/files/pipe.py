"""Standard input and other pipes."""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from waterspout.connectors.files import lines
from waterspout.connectors.files.content import (
    HEAD_BYTES,
    MAGIC_BYTES,
    DamagedArchive,
    Decoder,
    RawReader,
    Sequential,
    unpack,
    unpacker_of,
)
from waterspout.connectors.files.reading import Reading, Turn


class Pipe(Sequential):
    """A thread waits for the writer, so that `read` never does. It calls `wake` when there is more."""

    def __init__(self, path: str, decoder: Decoder, wake: Callable[[], None]) -> None:
        self._begin(decoder)
        self._chunks: queue.Queue[bytes | Exception] = queue.Queue(64)
        self._wake = wake
        self._is_closed = False
        threading.Thread(target=self._pump, args=(path,), name=f"read {path}", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with suppress(queue.Empty):
            self._chunks.get_nowait()

    def _extend(self) -> bool:
        if self._chunks.empty():
            return False
        if isinstance(chunk := self._chunks.get(), Exception):
            raise chunk
        self._append(chunk)
        return not self.is_over

    def _pump(self, path: str) -> None:
        try:
            with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as pipe:
                self._copy(pipe.fileno())
        except (OSError, DamagedArchive) as error:
            self._put(error)

    def _copy(self, descriptor: int) -> None:
        start = b""
        while len(start) < MAGIC_BYTES and b"\n" not in start and (more := os.read(descriptor, HEAD_BYTES)):
            start += more
        source = RawReader(lambda size, position: start[position : position + size] or os.read(descriptor, size))
        unpacker = unpacker_of(start)
        read = import_module(unpacker).open(source).read1 if unpacker else source.read
        while not self._is_closed:
            self._put(chunk := unpack(read, HEAD_BYTES) if unpacker else read(HEAD_BYTES))
            if not chunk:
                break

    def _put(self, chunk: bytes | Exception) -> None:
        self._chunks.put(chunk)
        if self._chunks.qsize() <= 1:
            self._wake()


class PipeReading(Reading):
    content: Pipe

    def __init__(self, pipe: Pipe, path: str) -> None:
        super().__init__(pipe, path, lines.ALL_LANES, 0)

    def advance(self, turn: Turn) -> bool:
        # The first bytes decide the encoding, so they must be in before anything is cut.
        return bool(self.content.reach(HEAD_BYTES)) and super().advance(turn)

    @property
    def is_over(self) -> bool:
        return self.content.is_over and self.content.reach(self.position + 1) <= self.position

    def _is_final(self, size_bytes: int) -> bool:
        return self.content.is_over
