"""Starts a local worker's process, ahead of its assignment if a command asks for that.

The spare process imports the engine while the command is still loading the app. If it is never used, it ends when
its sockets close.
"""

import os
import resource
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from waterspout.launch.child import Child
from waterspout.launch.processes import inherited_descriptors


class Started(NamedTuple):
    """A process that waits for its first order."""

    child: Child
    orders: socket.socket
    events: socket.socket


_spares: list[tuple[Any, Started]] = []


def stand_by(*, columnar: bool) -> None:
    """Starts the spare, for a named run in the foreground. For a `columnar` one it imports Polars too."""
    place = os.getcwd(), True, True
    _spares.append((_inheritance(*place), _start(sys.path, *place, columnar)))


def take(import_path: Sequence[str], cwd: str, *, foreground: bool, named: bool) -> Started:
    """The spare, unless there is none or a new process would differ from it."""
    if _spares:
        inheritance, spare = _spares.pop()
        if inheritance == _inheritance(cwd, foreground, named):
            return spare
        with spare.orders, spare.events:
            spare.child.kill()
            spare.child.wait()
    return _start(import_path, cwd, foreground, named, columnar=False)


def _start(import_path: Sequence[str], cwd: str, foreground: bool, named: bool, columnar: bool) -> Started:
    (orders, their_orders), (events, their_events) = socket.socketpair(), socket.socketpair()
    with their_orders, their_events:
        link = their_orders.fileno(), their_events.fileno()
        child = Child(
            "waterspout.launch.local",
            [*link, columnar],
            import_path,
            cwd,
            [*link, *(inherited_descriptors() if foreground else ())],
            catches_stdout=not foreground,
            catches_stderr=named,
        )
    return Started(child, orders, events)


def _inheritance(*settings: Any) -> Any:
    """What a new process would get from this one, and an app file may change as it loads."""
    # Importing Polars sets this one, in the worker as it does here.
    environment = {**os.environ, "_RJEM_MALLOC_CONF": ""}
    os.umask(umask := os.umask(0o077))
    limits = [resource.getrlimit(kind) for name, kind in vars(resource).items() if name.startswith("RLIMIT_")]
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else None
    rights = os.geteuid(), os.getegid(), os.getgroups()
    files = {}
    for descriptor in (0, 1, *inherited_descriptors()):
        with suppress(OSError):
            status = os.fstat(descriptor)
            files[descriptor] = status.st_dev, status.st_ino
    return settings, environment, files, umask, limits, cores, rights, os.nice(0)
