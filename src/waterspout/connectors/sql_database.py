"""What the SQL bolts need of a database, and SQLite's way of doing it."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from logging import Logger
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from waterspout import TopologyError, WaterspoutError
from waterspout.connectors.fields import to_bytes
from waterspout.connectors.service import Outage

T = TypeVar("T")
Values: TypeAlias = list[Any]
"""Those of some rows, end to end. An object for each row would cost more than writing it."""

_STATEMENT_VALUES = 900
"""SQLite takes many rows in one statement at twice the speed."""


def in_groups(values: Values, size: int) -> Iterable[tuple[Any, ...]]:
    return zip(*[iter(values)] * size, strict=True)


def quote(*names: str) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def quote_table(name: str) -> str:
    """A dot parts the schema from the table."""
    return ".".join(map(quote, name.split(".")))


def on_conflict(columns: Sequence[str], key: Sequence[str], add: Sequence[str]) -> str:
    """The clause that makes an upsert of an insert into a table that is called `old`."""
    changes = [
        f"{quote(name)} = excluded.{quote(name)}" + f" + coalesce(old.{quote(name)}, 0)" * (name in add)
        for name in columns
        if name not in key
    ]
    action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
    return f"ON CONFLICT ({quote(*key)}) DO {action}" if key else ""


class Database:
    """Made with its bolt, and connected by the first transaction after `open`."""

    name: str
    errors: type[Exception]
    row_errors: tuple[type[Exception], ...]
    """The errors that a row's values can cause."""
    native_types: frozenset[type]

    def __init__(self, outage_seconds: float, options: Mapping[str, Any]) -> None:
        self._outage_seconds, self._options = outage_seconds, options
        self._connection: Any = None
        self.local_paths: list[str] = []

    def open(self, log: Logger) -> None:
        self._outage = Outage(self.name, self._outage_seconds, log)

    def transact(self, work: Callable[[], T], *, writes: bool = True) -> T:
        """Run idempotent work in a transaction, and again for as long as the database is unavailable."""

        def attempt() -> T:
            try:
                self._connection = self._connection or self._connect(writes)
                self._begin(writes)
                result = work()
                self.execute("COMMIT")
            except BaseException:
                self.close()
                raise
            return result

        try:
            return self._outage.retry(attempt, self._may_pass)
        except self.errors as error:
            raise WaterspoutError(f"{self.name} refused a request: {error}") from None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def execute(self, statement: str, *parameters: Any) -> Any:
        """Parameters stand as question marks."""
        return self._connection.execute(statement, parameters)

    def create_table(self, table: str, definitions: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE IF NOT EXISTS {quote_table(table)} ({', '.join(definitions)})")

    def has_table(self, table: str) -> bool:
        raise NotImplementedError

    def column_types(self, width: int, pieces: Iterable[Values]) -> list[str]:
        raise NotImplementedError

    def insert(
        self, table: str, columns: Sequence[str], pieces: Iterable[Values], key: Sequence[str], add: Sequence[str]
    ) -> None:
        """With a `key`, a row replaces the one that has its key, except that the columns in `add` are summed."""
        raise NotImplementedError

    def _storable(self, values: Values) -> Values:
        native = self.native_types
        if native.issuperset(map(type, values)):
            return values
        return [value if type(value) in native else self._convert(value) for value in values]

    def _convert(self, value: Any) -> Any:
        if type(value).__module__ == "numpy" and type(plain := value.tolist()) in self.native_types:
            return plain
        return to_bytes(value).decode()

    def _connect(self, writes: bool) -> Any:
        raise NotImplementedError

    def _begin(self, writes: bool) -> None:
        raise NotImplementedError

    def _may_pass(self, error: Exception) -> bool:
        raise NotImplementedError


class Sqlite(Database):
    errors = sqlite3.Error
    row_errors = (sqlite3.IntegrityError, sqlite3.DataError, OverflowError, TypeError, UnicodeError)
    native_types = frozenset({type(None), bool, int, float, str, bytes})

    def __init__(self, path: str, outage_seconds: float, options: Mapping[str, Any]) -> None:
        super().__init__(outage_seconds, options)
        self._path = Path(path).expanduser().absolute()
        self.name = f"The SQLite file {self._path}"
        self.local_paths = [str(self._path.parent)]

    def has_table(self, table: str) -> bool:
        return bool(self.execute("SELECT 1 FROM pragma_table_info(?)", table.rpartition(".")[2]).fetchall())

    def column_types(self, width: int, pieces: Iterable[Values]) -> list[str]:
        # A column without a type keeps each value as it is, where INTEGER would turn a later "007" into 7.
        return [""] * width

    def insert(
        self, table: str, columns: Sequence[str], pieces: Iterable[Values], key: Sequence[str], add: Sequence[str]
    ) -> None:
        width = len(columns)
        many = max(1, _STATEMENT_VALUES // width)
        into, row = f"INSERT INTO {quote_table(table)} AS old ({quote(*columns)})", f"({', '.join('?' * width)})"
        for_one, for_many = (
            f"{into} VALUES {', '.join([row] * n)} {on_conflict(columns, key, add)}" for n in (1, many)
        )
        for values in map(self._storable, pieces):
            rest = len(values) - len(values) % (many * width)
            self._connection.executemany(for_many, in_groups(values[:rest], many * width))
            self._connection.executemany(for_one, in_groups(values[rest:], width))

    def _connect(self, writes: bool) -> Any:
        options = {"timeout": self._outage.request_seconds, **self._options, "isolation_level": None, "uri": True}
        return sqlite3.connect(f"{self._path.as_uri()}?mode={'rwc' if writes else 'ro'}", **options)

    def _begin(self, writes: bool) -> None:
        self.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _may_pass(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def database(url: str | Path, outage_seconds: float, options: Mapping[str, Any]) -> Database:
    url = str(url)
    if url.startswith(("postgresql://", "postgres://")):
        from waterspout.connectors.sql_postgres import Postgres

        return Postgres(url, outage_seconds, options)
    path = url.removeprefix("sqlite:///")
    if "://" in path or "password=" in path or path in ("", ":memory:"):
        raise TopologyError(
            "Name the database as postgresql://USER@HOST/NAME, as sqlite:///PATH or by its file's path."
        )
    return Sqlite(path, outage_seconds, options)
