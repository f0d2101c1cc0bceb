"""A run's log: numbered files of JSON lines, of which the oldest are deleted.

Files are never renamed, so a reader's place (a number and an offset) stays valid through rotation.
"""

import os
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from waterspout.control.terminal import encodable
from waterspout.core.messages import Logged
from waterspout.model.errors import WaterspoutError, suggest
from waterspout.runtime.storage import Storage

FILE_BYTES = 2**20
KEPT_FILES = 40
_MOST_MESSAGE_CHARACTERS = 2**17
_FILE = re.compile(r"(\d+)\.v1\.jsonl")
_RANKS = {"DEBUG": 0, "PRINT": 1, "INFO": 1, "STDERR": 2, "WARNING": 2, "ERROR": 3, "CRITICAL": 4}


class LogPage(NamedTuple):
    records: list[dict[str, Any]]
    """Oldest first, each with `time`, `level`, `message`, `component`, `task` and `worker`."""
    cursor: str
    """Pass it as `after` to get what has been written since."""


@dataclass(frozen=True)
class LogFilter:
    component: str | None = None
    task: int | None = None
    worker: int | None = None
    level: str | None = None
    search: str | None = None

    def __post_init__(self) -> None:
        if self.level and self.level.upper() not in _RANKS:
            raise WaterspoutError(f"There is no log level {self.level!r}. {suggest(self.level, _RANKS)}")

    def applied(self, records: list[Logged]) -> list[Logged]:
        for source in ("component", "task", "worker"):
            if (wanted := getattr(self, source)) is not None:
                records = [one for one in records if getattr(one, source) == wanted]
        if self.level:
            least = _RANKS[self.level.upper()]
            records = [one for one in records if _RANKS.get(one.level, _RANKS["INFO"]) >= least]
        if self.search:
            text = self.search.casefold()
            records = [one for one in records if text in one.message.casefold()]
        return records


class LogWriter:
    """Any thread may write. A full disk loses log lines, and is reported by the checkpoint that it stops."""

    def __init__(self, folder: Path, first_number: int | None = None) -> None:
        self._folder = folder
        self._number = first_number
        self._lock = threading.Lock()

    def write(self, records: Sequence[Logged]) -> None:
        lines = b"".join(map(_line, records))
        with self._lock, suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            if self._number is None:
                self._number = max(file_numbers(os.listdir(self._folder)), default=1)
            with (self._folder / file_name(self._number)).open("a+b") as file:
                # A crash or a full disk may have left half a line, which must not take the next one with it.
                is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
                file.write(b"\n" + lines if is_torn else lines)
                is_full = file.tell() > FILE_BYTES
            if is_full:
                self._number += 1
                (self._folder / file_name(self._number - KEPT_FILES)).unlink(missing_ok=True)


def read_log(files: Storage, wanted: LogFilter, last: int | None, after: str | None) -> LogPage:
    if not (place := re.fullmatch(r"(\d{1,18}):(\d{1,18})", after or "0:0")):
        raise WaterspoutError(f"{after!r} is no cursor of this log.")
    first_number, offset = int(place[1]), int(place[2])
    numbers = file_numbers(files.names())
    records: list[Logged] = []
    cursor = None
    for number in reversed([number for number in numbers if number >= first_number]):
        start = offset if number == first_number else 0
        try:
            data = files.read(file_name(number))
        except FileNotFoundError:
            break
        end = max(data.rfind(b"\n") + 1, start)
        cursor = cursor or f"{number}:{end}"
        records[:0] = wanted.applied(_decoded(data[start:end]))
        if last is not None and len(records) >= last:
            del records[: len(records) - last]
            break
    return LogPage(list(map(msgspec.structs.asdict, records)), cursor or place[0])


def file_name(number: int) -> str:
    return f"{number:08}.v1.jsonl"


def file_numbers(names: Iterable[str]) -> list[int]:
    return sorted(int(match[1]) for name in names if (match := _FILE.fullmatch(name)))


def _line(record: Logged) -> bytes:
    message = record.message
    if (excess := len(message) - _MOST_MESSAGE_CHARACTERS) > 0:
        message = f"{message[:_MOST_MESSAGE_CHARACTERS]}... ({excess:,} more characters)"
    return msgspec.json.encode(msgspec.structs.replace(record, message=encodable(message, "utf-8"))) + b"\n"


def _decoded(data: bytes) -> list[Logged]:
    decoder = msgspec.json.Decoder(Logged)
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        return decoder.decode_lines(data)
    # A crash has left half a line somewhere.
    records = []
    for line in data.splitlines():
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            records.append(decoder.decode(line))
    return records
