"""Writes one epoch's rows to a table exactly once.

They go in one transaction with the task's marker, which names their epoch, so a repeated commit writes nothing.
Rows that the table refuses are noted in the same transaction, so a repeated commit can name them again.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from sys import getsizeof
from typing import Any, NamedTuple

from waterspout import Transaction, WaterspoutError
from waterspout.connectors.service import FORMAT_VERSION, check_version, fenced
from waterspout.connectors.sql_database import Database, Values, in_groups, quote

PREPARED_VERSION = 2

_SLOT_BYTES = 48
"""A value's share of the lists and dicts that hold it."""
_TASK_COLUMNS = "lineage text, component text, task integer"
_WHERE_TASK = "WHERE lineage = ? AND component = ? AND task = ?"
_MARKERS = "waterspout_commits"
_MARKER_COLUMNS = f"{_TASK_COLUMNS}, version integer, incarnation bigint, epoch bigint"
_LOCK_MARKER = f"""
INSERT INTO {_MARKERS} VALUES (?, ?, ?, {FORMAT_VERSION}, 0, -1)
ON CONFLICT (lineage, component, task) DO UPDATE SET task = excluded.task RETURNING version, incarnation, epoch
"""
_REFUSALS = "waterspout_refusals"
_REFUSAL_COLUMNS = f"{_TASK_COLUMNS}, epoch bigint, place bigint, reason text"


def pack(values: Values) -> bytes | Values:
    """Packed rows take a fraction of the memory, and a checkpoint only has to copy them.

    Objects of the app's own classes stay as they are, since only the engine knows how to store those.
    """
    try:
        return pickle.dumps(values)
    except (pickle.PicklingError, AttributeError, TypeError):
        return values


def size_bytes(piece: bytes | Values) -> int:
    return len(piece) if isinstance(piece, bytes) else sum(map(getsizeof, piece)) + len(piece) * _SLOT_BYTES


class Prepared(NamedTuple):
    """A checkpoint holds it as a plain tuple."""

    version: int
    columns: tuple[str, ...]
    packed: list[bytes | Values]
    settled_epoch: int
    """No commit up to this one will be repeated once this checkpoint is stored."""

    @classmethod
    def load(cls, stored: tuple[Any, ...]) -> "Prepared":
        if stored[0] == 1:
            _, columns, rows = stored
            return cls(PREPARED_VERSION, columns, [pack([value for row in rows for value in row])], 0)
        check_version(stored[0], "A transaction of SqlSink", PREPARED_VERSION)
        return cls(*stored)

    def pieces(self) -> Iterator[Values]:
        return (pickle.loads(piece) if isinstance(piece, bytes) else piece for piece in self.packed)

    def rows(self) -> Iterator[dict[str, Any]]:
        for values in self.pieces():
            for row in in_groups(values, len(self.columns)):
                yield dict(zip(self.columns, row, strict=True))


