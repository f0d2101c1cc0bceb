"""A child process that exchanges JSON messages, each followed by a line `end`.

Threads do all the reading and writing, so that a child that hangs or floods a pipe can't block a hook for ever.
"""

import json
import os
import shlex
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, Queue, SimpleQueue
from typing import IO, Any

from waterspout import WaterspoutError, die_with_parent

MOST_MESSAGE_BYTES = 64 * 2**20
_MOST_UNREAD_MESSAGES = 10_000
_STDERR_LINES = 20
_EXIT_SECONDS = 2


class Exited(WaterspoutError):
    """The child ended with code 0."""


class Child:
    def __init__(
        self,
        command: Sequence[str],
        folder: str | None,
        environment: Mapping[str, str],
        on_message: Callable[[], None],
        on_stderr: Callable[[str], None],
    ) -> None:
        self._name = shlex.join(command)
        self._incoming: Queue[Any] = Queue(_MOST_UNREAD_MESSAGES)
        """Messages, then the text of what was wrong with the next, or None at the end of the output."""
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._stderr_tail: deque[str] = deque(maxlen=_STDERR_LINES)
        try:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Ctrl-C must not reach it: it is needed while the topology drains.
                process_group=0,
                preexec_fn=partial(die_with_parent, os.getpid()),
            )
        except OSError as error:
            raise WaterspoutError(f"Can't start `{self._name}`: {error}.") from None
        self._stderr_reader = _thread(self._read_stderr, self._process.stderr, on_stderr)
        _thread(self._read, self._process.stdout, on_message)
        _thread(self._write, self._process.stdin)

    def send(self, message: Any) -> None:
        try:
            self._outgoing.put(json.dumps(message, allow_nan=False).encode() + b"\nend\n")
        except (TypeError, ValueError) as error:
            raise WaterspoutError(f"`{self._name}` can only be sent what JSON can hold: {error}.") from None

    def receive(self, seconds: float) -> dict[str, Any] | None:
        """The next message, or None if none comes in time. Raises if the child has ended or printed junk."""
        try:
            message = self._incoming.get(timeout=seconds)
        except Empty:
            return None
        if isinstance(message, dict):
            return message
        if message is not None:
            raise self.error(message)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        code = self._process.returncode
        raise self.error("closed its output" if code is None else f"exited with code {code}", exited=code == 0)

    def error(self, what: str, exited: bool = False) -> WaterspoutError:
        """Ends the child, so that all of its stderr can be shown."""
        self.close(wait_seconds=0)
        self._stderr_reader.join(_EXIT_SECONDS)
        stderr = "".join(f"\n    {line}" for line in self._stderr_tail)
        text = f"`{self._name}` {what}." + (f" Its stderr ends with:{stderr}" if stderr else " Its stderr is empty.")
        return Exited(text) if exited else WaterspoutError(text)

    def close(self, wait_seconds: float = _EXIT_SECONDS) -> None:
        self._outgoing.put(b"")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_seconds)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _write(self, stdin: IO[bytes]) -> None:
        with suppress(OSError), stdin:
            while data := self._outgoing.get():
                stdin.write(data)
                if self._outgoing.empty():
                    stdin.flush()

    def _read(self, stdout: IO[bytes], on_message: Callable[[], None]) -> None:
        with stdout:
            message: Any = {}
            while isinstance(message, dict):
                self._incoming.put(message := _read_message(stdout))
                # The hook empties the queue, so only a message that finds it empty needs a wake-up.
                if self._incoming.qsize() <= 1:
                    on_message()

    def _read_stderr(self, stderr: IO[bytes], on_stderr: Callable[[str], None]) -> None:
        with stderr:
            while line := stderr.readline(2000):
                self._stderr_tail.append(text := line.decode(errors="replace").rstrip())
                on_stderr(text)


def _read_message(stdout: IO[bytes]) -> dict[str, Any] | str | None:
    data = bytearray()
    while (line := stdout.readline(MOST_MESSAGE_BYTES)).rstrip() != b"end":
        if not line:
            return None
        data += line if data else line.lstrip()
        if len(data) > MOST_MESSAGE_BYTES:
            return f"sent a message of over {MOST_MESSAGE_BYTES // 2**20} MB"
        if not data.startswith(b"{") and data:
            break
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(data), dict):
            return message
    return f"printed {data[:200].decode(errors='replace')!r}, which is no multilang message. Logs belong on stderr"


def _thread(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="multilang", daemon=True)
    thread.start()
    return thread
