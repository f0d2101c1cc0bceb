"""Interpreter and allocator settings that suit a worker."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Batches are thousands of short-lived tuples, and collecting among them finds nothing.
_GC_THRESHOLDS = 50_000, 10, 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextmanager
def tuned() -> Iterator[None]:
    """Afterwards it also puts back the switch interval, which `flood` varies."""
    switch_seconds, gc_thresholds = sys.getswitchinterval(), gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    _reuse_large_blocks()
    try:
        yield
    finally:
        sys.setswitchinterval(switch_seconds)
        gc.set_threshold(*gc_thresholds)


def _reuse_large_blocks() -> None:
    """glibc hands each batch's arrays back to the kernel, and faulting them in again costs a fifth of a columnar job.

    These are the values that its own thresholds can grow to.
    """
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
