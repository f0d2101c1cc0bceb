"""A worker's actor. It holds the worker's CPU and memory, and runs the worker itself as a child process.

So it can tell a busy worker from a frozen one, catch a crash's last words, and restart a worker without the head.
"""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import ray

from waterspout.core.messages import Logged
from waterspout.launch import dialling
from waterspout.launch.child import Child
from waterspout.launch.ray.nodes import USER_HOME
from waterspout.launch.ray.survey import Sight, own_node
from waterspout.runtime.protocol import Address

_POLL_SECONDS = 1.0
_MOST_QUEUED_RECORDS = 1000


class Slot:
    def __init__(self) -> None:
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        self._node = own_node()
        self._child: Child | None = None
        self._output: Queue[Logged] = Queue(_MOST_QUEUED_RECORDS)
        self._lock = threading.Lock()

    def identify(self, needs: Sequence[Sight], store_folder: Path | None) -> tuple[str, str, bool]:
        """The node's id and address, and whether it sees the folders that the worker needs."""
        sees = all(sight.includes(self._node) for sight in needs) and (not store_folder or os.path.isdir(store_folder))
        return ray.get_runtime_context().get_node_id(), self._node, sees

    def start(self, worker: int, coordinator: Address, secret: bytes, cwd: Sight | None, argv: list[str]) -> int:
        """Where the submitter's folder can't be seen, the worker runs in Ray's copy of the app."""
        folder = cwd.folder if cwd and cwd.includes(self._node) else None
        import_path = [os.getcwd(), *map(os.path.abspath, sys.path)]
        arguments = (self._node, coordinator, secret.hex(), argv)
        with self._lock:
            self.stop(gently=False)
            child = Child(dialling.__name__, arguments, import_path, folder, catches_stdout=True, catches_stderr=True)
            child.relay_output(worker, self._output.put)
            self._child = child
        return child.pid

    def poll(self) -> tuple[list[Logged], bool]:
        """Waits briefly for output, and says whether the worker is running."""
        records = []
        with suppress(Empty):
            records.append(self._output.get(timeout=_POLL_SECONDS))
        return records + self._take_output(), self._child is not None and self._child.is_running()

    def explain_loss(self) -> str:
        assert self._child is not None
        return self._child.explain_loss()

    def stop(self, gently: bool, pid: int | None = None) -> list[Logged]:
        """Returns its last output. With a pid, a later worker is left alone."""
        if (child := self._child) is not None and pid in (None, child.pid):
            if not gently:
                child.kill()
            child.wait()
        return [] if pid is None else self._take_output()

    def _take_output(self) -> list[Logged]:
        records = []
        with suppress(Empty):
            for _ in range(_MOST_QUEUED_RECORDS):
                records.append(self._output.get_nowait())
        return records
