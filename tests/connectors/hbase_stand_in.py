"""Stands in for HBase's Thrift gateway. It is no proof that the connector works on HBase.

It speaks the real wire protocol to the real client, and keeps to these rules of the gateway: the cell with the
newest time wins, a row without the asked columns is left out, and an empty row key is an error.
"""

import socket
import socketserver
import threading
from contextlib import suppress

import happybase  # noqa: F401  It loads the module below.
import Hbase_thrift as api
from thriftpy2.protocol import TBinaryProtocol
from thriftpy2.thrift import TProcessor
from thriftpy2.transport import TBufferedTransportFactory, TSocket, TTransportException

from tests.servers.process import free_ports


class Tables:
    """One table with one column family."""

    def __init__(self, table, family):
        self.table, self.family, self.rows = table.encode(), family.encode(), {}
        self.lock = threading.Lock()

    def getTableNames(self):
        return [self.table]

    def getColumnDescriptors(self, table):
        return {self.family + b":": api.ColumnDescriptor(name=self.family + b":")}

    def mutateRowsTs(self, table, batches, time, attributes):
        with self.lock:
            for batch in batches:
                cells = self._cells(batch.row)
                for mutation in batch.mutations:
                    if mutation.column not in cells or cells[mutation.column].timestamp <= time:
                        cells[mutation.column] = api.TCell(mutation.value, time)
                self.rows[batch.row] = cells

    def getRowsWithColumns(self, table, rows, columns, attributes):
        with self.lock:
            found = {row: {name: cell for name, cell in self._cells(row).items() if name in columns} for row in rows}
        return [api.TRowResult(row, cells) for row, cells in found.items() if cells]

    def _cells(self, row):
        if not row:
            raise api.IOError("Row length is 0")
        return self.rows.get(row, {})


class Gateway:
    def __init__(self, table, family):
        self.tables = Tables(table, family)
        (self.port,) = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self._connections = []

    def values(self):
        with self.tables.lock:
            return {row: {name: cell.value for name, cell in cells.items()} for row, cells in self.tables.rows.items()}

    def start(self):
        class Server(socketserver.ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True

        self._server = Server(("127.0.0.1", self.port), self._serve)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def kill(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _serve(self, connection, *_):
        self._connections.append(connection)
        transport = TBufferedTransportFactory().get_transport(TSocket(sock=connection, socket_timeout=None))
        protocol, processor = TBinaryProtocol(transport, decode_response=False), TProcessor(api.Hbase, self.tables)
        with suppress(OSError, TTransportException):
            while True:
                processor.process(protocol, protocol)
