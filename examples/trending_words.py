"""Prints the three most frequent words of the last minute whenever they change: trending_words.py < TEXT."""

from waterspout import Topology
from waterspout.bolts import FlatMap, Map, MergeRankings, RollingTopN
from waterspout.connectors import FileSpout

topology = Topology("trending-words")
topology.spout("lines", FileSpout("-"))
topology.bolt("words", FlatMap(lambda tup: tup.line.lower().split(), ["word"])).shuffle("lines")
topology.bolt("top", RollingTopN(3, seconds=60), parallelism=2).fields("words", "word")
topology.bolt("merged", MergeRankings(3)).global_("top")
topology.bolt("print", Map(lambda tup: print(tup.ranking))).shuffle("merged")

if __name__ == "__main__":
    topology.run()
