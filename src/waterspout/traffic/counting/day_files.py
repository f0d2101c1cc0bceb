"""Rows by day and key, kept on disk so that memory doesn't follow history.

- A day is a list of immutable files, each sorted by key. The newest file that has a key holds all its rows.
- Files are mapped only for look-ups. Active days stay in the system's cache; a past day costs nothing until a line
  for it comes.
- Files of like size are merged, four or more at once, so a day has few of them and each row is rewritten a few times.
- A checkpoint holds the list of files. They are durable before it is stored, and deleted only once a checkpoint
  without them is.
"""

import mmap
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from waterspout import Context, StateError, key_groups
from waterspout.traffic.columns import (
    Column,
    Columns,
    concat,
    constant,
    contains,
    in_order,
    is_uniform,
    length,
    run_starts,
    spread,
    take,
)

_HEADER = b"WSDAY\0\0\1"
"""The last byte is the format's version. The columns follow, one after another, each padded to 8 bytes."""

_LEAST_MERGED_FILES = 3
_MOST_MERGED_BYTES = 32 * 2**20
_MOST_SYNCS_AT_ONCE = 8


class _File(NamedTuple):
    name: str
    rows: int
    uniform: tuple[str, ...]
    """The columns that hold one value, which is written once."""
    size_bytes: int
    checksum: int