@dataclass
class TableWriter:
    """Call its methods inside `Database.transact`."""

    database: Database
    table: str
    key: Sequence[str]
    add: Sequence[str]
    may_skip: bool
    """Whether a refused row is left out. If not, it stops the run."""
    may_repeat: bool
    """Whether a commit can come again after a restart."""
    _refusals: dict[int, str] = field(default_factory=dict, init=False)
    """Of the latest commit, which is tried again if the connection is lost before its answer."""

    def check_tables(self, columns: Sequence[str]) -> None:
        """A missing column or index shows now, and not only at the first commit."""
        if not self.database.has_table(_MARKERS):
            self.database.create_table(_MARKERS, [_MARKER_COLUMNS, "PRIMARY KEY (lineage, component, task)"])
        if self.database.has_table(self.table):
            self.database.insert(self.table, columns, [[]], self.key, self.add)

    def commit(self, transaction: Transaction, prepared: Prepared) -> dict[int, str]:
        """Returns the places of the refused rows, each with the reason."""
        database, task = self.database, (transaction.lineage, transaction.component, transaction.task)
        ((version, incarnation, epoch),) = database.execute(_LOCK_MARKER, *task).fetchall()
        check_version(version, f"A row of the table {_MARKERS}")
        if incarnation > transaction.incarnation:
            raise fenced(database.name, transaction)
        mark = f"UPDATE {_MARKERS} SET incarnation = ?, epoch = ? {_WHERE_TASK}"
        database.execute(mark, transaction.incarnation, max(epoch, transaction.epoch), *task)
        if epoch >= transaction.epoch:
            return self._recall_refusals(task, transaction.epoch) if self.may_repeat else self._refusals
        if not database.has_table(self.table):
            self._create_table(prepared)
        refusals = self._refusals = self._insert(prepared)
        if self.may_skip and self.may_repeat:
            self._keep_refusals(task, transaction.epoch, refusals, prepared.settled_epoch)
        return refusals

    def remove_marker(self, lineage: str, component: str, task: int) -> None:
        self.database.execute(f"DELETE FROM {_MARKERS} {_WHERE_TASK}", lineage, component, task)

    def _create_table(self, prepared: Prepared) -> None:
        kinds = self.database.column_types(len(prepared.columns), prepared.pieces())
        definitions = [f"{quote(name)} {kind}" for name, kind in zip(prepared.columns, kinds, strict=True)]
        self.database.create_table(self.table, definitions + [f"PRIMARY KEY ({quote(*self.key)})"] * bool(self.key))

    def _insert(self, prepared: Prepared) -> dict[int, str]:
        refusals: dict[int, str] = {}
        if self._attempt(prepared.columns, prepared.pieces()):
            place = 0
            for values in prepared.pieces():
                refusals.update(self._sift(prepared.columns, values, place))
                place += len(values) // len(prepared.columns)
        return refusals

    def _sift(self, columns: tuple[str, ...], values: Values, place: int) -> Iterator[tuple[int, str]]:
        """Inserts the rows that the table takes, and finds the others by halving."""
        if not (error := self._attempt(columns, [values])):
            return
        if half := len(values) // len(columns) // 2:
            yield from self._sift(columns, values[: half * len(columns)], place)
            yield from self._sift(columns, values[half * len(columns) :], place + half)
            return
        row = dict(zip(columns, values, strict=True))
        reason = f"The table {self.table!r} refused the row {row!r:.300}: {str(error).splitlines()[0]}"
        if not self.may_skip:
            raise WaterspoutError(
                f"{reason}\nNone of its checkpoint's rows were written, and a named run keeps them. "
                "Change the table, or set the sink's on_error = 'skip' to dead-letter such rows."
            )
        yield place, reason

    def _attempt(self, columns: tuple[str, ...], pieces: Iterable[Values]) -> Exception | None:
        """Inserts all of the rows, or none and returns why."""
        refusal = None
        self.database.execute("SAVEPOINT part")
        try:
            self.database.insert(self.table, columns, pieces, self.key, self.add)
        except self.database.row_errors as error:
            self.database.execute("ROLLBACK TO part")
            refusal = error
        self.database.execute("RELEASE part")
        return refusal

    def _keep_refusals(self, task: tuple[Any, ...], epoch: int, refusals: dict[int, str], settled_epoch: int) -> None:
        if self.database.has_table(_REFUSALS):
            self.database.execute(f"DELETE FROM {_REFUSALS} {_WHERE_TASK} AND epoch <= ?", *task, settled_epoch)
        elif refusals:
            self.database.create_table(_REFUSALS, [_REFUSAL_COLUMNS])
        for refusal in refusals.items():
            self.database.execute(f"INSERT INTO {_REFUSALS} VALUES (?, ?, ?, ?, ?, ?)", *task, epoch, *refusal)

    def _recall_refusals(self, task: tuple[Any, ...], epoch: int) -> dict[int, str]:
        if not self.database.has_table(_REFUSALS):
            return {}
        query = f"SELECT place, reason FROM {_REFUSALS} {_WHERE_TASK} AND epoch = ?"
        return dict(self.database.execute(query, *task, epoch).fetchall())
