"""PostgreSQL for the SQL bolts. Rows arrive by COPY."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Any
from uuid import UUID

from waterspout import TopologyError, WaterspoutError
from waterspout.connectors.service import extra, without_login
from waterspout.connectors.sql_database import Database, Values, addends, in_groups, on_conflict, quote, quote_table

with extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

# Where a column holds several of these types, the first one wins.
_NATIVE_TYPES = {
    str: "text",
    float: "double precision",
    Decimal: "numeric",
    int: "bigint",
    bool: "boolean",
    bytes: "bytea",
    datetime: "timestamp",
    date: "date",
    time: "time",
    timedelta: "interval",
    UUID: "uuid",
}
_COLUMN_TYPES = {tzinfo: "timestamptz", dict: "jsonb", list: "jsonb", tuple: "jsonb", **_NATIVE_TYPES}
_PASSING_ERRORS = (
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
)
_SCHEMA_LOCK = int.from_bytes(b"wspout")


class Postgres(Database):
    errors = psycopg.Error
    row_errors = (
        psycopg.DataError,
        psycopg.IntegrityError,
        psycopg.errors.CardinalityViolation,
        psycopg.errors.ProgramLimitExceeded,
        TypeError,
        UnicodeError,
    )
    native_types = frozenset({type(None), *_NATIVE_TYPES})

    def __init__(self, url: str, outage_seconds: float, options: Mapping[str, Any]) -> None:
        self.name = f"PostgreSQL at {without_login(url, '/?#@')}"
        try:
            super().__init__(outage_seconds, {**conninfo_to_dict(url), **options})
        except psycopg.Error:
            raise TopologyError(f"The URL of {self.name} is malformed, or has an unknown parameter.") from None
        self._has_connected = False

    def execute(self, statement: str, *parameters: Any) -> Any:
        return self._connection.execute(statement.replace("?", "%s") if parameters else statement, parameters or None)

    def has_table(self, table: str) -> bool:
        return self.execute("SELECT to_regclass(?)", quote_table(table)).fetchone()[0] is not None

    def create_table(self, table: str, definitions: Sequence[str]) -> None:
        # IF NOT EXISTS alone fails when two tasks create the table at once.
        self.execute("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
        super().create_table(table, definitions)

    def column_types(self, width: int, pieces: Iterable[Values]) -> list[str]:
        found: list[set[type]] = [set() for _ in range(width)]
        for values in pieces:
            for index, kinds in enumerate(found):
                kinds |= _kinds(values[index::width])
        return [next((name for kind, name in _COLUMN_TYPES.items() if kind in kinds), "text") for kinds in found]

    def insert(
        self, table: str, columns: Sequence[str], pieces: Iterable[Values], key: Sequence[str], add: Sequence[str]
    ) -> None:
        target, listed = quote_table(table), quote(*columns)
        if not key:
            self._copy(f"{target} ({listed})", len(columns), pieces)
            return
        self.execute(f"CREATE TEMP TABLE waterspout_rows AS SELECT {listed} FROM {target} WITH NO DATA")
        self._copy("waterspout_rows", len(columns), pieces)
        # Tasks that lock their rows in one order can't deadlock.
        ordered = f"SELECT * FROM waterspout_rows ORDER BY {quote(*key)}"
        sums = {name: " + ".join(addends(name)) for name in add}
        self.execute(f"INSERT INTO {target} AS old ({listed}) {ordered} {on_conflict(columns, key, sums)}")
        self.execute("DROP TABLE waterspout_rows")

    def text_forms(self, cursor: Any) -> list[Callable[[str], str] | None]:
        kinds = [column.type_code for column in cursor.description]
        names = dict(self.execute("SELECT oid, typname FROM pg_type WHERE oid = ANY(?)", kinds).fetchall())
        forms: dict[str, Callable[[str], str]] = {
            "bpchar": lambda text: text.rstrip(" "),
            "citext": str.lower,
            "uuid": lambda text: text.lower().strip("{}").replace("-", ""),
        }
        return [forms.get(names[kind]) for kind in kinds]

    def _copy(self, target: str, width: int, pieces: Iterable[Values]) -> None:
        with self._connection.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            write_row = copy.write_row
            for values in map(self._storable, pieces):
                for row in in_groups(values, width):
                    write_row(row)

    def _connect(self, writes: bool) -> Any:
        seconds = round(self._outage.request_seconds)
        defaults = {"connect_timeout": seconds, "keepalives_idle": seconds, "tcp_user_timeout": seconds * 1000}
        try:
            connection = psycopg.connect(**{**defaults, **self._options, "autocommit": True, "prepare_threshold": None})
        except psycopg.OperationalError as error:
            asked_for_login = error.pgconn and (error.pgconn.used_password or error.pgconn.needs_password)
            if asked_for_login and not self._has_connected:
                raise WaterspoutError(f"{self.name} refused the login: {error}") from None
            raise
        self._has_connected = True
        return connection

    def _begin(self, writes: bool) -> None:
        # A worker that was cut off must not keep the locks that its successor needs.
        milliseconds = round(self._outage.request_seconds * 1000)
        self.execute(
            f"BEGIN {'' if writes else 'READ ONLY'}; SET LOCAL lock_timeout = {milliseconds}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
        )

    def _may_pass(self, error: Exception) -> bool:
        return isinstance(error, _PASSING_ERRORS)


def _kinds(column: Values) -> set[type]:
    """The types of the values, and `tzinfo` for a datetime that has a zone."""
    kinds = set(map(type, column))
    if any(kind.__module__ == "numpy" for kind in kinds):
        kinds = {type(value.tolist() if type(value).__module__ == "numpy" else value) for value in column}
    if datetime in kinds and any(getattr(value, "tzinfo", None) for value in column):
        kinds.add(tzinfo)
    return kinds
