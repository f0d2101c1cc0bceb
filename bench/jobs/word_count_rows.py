"""Word count in plain row bolts: word_count_rows.py FILE"""

import sys

from waterspout import Bolt, Topology, Tuple
from waterspout.connectors import FileSpout


class Split(Bolt):
    outputs = ("word",)

    def execute(self, tup: Tuple) -> None:
        for word in tup.line.split():
            self.emit(word)


class Count(Bolt):
    outputs = ("word", "count")

    def execute(self, tup: Tuple) -> None:
        count = self.keyed[tup.word] = self.keyed.get(tup.word, 0) + 1
        self.emit(tup.word, count)

    def finish(self) -> None:
        for word, count in self.keyed.items():
            print(word, count)


topology = Topology("word-count-rows", workers=2)
topology.spout("lines", FileSpout(sys.argv[1]), parallelism=2)
topology.bolt("split", Split(), parallelism=2).shuffle("lines")
topology.bolt("count", Count(), parallelism=2).fields("split", "word")
