"""A worker's process, as seen by whoever starts it: the local coordinator or a Ray actor."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BufferedReader
from typing import TYPE_CHECKING, Any

from waterspout.launch.processes import WORKER_ENVIRONMENT, is_running

if TYPE_CHECKING:
    from waterspout.core.messages import Logged

_EXIT_SECONDS = 2.0
_MOST_LINE_BYTES = 2**16
# The worker takes over our import path before it imports anything, so that it finds whatever we found.
# Frequent collections among the imports would find no garbage.
_BOOT = (
    "import gc, json, os, sys; sys.path[:], module, *arguments = json.loads(os.environ.pop('WATERSPOUT_WORKER'));"
    "gc.set_threshold(50_000); __import__(module, fromlist=['work']).work(*arguments)"
)


class Child:
    def __init__(
        self,
        module: str,
        arguments: Sequence[Any],
        import_path: Sequence[str],
        cwd: str | None,
        descriptors: Sequence[int] = (),
        *,
        catches_stdout: bool,
        catches_stderr: bool,
    ) -> None:
        """Calls `module.work(this pid, *arguments)` in a fresh process. A fork would hang once Polars has run."""
        boot = json.dumps([list(import_path), module, os.getpid(), *arguments])
        # In a session of its own it gets no Ctrl-C, which is the coordinator's to handle.
        self._process = subprocess.Popen(
            [sys.executable, "-P", *["-u"] * catches_stdout, "-X", "faulthandler", "-c", _BOOT, "waterspout-worker"],
            env={**WORKER_ENVIRONMENT, **os.environ, "WATERSPOUT_WORKER": boot},
            cwd=cwd,
            stdout=subprocess.PIPE if catches_stdout else None,
            stderr=subprocess.PIPE if catches_stderr else None,
            pass_fds=descriptors,
            start_new_session=True,
        )
        self.pid = self._process.pid
        self._readers: list[threading.Thread] = []

    def relay_output(self, worker: int, deliver: Callable[["Logged"], None]) -> None:
        """Hands over what the process and its children write outside hooks' `print` and `self.log`."""
        from waterspout.core.messages import Logged

        def relay(pipe: BufferedReader, level: str) -> None:
            def hand_over(lines: bytes) -> None:
                deliver(Logged(time.time(), level, lines.decode(errors="backslashreplace"), worker=worker))

            rest = b""
            with pipe:
                while data := pipe.read1(_MOST_LINE_BYTES):
                    lines, newline, rest = (rest + data).rpartition(b"\n")
                    if newline:
                        hand_over(lines)
                    elif len(rest) > _MOST_LINE_BYTES:
                        hand_over(rest)
                        rest = b""
            if rest:
                hand_over(rest)

        for pipe, level in ((self._process.stdout, "PRINT"), (self._process.stderr, "STDERR")):
            if pipe is not None:
                self._readers.append(threading.Thread(target=relay, args=(pipe, level), name=level, daemon=True))
                self._readers[-1].start()

    def is_running(self) -> bool:
        return is_running(self.pid)

    def kill(self) -> None:
        """Whatever its hooks started goes with it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def wait(self) -> None:
        """Gives it a moment to end by itself."""
        # A wait with a timeout polls, which would add up to 50 ms to every run.
        deadline = threading.Timer(_EXIT_SECONDS, self.kill)
        deadline.start()
        self._process.wait()
        deadline.cancel()
        self.kill()
        for reader in self._readers:
            reader.join(_EXIT_SECONDS)

    def explain_loss(self) -> str:
        try:
            code = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its link"
        return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
