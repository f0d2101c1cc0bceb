"""Where a run's prints, logs, status and dead letters go."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from waterspout.control.dead_letters import ScreenedDeadLetters
from waterspout.control.home import RunFolder
from waterspout.control.logs import LogWriter
from waterspout.control.passwords import censored
from waterspout.control.terminal import encodable, harmless
from waterspout.core.messages import Logged
from waterspout.runtime.checkpoints import DeadLetters
from waterspout.runtime.protocol import Printed

_LETTER = msgspec.json.Decoder(dict[str, msgspec.Raw])


class LocalJournal:
    """Writes to the terminal in the foreground, and to the folder of a named run."""

    def __init__(
        self,
        folder: RunFolder | None,
        dead_letters: DeadLetters,
        passwords: Sequence[str],
        *,
        foreground: bool,
        first_log: int | None = None,
    ) -> None:
        self.dead_letters: DeadLetters = ScreenedDeadLetters(
            dead_letters, lambda lines: list(map(self._censored_letter, lines))
        )
        self.on_stdout_error: Callable[[OSError], object] = lambda error: None
        self._passwords = passwords
        self._folder = folder
        self._log = LogWriter(folder.logs, first_log) if folder else None
        self._foreground = foreground
        self._lock = threading.Lock()
        self._summary = ""

    def censored(self, text: str) -> str:
        return censored(text, self._passwords)

    def printed(self, printed: Sequence[Printed], worker: int) -> None:
        if self._foreground:
            try:
                with self._lock:
                    sys.stdout.write(
                        encodable("".join("".join(one.texts) for one in printed), sys.stdout.encoding or "utf-8")
                    )
                    sys.stdout.flush()
            except OSError as error:
                self.on_stdout_error(error)
        if self._log is not None:
            now = time.time()
            self._log.write(
                [
                    Logged(now, "PRINT", self.censored(text[:-1]), one.component, one.task, worker)
                    for one in printed
                    for text in one.texts
                ]
            )

    def logged(self, records: Sequence[Logged]) -> None:
        if self._foreground:
            with suppress(OSError):
                sys.stderr.write("".join(map(_for_terminal, records)))
                sys.stderr.flush()
        if self._log is not None:
            self._log.write(records)

    def status_changed(self, status: dict[str, Any]) -> None:
        if self._folder is None or self._log is None:
            return
        summary = f"Now {status['status']}" + (f": {status['error']}" if status["error"] else ".")
        if status["status"] == "recovering" and not status["restarts"]:
            summary = "Starting."
        if summary != self._summary:
            self._summary = summary
            self._log.write([Logged(time.time(), "ERROR" if status["error"] else "INFO", summary)])
        # A disk that can't be written is reported by the checkpoint that it stops.
        with suppress(OSError):
            self._folder.write_status(status)

    def _censored_letter(self, line: bytes) -> bytes:
        """The reason is an error's message. The value is data that someone will replay, and stays as it is."""
        letter = _LETTER.decode(line)
        reason = msgspec.json.decode(letter["reason"])
        if not isinstance(reason, str) or (shown := self.censored(reason)) == reason:
            return line
        return msgspec.json.encode({**letter, "reason": shown}) + b"\n"


def _for_terminal(record: Logged) -> str:
    if record.level == "STDERR":
        return f"{record.message}\n"
    source = f"{record.component}:{record.task}" if record.component else "waterspout"
    return harmless(f"{source}: {record.level.lower()}: {record.message}\n")
