"""Counts words a tuple at a time, and prints one `word count` line for each: word_count.py FILE"""

import sys

from waterspout import Bolt, Topology
from waterspout.connectors import FileSpout


class Split(Bolt):
    outputs = ("word",)

    def execute(self, tup):
        for word in tup.line.split():
            self.emit(word)


class Count(Bolt):
    def execute(self, tup):
        self.keyed[tup.word] = self.keyed.get(tup.word, 0) + 1

    def finish(self):
        for word, count in self.keyed.items():
            print(word, count)


topology = Topology("word-count")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("split", Split()).shuffle("lines")
topology.bolt("count", Count(), parallelism=2, tasks=8).fields("split", "word")

if __name__ == "__main__":
    topology.run()
