"""The one place where an executor's thread waits: for credit, or while its spout is paused in mid-hook."""

import threading

from waterspout.core.flow import Window
from waterspout.core.messages import Credit
from waterspout.runtime.failures import Unwind
from waterspout.runtime.host import Host


class Gate:
    def __init__(self, host: Host, windows: dict[int, Window]) -> None:
        self.is_blocked = False
        self.blocked_seconds = 0.0
        self._host = host
        self._windows = windows
        self._changed = threading.Condition()
        self._overdrawn: set[int] = set()
        # Receivers grant nothing before the run begins, so `open` and `prepare` mustn't wait for them.
        self._enforcing = False
        self._parked = self._unwinding = self._aborted = False

    def enforce(self, enforcing: bool = True) -> None:
        with self._changed:
            self._enforcing = enforcing and self._host.waits_for_credit
            self._changed.notify_all()

    def batch_rows(self, bytes_per_row: int = 1) -> int:
        """Half of the smallest window, so that one batch can be made while another is processed."""
        windows = (min(window.rows, window.size_bytes // bytes_per_row) for window in self._windows.values())
        return max(1, min(windows, default=2**20) // 2)

    def spend(self, receiver: int, rows: int, size_bytes: int) -> None:
        with self._changed:
            self._windows[receiver].spend(rows, size_bytes)
            if self._windows[receiver].overdrawn:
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
