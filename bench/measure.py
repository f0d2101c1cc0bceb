"""What every benchmark shares: measure a command over all its processes, and print a table."""

import math
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import platformdirs
import psutil
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Command: TypeAlias = Sequence[str | int | float | Path]

ROOT = Path(__file__).resolve().parent.parent
CACHE = platformdirs.user_cache_path("waterspout") / "bench"
WATERSPOUT = Path(sys.executable).with_name("waterspout")

_SAMPLE_SECONDS = 0.05
# Finding descendants reads all of /proc, which would take CPU from the command if done at every sample.
_SAMPLES_PER_SEARCH = 4


class BenchError(Exception):
    """A command failed or gave a wrong answer, so its time means nothing."""


@dataclass(frozen=True)
class Measurement:
    wall_seconds: float
    cpu_seconds: float
    """User plus system time of the command and all its descendants."""
    peak_mb: float
    """The greatest sampled sum of their resident memory. Shared libraries count once in each process."""
    stdout: str
    stderr: str


def measure(command: Command, env: Mapping[str, str] | None = None, timeout_seconds: float = 300) -> Measurement:
    """Run a command to its end in an empty folder. Raises `BenchError` unless it exits with 0.

    `WATERSPOUT_HOME` is new and empty too, unless `env` sets it, so a named run always starts from nothing.
    """
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        stdout, stderr = Path(scratch, "stdout"), Path(scratch, "stderr")
        environment = {**os.environ, "WATERSPOUT_HOME": f"{scratch}/home", **(env or {})}
        with stdout.open("wb") as out, stderr.open("wb") as err:
            started = time.perf_counter()
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=scratch, env=environment, process_group=0
            )
        watcher = _Watcher(process.pid, started + timeout_seconds)
        watcher.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            wall_seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            watcher.ended.set()
            watcher.join()
            _kill_group(process.pid)
        log = stderr.read_text(errors="replace")
        if process.returncode != 0:
            cause = "timed out" if wall_seconds >= timeout_seconds else f"exited with {process.returncode}"
            raise BenchError(f"{shlex.join(words)[:400]} {cause}:\n{log[-2000:]}")
        # The kernel's total is exact, but leaves out descendants that nobody waited for.
        cpu_seconds = max(usage.ru_utime + usage.ru_stime, sum(watcher.cpu_seconds.values()))
        return Measurement(wall_seconds, cpu_seconds, watcher.peak_bytes / 2**20, stdout.read_text(), log)


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows under their headings. None and NaN are blank, and a column that is all blank is left out."""
    table = Table(title=Text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    columns = []
    for heading, *values in zip(headings, *rows, strict=True):
        if any(cells := [Text(as_text(value)) for value in values]):
            is_numeric = any(isinstance(value, int | float) for value in values)
            table.add_column(heading, justify="right" if is_numeric else "left")
            columns.append(cells)
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 99.95 else f"{value:#.3g}"
    return str(value)


class _Watcher(threading.Thread):
    """Samples a process and its descendants, and ends them at the deadline."""

    def __init__(self, pid: int, deadline: float) -> None:
        super().__init__(daemon=True)
        self._root = psutil.Process(pid)
        self._deadline = deadline
        self.ended = threading.Event()
        self.peak_bytes = 0
        self.cpu_seconds: dict[int, float] = {}

    def run(self) -> None:
        family = {self._root}
        samples = 0
        while not self.ended.wait(_SAMPLE_SECONDS):
            samples += 1
            if samples % _SAMPLES_PER_SEARCH == 0:
                with suppress(psutil.Error):
                    family.update(self._root.children(recursive=True))
            self._sample(family)
            if time.perf_counter() > self._deadline:
                _kill_group(self._root.pid)

    def _sample(self, family: set[psutil.Process]) -> None:
        resident_bytes = 0
        for process in list(family):
            try:
                resident_bytes += process.memory_info().rss
                self.cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
            except psutil.Error:
                family.remove(process)
        self.peak_bytes = max(self.peak_bytes, resident_bytes)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
