"""Catches what hooks `print`, so that it leaves in whole lines and is known by its task."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_thread = threading.local()


class _Stdout:
    def __init__(self, original: Any) -> None:
        self._original = original

    def write(self, text: str) -> int:
        if (catcher := getattr(_thread, "catcher", None)) is None:
            return int(self._original.write(text))
        lines, newline, rest = text.rpartition("\n")
        if newline:
            catcher("".join([*_thread.pieces, lines, newline]))
            _thread.pieces.clear()
        if rest:
            _thread.pieces.append(rest)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@contextmanager
def catchable_stdout() -> Iterator[None]:
    original = sys.stdout
    sys.stdout = stand_in = _Stdout(original)
    try:
        yield
    finally:
        if sys.stdout is stand_in:
            sys.stdout = original


def catch_prints(catcher: Callable[[str], None]) -> None:
    """From now on, this thread's lines go to `catcher`."""
    _thread.pieces, _thread.catcher = [], catcher


def end_line() -> None:
    """Hands over what this thread has printed since its last newline."""
    if getattr(_thread, "pieces", None):
        sys.stdout.write("\n")
