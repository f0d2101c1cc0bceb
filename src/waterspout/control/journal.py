"""Where a local run's prints, logs, status and dead letters go."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from waterspout.control.home import RunFolder, write_record
from waterspout.control.terminal import harmless
from waterspout.core.messages import Logged
from waterspout.runtime.checkpoints import DeadLetters
from waterspout.runtime.protocol import Printed
from waterspout.runtime.storage import unwritable

LOG_FILE_BYTES = 10 * 2**20
OLD_LOG_FILES = 4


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


class LocalJournal:
    """Writes to the terminal in the foreground, and to the folder of a named run."""

    def __init__(self, folder: RunFolder | None, foreground: bool = True) -> None:
        self.dead_letters: DeadLetters = DeadLetterFile(folder.dead_letters if folder else None)
        self.on_stdout_error: Callable[[OSError], object] = lambda error: None
        self._folder = folder
        self._foreground = foreground
        self._lock = threading.Lock()

    def printed(self, printed: Sequence[Printed], worker: int) -> None:
        if self._foreground:
            try:
                with self._lock:
                    sys.stdout.write(_encodable("".join(one.lines for one in printed), sys.stdout.encoding or "utf-8"))
                    sys.stdout.flush()
            except OSError as error:
                self.on_stdout_error(error)
        now = time.time()
        self._keep([Logged(now, "PRINT", one.lines[:-1], one.component, one.task, worker) for one in printed])

    def logged(self, record: Logged) -> None:
        if self._foreground:
            source = f"{record.component}:{record.task}" if record.component else "waterspout"
            print(harmless(f"{source}: {record.level.lower()}: {record.message}"), file=sys.stderr, flush=True)
        self._keep([record])

    def status_changed(self, status: dict[str, Any]) -> None:
        if self._folder is not None:
            summary = f"Now {status['status']}" + (f": {status['error']}" if status["error"] else ".")
            self._keep([Logged(time.time(), "ERROR" if status["error"] else "INFO", summary)])
            # A full disk is reported by the checkpoint that it stops.
            with suppress(OSError):
                write_record(self._folder.status, status)

    def _keep(self, records: list[Logged]) -> None:
        if self._folder is None:
            return
        for record in records:
            record.message = _encodable(record.message, "utf-8")
        path = self._folder.log
        with self._lock, suppress(OSError):
            with path.open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
                is_full = file.tell() > LOG_FILE_BYTES
            if is_full:
                names = [path, *(path.with_name(f"{path.name}.{age}") for age in range(1, OLD_LOG_FILES + 1))]
                for newer, older in reversed(list(pairwise(names))):
                    with suppress(FileNotFoundError):
                        newer.replace(older)


def _encodable(text: str, encoding: str) -> str:
    return text.encode(encoding, "backslashreplace").decode(encoding)
