"""The one place where an executor's thread waits: for credit, or while its spout is paused in mid-hook."""

import threading

from waterspout.core.flow import Window
from waterspout.core.messages import Credit, Parcel
from waterspout.runtime.failures import Unwind
from waterspout.runtime.host import Host

_MOST_BATCH_ROWS = 2**19
_FADE = 0.9


class Gate:
    def __init__(self, host: Host, windows: dict[int, Window]) -> None:
        self.is_blocked = False
        self.blocked_seconds = 0.0
        self._host = host
        self._windows = windows
        self._recent_rows = 1.0
        self._changed = threading.Condition()
        self._overdrawn: set[int] = set()
        # Receivers grant nothing before the run begins, so `open` and `prepare` mustn't wait for them.
        self._enforcing = False
        self._parked = self._unwinding = self._aborted = False

    def enforce(self, enforcing: bool = True) -> None:
        with self._changed:
            self._enforcing = enforcing and self._host.waits_for_credit
            self._changed.notify_all()

    def batch_rows(self, bytes_per_row: int = 1, *, in_frames: bool = False) -> int:
        """How many emitted rows half fill the tightest window, so that one batch is made while another is processed."""
        pressures = (
            window.recent_rows
            / max(1, min(in_frames * window.hint_rows or window.rows, window.size_bytes // bytes_per_row))
            for window in self._windows.values()
        )
        rows = self._recent_rows / max(max(pressures, default=0), 1e-9) / 2
        return max(1, int(min(rows, _MOST_BATCH_ROWS)))

    def spend(self, emitted_rows: int, parcels: dict[int, Parcel]) -> None:
        with self._changed:
            self._recent_rows = self._recent_rows * _FADE + emitted_rows
            for receiver, window in self._windows.items():
                window.recent_rows *= _FADE
                if parcel := parcels.get(receiver):
                    window.recent_rows += parcel.rows
                    window.spend(parcel.rows, parcel.size_bytes)
                    if window.overdrawn:
                        self._overdrawn.add(receiver)

    def refund(self, credit: Credit) -> None:
        with self._changed:
            self._windows[credit.receiver].refund(credit)
            if not self._windows[credit.receiver].overdrawn:
                self._overdrawn.discard(credit.receiver)
                if not self._overdrawn:
                    self._changed.notify_all()

    def park(self, parked: bool) -> None:
        with self._changed:
            self._parked = parked
            self._changed.notify_all()

    def unwind(self, unwinding: bool) -> None:
        with self._changed:
            self._unwinding = unwinding or self._aborted
            self._changed.notify_all()

    def abort(self) -> None:
        self._aborted = True
        self.unwind(True)

    def wait(self) -> None:
        if not self._may_pass():
            started_at, self.is_blocked = self._host.clock(), True
            with self._changed:
                self._changed.wait_for(self._may_pass)
            self.is_blocked = False
            self.blocked_seconds += self._host.clock() - started_at
        if self._unwinding:
            raise Unwind

    def _may_pass(self) -> bool:
        return self._unwinding or not (self._parked or (self._enforcing and self._overdrawn))
