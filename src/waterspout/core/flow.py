"""Credit between a pair of executors.

A sender may have a window of rows and bytes in flight. It sends first and waits afterwards, so a flush or a
barrier never waits for credit, and what is in flight exceeds the window by one batch at most. The receiver sizes
the windows to hold about 100 ms of its work in all, which bounds memory and the time that a barrier queues.
"""

from dataclasses import dataclass
from sys import getsizeof
from typing import Any

from waterspout.core.messages import Credit

QUEUED_WORK_SECONDS = 0.1
QUEUED_BYTES = 8 * 2**20
# Bolts on frames work in bursts, and their senders should not stand still during one.
_FRAME_FACTOR = 3
_MOST_ROWS = 4_000_000
_GROWTH = 16
# Until a bolt is measured it may take seconds for each tuple, and queued tuples must not time out.
_FIRST_ROWS = 8
_FIRST_FRAME_ROWS = 4096
# A call on a frame may cost much the same whatever its size, and ever smaller frames would only make that worse.
# So frames may queue for longer: up to this many rows in this many seconds, or a few times the cost of a tiny call.
_FRAME_ROWS, _FRAME_SECONDS = 8192, 1.0
_TINY_CALL_ROWS = 4
CACHED_ROWS = 2048
"""So many rows stay in the CPU's cache as Python objects. Beyond that they cost half as much again."""
# Each receiver pays for its part of a batch, so with many of them batches may be larger and older.
_ROWS_PER_RECEIVER, _LINGER_SECONDS_PER_RECEIVER, _MOST_RECEIVERS = 400, 0.0004, 128
_LINGER_SECONDS = 0.008


@dataclass
class Window:
    """The sender's view of one pair."""

    rows: int
    size_bytes: int
    hint_rows: int = 0
    """Stands in for `rows` in sizing frames, until the receiver has been measured."""
    rows_in_flight: int = 0
    bytes_in_flight: int = 0
    recent_rows: float = 1.0
    """A fading sum of the rows sent, to tell this receiver's share of what is emitted."""

    @classmethod
    def initial(cls, senders: int, takes_frames: bool) -> "Window":
        size_bytes = QUEUED_BYTES * (_FRAME_FACTOR if takes_frames else 1)
        return cls(_FIRST_ROWS, max(2**18, size_bytes // senders), _FIRST_FRAME_ROWS * takes_frames)

    @property
    def overdrawn(self) -> bool:
        return self.rows_in_flight > self.rows or self.bytes_in_flight > self.size_bytes

    def spend(self, rows: int, size_bytes: int) -> None:
        self.rows_in_flight += rows
        self.bytes_in_flight += size_bytes

    def refund(self, credit: Credit) -> None:
        self.spend(-credit.rows, -credit.size_bytes)
        self.rows, self.hint_rows = credit.window_rows, 0


class Pace:
    """The receiver's side: measures its speed and decides on credits."""

    def __init__(self, executor: int, senders: list[int], takes_frames: bool) -> None:
        self._executor = executor
        self._takes_frames = takes_frames
        # Here "in flight" is what has been processed but not yet credited.
        self._windows = {sender: Window.initial(len(senders), takes_frames) for sender in senders}
        self._rows = self._seconds = self._blocked_seconds = self._tiny_call_seconds = 0.0

    def measure(self, rows: int, seconds: float, blocked_seconds: float) -> None:
        """`seconds` includes the time blocked by subscribers, so a slow bolt shrinks every window upstream."""
        if rows <= _TINY_CALL_ROWS:
            self._tiny_call_seconds = seconds - blocked_seconds
        fade = QUEUED_WORK_SECONDS / (QUEUED_WORK_SECONDS + seconds) * 0.9
        self._rows = self._rows * fade + rows
        self._seconds = self._seconds * fade + seconds
        self._blocked_seconds = self._blocked_seconds * fade + blocked_seconds

    def rows_in(self, seconds: float) -> int:
        """How many rows take about this long."""
        return self._rows_in(seconds, self._seconds) if self._rows else 1

    def window_rows(self, senders: int = 1) -> int:
        """How many rows each of this many senders may have in flight."""
        rows = self.rows_in(QUEUED_WORK_SECONDS) // senders
        if self._takes_frames:
            worthwhile = max(min(_FRAME_ROWS, self.rows_in(_FRAME_SECONDS)), self.rows_in(4 * self._tiny_call_seconds))
            rows = max(rows * _FRAME_FACTOR, min(worthwhile, self._rows_in(QUEUED_WORK_SECONDS, self._blocked_seconds)))
        return rows

    def credit(self, sender: int, rows: int, size_bytes: int, fits_cache: bool = False) -> Credit | None:
        """Notes a processed parcel. Credits are held back until they amount to something.

        With `fits_cache`, the window holds no more than `CACHED_ROWS`.
        """
        window = self._windows[sender]
        window.spend(rows, size_bytes)
        most_rows = CACHED_ROWS if fits_cache else _MOST_ROWS
        wanted = max(2, min(self.window_rows(len(self._windows)), max(window.rows, rows) * _GROWTH, most_rows))
        small = window.rows_in_flight * 4 < window.rows and window.bytes_in_flight * 4 < window.size_bytes
        if small and window.rows / 2 <= wanted <= window.rows * 2:
            return None
        credit = Credit(self._executor, window.rows_in_flight, window.bytes_in_flight, wanted)
        window.refund(credit)
        return credit

    def fill(self, queued_rows: int, queued_bytes: int) -> float:
        """How full a queue of this size is, from 0 to 1."""
        rows = queued_rows / sum(window.rows for window in self._windows.values())
        return min(1.0, max(rows, queued_bytes / sum(window.size_bytes for window in self._windows.values())))

    def _rows_in(self, seconds: float, measured_seconds: float) -> int:
        return max(1, int(min(_MOST_ROWS, self._rows * seconds / max(measured_seconds, 1e-12))))


def batch_limits(receivers: int, any_takes_frames: bool) -> tuple[int, float]:
    """The most rows that a busy task gathers before it sends them, and the most seconds that it holds one."""
    receivers = min(receivers, _MOST_RECEIVERS)
    rows = _FRAME_ROWS if any_takes_frames else CACHED_ROWS if receivers else CACHED_ROWS // 4
    return max(rows, receivers * _ROWS_PER_RECEIVER), max(_LINGER_SECONDS, receivers * _LINGER_SECONDS_PER_RECEIVER)


def bytes_per_row(rows: list[tuple[Any, ...]]) -> int:
    """An estimate from a few rows."""
    sample = rows[:: len(rows) // 4 + 1]
    return sum(_size(row, depth=3) for row in sample) // len(sample)


def _size(value: Any, depth: int) -> int:
    size = getsizeof(value)
    if depth and isinstance(value, tuple | list | dict) and value:
        parts = list(value.values()) if isinstance(value, dict) else value
        sample = parts[:: len(parts) // 16 + 1]
        size += sum(_size(part, depth - 1) for part in sample) * len(parts) // len(sample)
    return size
