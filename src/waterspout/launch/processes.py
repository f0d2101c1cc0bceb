"""Facts about processes that hold whatever their Python code is doing."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1

WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}
"""Defaults. Importing NumPy would start a spinning thread for each core, and executors are the parallelism here."""


def die_with_parent(parent: int) -> None:
    """Has Linux kill this process when the thread that started it ends, even while user code holds the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def inherited_descriptors() -> list[int]:
    """Those that the shell has handed to this process, such as /dev/fd/63 for <(zcat log.gz)."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            found += [descriptor] if descriptor > 2 and os.get_inheritable(descriptor) else []
    return found


def is_running(pid: int) -> bool:
    """False for a process that is gone or stopped. One that is merely busy is running."""
    import psutil

    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return False
