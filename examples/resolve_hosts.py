"""Looks up the address of each host in a file, many at a time: resolve_hosts.py FILE."""

import asyncio
import socket
import sys

from waterspout import Bolt, Failed, Topology
from waterspout.bolts import Dedupe, Filter, Map
from waterspout.connectors import FileSpout


class Resolve(Bolt):
    outputs = ("host", "address")
    max_in_flight = 50

    async def execute(self, tup):
        try:
            answers = await asyncio.get_running_loop().getaddrinfo(tup.host, None, family=socket.AF_INET)
        except socket.gaierror as error:
            raise Failed(str(error)) from error
        self.emit(tup.host, answers[0][4][0])


topology = Topology("resolve-hosts")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("filled", Filter(lambda tup: tup.line.strip())).shuffle("lines")
topology.bolt("hosts", Map(lambda tup: tup.line.strip().lower(), ["host"])).shuffle("filled")
topology.bolt("new", Dedupe(seconds=3600)).fields("hosts", "host")
topology.bolt("resolve", Resolve()).shuffle("new")
topology.bolt("print", Map(lambda tup: print(*tup))).shuffle("resolve")

if __name__ == "__main__":
    topology.run()
