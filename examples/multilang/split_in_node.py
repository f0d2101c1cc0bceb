"""Prints the words of a file, split by a bolt that is written in JavaScript: split_in_node.py FILE."""

import sys
from pathlib import Path

from waterspout import Topology
from waterspout.bolts import Map, ShellBolt
from waterspout.connectors import FileSpout

SCRIPT = Path(__file__).with_name("split.js")

topology = Topology("split-in-node")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("split", ShellBolt(["node", SCRIPT], outputs=["word"]), parallelism=2).shuffle("lines")
topology.bolt("print", Map(lambda tup: print(tup.word))).shuffle("split")

if __name__ == "__main__":
    topology.run()
