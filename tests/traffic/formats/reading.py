"""Reads a log's text as a spout would, in blocks of any size, without a topology."""

from dataclasses import dataclass
from datetime import UTC, datetime

from waterspout.traffic.formats import HIT_FIELDS, ReadOptions
from waterspout.traffic.formats.reader import LogReader

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:125.0) Gecko/20100101 Firefox/125.0"


@dataclass
class Read:
    hits: list[dict]
    rejected: list[int]
    """Line numbers."""
    description: dict | None

    def __getitem__(self, column):
        return [hit[column] for hit in self.hits]

    @property
    def clocks(self):
        return [f"{datetime.fromtimestamp(time, UTC):%F %T}" for time in self["time"]]


def read(*lines, block_lines=10**9, private=False, **options):
    lines = "\n".join(lines).removesuffix("\n").split("\n")
    blocks = [
        "".join(f"{line}\n" for line in lines[at : at + block_lines]).encode()
        for at in range(0, len(lines), block_lines)
    ]
    result, notes = Read([], [], None), {}
    for index, block in enumerate(blocks):
        # A new reader for each block is what a resume from any checkpoint amounts to.
        reader = LogReader("site.log", ReadOptions(**options), notes, private=private)
        reader.recognise(b"".join(blocks), block)
        parsed = reader.read(block, lambda: blocks)
        for hits in parsed.hits:
            assert hits.schema.to_python() == HIT_FIELDS
            result.hits += hits.to_dicts()
        result.rejected += [index * block_lines + row + 1 for row in parsed.rejects["row"]]
        result.description = result.description or reader.take_description()
    return result