class DayFiles:
    """A `Store`. `types` gives the columns beside `key`."""

    def __init__(self, name: str, types: Mapping[str, str], folder: Path, context: Context) -> None:
        self._name = name
        self._types = {field: np.dtype(kind) for field, kind in {"key": "<u8", **types}.items()}
        self._row_bytes = sum(kind.itemsize for kind in self._types.values())
        self._folder = folder
        self._context = context
        self._is_kept = context.run_name is not None
        self._days: dict[int, list[_File]] = {}
        self._inherited: dict[tuple[int, int], list[_File]] = {}
        self._is_rescaled = False
        self._changed_days: set[int] = set()
        self._unsynced: set[str] = set()
        self._unverified: set[str] = set()
        self._mapped: dict[str, Columns] = {}
        self._numbers = count()
        with self._writing():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        context.keep(name, self)
        self._take_over()
        self._obsolete = self._left_by_earlier_incarnations()

    def find(self, day: int, keys: Column) -> Columns:
        """The rows of these keys, which are sorted and distinct."""
        found = [{field: np.empty(0, kind) for field, kind in self._types.items()}]
        for file in reversed(self._days.get(day, ())):
            stored = self._map(file)
            starts = np.searchsorted(stored["key"], keys)
            present = stored["key"].take(starts, mode="clip") == keys
            starts = starts[present]
            sizes = np.searchsorted(stored["key"], keys[present], "right") - starts
            found.append(take(stored, np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())))
            keys = keys[~present]
        return concat(found)

    def has(self, day: int, keys: Column) -> Column:
        """Whether each of these sorted keys is stored. The files stay mapped until the next `put`."""
        found = np.zeros(len(keys), bool)
        for file in self._days.get(day, ()) if len(keys) else ():
            if file.name not in self._mapped:
                self._mapped[file.name] = self._map(file)
            found |= contains(self._mapped[file.name]["key"], keys)
        return found

    def put(self, day: int, rows: Columns) -> None:
        """Replaces all that is stored under the keys of these rows, which are sorted by key."""
        self._mapped.clear()
        if not length(rows):
            return
        rows = {field: rows[field] for field in self._types}
        files = self._days.setdefault(day, [])
        if len(due := self._due_for_merging(files, length(rows))) >= _LEAST_MERGED_FILES:
            rows = _newest([*map(self._map, due), rows])
            for _ in due:
                self._retire(files.pop().name)
        files.append(self._write(rows))
        self._changed_days.add(day)

    def precommit(self) -> list[str]:
        """Makes new files durable. Returns those to `delete` once this checkpoint is stored."""
        if self._is_kept and self._unsynced:
            # Many days may have changed, and the file system serves syncs that come together in one go.
            with self._writing(), ThreadPoolExecutor(_MOST_SYNCS_AT_ONCE) as pool:
                list(pool.map(_sync, [*(self._folder / name for name in self._unsynced), self._folder]))
            self._unsynced.clear()
        obsolete, self._obsolete = self._obsolete, []
        return obsolete

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)

    def snapshot(self, full: bool) -> Any:
        days, self._changed_days = set(self._days) if full else self._changed_days, set()
        return (self._context.task_index, {day: list(map(tuple, self._days[day])) for day in days}) if days else None

    def restore(self, piece: Any, groups: range | None) -> None:
        task_index, days = piece
        for day, files in days.items():
            self._inherited[task_index, day] = [_File(*file) for file in files]
        self._is_rescaled = groups is not None

    def _due_for_merging(self, files: list[_File], new_rows: int) -> list[_File]:
        """The newest files, for as long as each is not much larger than all that is newer."""
        first, rows = len(files), new_rows
        while first and files[first - 1].rows <= min(2 * rows, _MOST_MERGED_BYTES // self._row_bytes - rows):
            first -= 1
            rows += files[first].rows
        return files[first:]

    def _take_over(self) -> None:
        """After a change of task count, this task's keys are copied out of the old tasks' files."""
        groups = self._context.key_groups
        for (_, day), files in self._inherited.items():
            self._unverified.update(file.name for file in files)
            for file in files:
                self._check_size(file)
                if self._is_rescaled:
                    rows = self._map(file)
                    found = key_groups(rows["key"])
                    self.put(day, take(rows, (found >= groups.start) & (found < groups.stop)))
                else:
                    self._days.setdefault(day, []).append(file)
        self._inherited.clear()

    def _left_by_earlier_incarnations(self) -> list[str]:
        """This task's share of the files that nobody uses: those of lost epochs, or of another task count."""
        context, used = self._context, {file.name for files in self._days.values() for file in files}
        return [
            path.name
            for path in self._folder.glob(f"{self._name}-*-*-*")
            for incarnation, task_index in [map(int, path.name.split("-")[1:3])]
            if incarnation < context.incarnation
            and task_index % context.task_count == context.task_index
            and path.name not in used
        ]

    def _write(self, rows: Columns) -> _File:
        name = f"{self._name}-{self._context.incarnation}-{self._context.task_index}-{next(self._numbers)}"
        uniform = tuple(field for field, column in rows.items() if field != "key" and is_uniform(column))
        parts: list[Any] = [_HEADER]
        for field, kind in self._types.items():
            column = np.ascontiguousarray(rows[field][: 1 if field in uniform else None], kind)
            parts += column.data, bytes(-column.nbytes % 8)
        checksum = xxh3_64()
        with self._writing(), (self._folder / name).open("wb") as file:
            for part in parts:
                checksum.update(part)
                file.write(part)
            self._unsynced.add(name)
            return _File(name, length(rows), uniform, file.tell(), checksum.intdigest())

    def _map(self, file: _File) -> Columns:
        """The file stays mapped for as long as these columns live."""
        self._check_size(file)
        with (self._folder / file.name).open("rb") as opened:
            data = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        if file.name in self._unverified:
            if xxh3_64_intdigest(data) != file.checksum:
                raise self._damaged(file, "fails its checksum")
            if data[: len(_HEADER)] != _HEADER:
                raise StateError(f"A newer Waterspout wrote {self._folder / file.name}: upgrade.")
            self._unverified.remove(file.name)
        rows, offset = {}, len(_HEADER)
        for field, kind in self._types.items():
            column = np.frombuffer(data, kind, 1 if field in file.uniform else file.rows, offset)
            rows[field] = constant(column[0], file.rows, kind) if field in file.uniform else column
            offset += column.nbytes + -column.nbytes % 8
        return rows

    def _check_size(self, file: _File) -> None:
        try:
            size_bytes = (self._folder / file.name).stat().st_size
        except FileNotFoundError:
            raise self._damaged(file, "is missing") from None
        if size_bytes != file.size_bytes:
            raise self._damaged(file, "has the wrong size")

    def _retire(self, name: str) -> None:
        if name in self._unsynced:
            # No checkpoint knows it.
            self._unsynced.remove(name)
            self.delete([name])
        else:
            self._obsolete.append(name)

    def _damaged(self, file: _File, how: str) -> StateError:
        return StateError(
            f"The checkpoint is damaged: {self._folder / file.name} {how}. Restore the run's folder from a backup, "
            f"or start from nothing with `waterspout forget {self._context.run_name}`."
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateError(f"Can't write in {self._folder}: {error.strerror}. Mend this and start again.") from None


def _newest(parts: Sequence[Columns]) -> Columns:
    """Sorted by key, the rows that each key has in the last of these parts that has it."""
    if parts[0].keys() == {"key"}:
        keys = np.concatenate([part["key"] for part in parts])
        keys.sort()
        return {"key": keys if (keys[1:] != keys[:-1]).all() else keys.take(run_starts(keys))}
    rows = concat(parts[::-1])
    order, keys = in_order(rows["key"])
    ages = np.repeat(np.arange(len(parts), dtype=np.int16), [length(part) for part in parts[::-1]]).take(order)
    starts = run_starts(keys)
    return take(rows, order[ages == spread(ages.take(starts), starts, len(keys))])


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
