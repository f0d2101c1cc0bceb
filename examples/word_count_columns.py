"""Counts words a frame at a time, and prints one `word count` line for each: word_count_columns.py FILE"""

import sys

from waterspout import BatchBolt, Topology
from waterspout.bolts import Aggregate, Count
from waterspout.connectors import FileSpout

OTHER_SPACES = r"[\s\x1c-\x1f--\x20]"  # Whatever else `str.split` splits at.


class Split(BatchBolt):
    outputs = ("word",)

    def execute(self, batch):
        words = batch["line"].str.replace_all(OTHER_SPACES, " ").str.split(" ").explode()
        self.emit_batch(words.filter(words != "").to_frame("word"))


class Print(BatchBolt):
    def execute(self, batch):
        print(batch.write_csv(separator=" ", include_header=False, quote_style="never"), end="")


topology = Topology("word-count")
topology.spout("lines", FileSpout(*sys.argv[1:] or sys.exit(__doc__)))
topology.bolt("split", Split(), parallelism=2).shuffle("lines")
topology.bolt("count", Aggregate(count=Count())).fields("split", "word")
topology.bolt("print", Print()).global_("count", stream="final")

if __name__ == "__main__":
    topology.run()
