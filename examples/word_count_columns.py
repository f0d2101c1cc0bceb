"""Counts words a frame at a time, and prints one `word count` line for each: word_count_columns.py FILE"""

import sys

from waterspout import BatchBolt, Topology
from waterspout.bolts import Aggregate, Count
from waterspout.connectors import Block, FileSpout

ASCII_SPACES = bytes.maketrans(b" \t\v\f\r\x1c\x1d\x1e\x1f", b"\n" * 9)
OTHER_SPACES = "|".join(filter(str.isspace, map(chr, range(0x80, 0x3001))))


class Words(FileSpout):
    """Puts each word of a block of text on a line of its own, and reads those lines as a column."""

    outputs = ("word",)

    def parse(self, block):
        import polars as pl

        text = block.data.translate(ASCII_SPACES)
        if not text.isascii():
            text = pl.Series([text]).cast(str).str.replace_all(OTHER_SPACES, "\n").cast(bytes).item()
        words = Block(text).lines()["line"]
        return words.filter(words != "").to_frame("word")


class Print(BatchBolt):
    def execute(self, batch):
        print(batch.write_csv(separator=" ", include_header=False, quote_style="never"), end="")


topology = Topology("word-count")
topology.spout("words", Words(*sys.argv[1:] or sys.exit(__doc__)), parallelism=2)
topology.bolt("count", Aggregate(count=Count())).fields("words", "word")
topology.bolt("print", Print()).global_("count", stream="final")

if __name__ == "__main__":
    topology.run()
