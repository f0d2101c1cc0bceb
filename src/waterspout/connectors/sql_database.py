"""What the SQL bolts need of a database, and SQLite's way of doing it."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from logging import Logger
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from waterspout import TopologyError, WaterspoutError
from waterspout.connectors import sql_sums
from waterspout.connectors.fields import is_zoned, to_bytes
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


def addends(name: str) -> tuple[str, str]:
    """In an upsert, a column's stored value and its new one."""
    return f"coalesce(old.{quote(name)}, 0)", f"excluded.{quote(name)}"


def on_conflict(columns: Sequence[str], key: Sequence[str], sums: Mapping[str, str]) -> str:
    """The clause that makes an upsert of an insert into a table that is called `old`. `sums` holds expressions."""
    changes = [f"{quote(name)} = {sums.get(name, f'excluded.{quote(name)}')}" for name in columns if name not in key]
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

    def text_forms(self, cursor: Any) -> list[Callable[[str], str] | None]:
        """For each column of a result that takes different texts for equal, what gives them one form."""
        return [None] * len(cursor.description)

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
        for given in pieces:
            values, decimal_columns = self._storable(given), []
            if values is not given:
                decimal_columns = [name for name in add if Decimal in map(type, given[columns.index(name) :: width])]
                self._spell_times_as_stored(table, key, [columns.index(name) for name in key], width, given, values)
            sums = {name: sql_sums.sqlite_expression(*addends(name), name in decimal_columns) for name in add}
            for_one, for_many = (
                f"{into} VALUES {', '.join([row] * n)} {on_conflict(columns, key, sums)}" for n in (1, many)
            )
            rest = len(values) - len(values) % (many * width)
            try:
                self._connection.executemany(for_many, in_groups(values[:rest], many * width))
                self._connection.executemany(for_one, in_groups(values[rest:], width))
            except sqlite3.OperationalError:
                if self._refused_sums:
                    raise sqlite3.DataError(self._refused_sums.pop()) from None
                raise

    def _sum(self, stored: Any, amount: Any) -> Any:
        try:
            return sql_sums.sqlite_sum(stored, amount)
        except ValueError as error:
            # The driver hides what a function raises.
            self._refused_sums.append(str(error))
            raise

    def _spell_times_as_stored(
        self, table: str, key: Sequence[str], key_at: list[int], width: int, given: Values, values: Values
    ) -> None:
        """Times are text here. Where a row has the same instants under other offsets, `values` gets that row's key."""
        timed = [at for at in key_at if _has_zoned_times(given[at::width])]
        if not timed:
            return
        terms = [
            f"julianday({quote(name)})" if at in timed else quote(name) for name, at in zip(key, key_at, strict=True)
        ]
        name = table.rpartition(".")[2]
        index = quote(f"waterspout_instants {name} ({', '.join(terms)})".replace('"', ""))
        self.execute(f"CREATE INDEX IF NOT EXISTS {index} ON {quote(name)} ({', '.join(terms)})")
        tests = [f"{term} = {'julianday(?)' if at in timed else '?'}" for term, at in zip(terms, key_at, strict=True)]
        times = quote(*(key[key_at.index(at)] for at in timed))
        query = f"SELECT {times} FROM {quote(name)} WHERE {' AND '.join(tests)}"
        for start in range(0, len(values), width):
            own = tuple([values[start + at] for at in timed])
            found = self.execute(query, *[values[start + at] for at in key_at]).fetchall()
            if not found or own in found:
                continue
            # `julianday` stops at milliseconds, and takes a time without a zone for UTC.
            for stored in found:
                if list(map(_instant, stored)) == list(map(_instant, own)):
                    for at, text in zip(timed, stored, strict=True):
                        values[start + at] = text
                    break

    def _connect(self, writes: bool) -> Any:
        options = {"timeout": self._outage.request_seconds, **self._options, "isolation_level": None, "uri": True}
        connection = sqlite3.connect(f"{self._path.as_uri()}?mode={'rwc' if writes else 'ro'}", **options)
        self._refused_sums: list[str] = []
        connection.create_function(sql_sums.SQLITE_FUNCTION, 2, self._sum)
        return connection

    def _begin(self, writes: bool) -> None:
        self.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _may_pass(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _has_zoned_times(column: Values) -> bool:
    return any(issubclass(kind, datetime) for kind in set(map(type, column))) and any(map(is_zoned, column))


def _instant(stored: Any) -> Any:
    try:
        return datetime.fromisoformat(stored)
    except (TypeError, ValueError):
        return stored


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
