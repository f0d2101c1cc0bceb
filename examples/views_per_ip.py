"""Prints `ip views` for each address in a column of a tab-separated log, from 1: views_per_ip.py FILE [COLUMN]"""

import sys
from ipaddress import ip_address

from waterspout import Bolt, Topology
from waterspout.connectors import FileSpout


class Address(Bolt):
    outputs = ("ip",)

    def __init__(self, column):
        self.column = column

    def execute(self, tup):
        if not tup.line.strip():
            return
        try:
            address = ip_address(tup.line.split("\t")[self.column - 1].strip())
        except (IndexError, ValueError):
            self.dead_letter(tup.line, f"no address in column {self.column}")
        else:
            self.emit(str(address))


class Views(Bolt):
    def execute(self, tup):
        self.keyed[tup.ip] = self.keyed.get(tup.ip, 0) + 1

    def finish(self):
        for ip, views in self.keyed.items():
            print(ip, views)


if len(sys.argv) < 2:
    sys.exit(__doc__)
path, column = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1

topology = Topology("views-per-ip")
topology.spout("lines", FileSpout(path))
topology.bolt("address", Address(column), parallelism=2).shuffle("lines")
topology.bolt("views", Views(), parallelism=2).fields("address", "ip")

if __name__ == "__main__":
    topology.run()
