"""One column family of an HBase table, through the Thrift gateway."""

from collections.abc import Callable, Mapping, Sequence
from logging import Logger
from typing import Any, TypeAlias, TypeVar

from waterspout import TopologyError, WaterspoutError, suggest
from waterspout.connectors.service import Outage, extra

with extra("hbase"):
    import happybase
    from thriftpy2.thrift import TException

T = TypeVar("T")
Cells: TypeAlias = dict[bytes, bytes]

MOST_ROW_KEY_BYTES = 32_767
_REQUEST_ROWS = 1000


class HBaseTable:
    """Made with its bolt, and connected by `open`."""

    def __init__(self, address: str, table: str, family: str, outage_seconds: float, options: Mapping[str, Any]):
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal()):
            raise TopologyError(f"Give HBase's Thrift gateway as 'host:9090', not as {address!r}.")
        self.name, self._table, self._family = f"HBase at {address}", table, family
        self._options, self._outage_seconds = {**options, "host": host, "port": int(port)}, outage_seconds
        self._connection: Any = None

    def open(self, log: Logger) -> None:
        self._outage = Outage(self.name, self._outage_seconds, log)
        self._request(self._check_family)

    def column(self, name: str) -> bytes:
        return f"{self._family}:{name}".encode()

    def get(self, rows: Sequence[bytes], columns: list[bytes]) -> dict[bytes, Cells]:
        """The rows that have any of these columns."""

        def read(table: Any) -> dict[bytes, Cells]:
            parts = (valid[start : start + _REQUEST_ROWS] for start in range(0, len(valid), _REQUEST_ROWS))
            return {row: cells for part in parts for row, cells in table.rows(part, columns)}

        valid = [row for row in rows if 0 < len(row) <= MOST_ROW_KEY_BYTES]
        return self._request(read)

    def put(self, rows: Mapping[bytes, Cells], time_ms: int) -> None:
        def write(table: Any) -> None:
            batch = table.batch(timestamp=time_ms, batch_size=_REQUEST_ROWS)
            for row, cells in rows.items():
                batch.put(row, cells)
            batch.send()

        self._request(write)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _check_family(self, table: Any) -> None:
        if ":" not in self._table and self._table not in (tables := _texts(self._connection.tables())):
            raise WaterspoutError(f"{self.name} has no table {self._table!r}. {suggest(self._table, tables)}")
        if self._family not in (families := _texts(table.families())):
            raise WaterspoutError(
                f"The table {self._table!r} has no column family {self._family!r}. {suggest(self._family, families)}"
            )

    def _request(self, work: Callable[[Any], T]) -> T:
        def attempt() -> T:
            try:
                timeout_ms = round(self._outage.request_seconds * 1000)
                self._connection = self._connection or happybase.Connection(**{"timeout": timeout_ms, **self._options})
                return work(self._connection.table(self._table))
            except (OSError, TException) as error:
                self.close()
                # The gateway reports a region that is moving and a request that is wrong alike, with a Java trace.
                cause = getattr(error, "message", None) or str(error)
                cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
                raise ConnectionError(cause.partition("\n")[0]) from None

        return self._outage.retry(attempt, lambda error: isinstance(error, ConnectionError))


def _texts(names: Sequence[bytes]) -> list[str]:
    return [name.decode() for name in names]
