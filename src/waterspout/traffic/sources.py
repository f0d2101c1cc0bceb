"""The spouts that read logs and emit hits. `waterspout.traffic.formats` describes their streams."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from waterspout import Spout, WaterspoutError
from waterspout.connectors import FileSpout
from waterspout.traffic.formats import OUTPUTS, PERCENT_ENCODE, ReadOptions

if TYPE_CHECKING:
    from waterspout.connectors import Block
    from waterspout.traffic.formats.emitter import Emitter

STREAM_PATIENCE_LINES = 100
"""A stream may begin with this many lines in no known format: nobody can look ahead in it."""

_KAFKA_URL = re.compile(r"kafka://(?P<servers>[^/]+)/(?P<topic>[\w.-]+)", re.ASCII)


def is_topic(source: str) -> bool:
    return source.startswith("kafka://")


def log_spouts(sources: Sequence[str], options: ReadOptions, *, follow: bool = False) -> dict[str, Spout]:
    """Spouts by component name: one for all files, globs and "-", and one for each kafka://HOST:PORT/TOPIC."""
    urls = list(filter(is_topic, sources))
    paths = [source for source in sources if source not in urls]
    spouts: dict[str, Spout] = {"files": LogFiles(*paths, options=options, follow=follow)} if paths else {}
    for url in dict.fromkeys(urls):
        if not (match := _KAFKA_URL.fullmatch(url)):
            raise WaterspoutError(f"{url} should look like kafka://HOST:PORT/TOPIC.")
        from waterspout.traffic.formats.kafka import LogTopic

        # The name carries the offsets from run to run, so it must not depend on the order of sources.
        if (name := f"kafka-{match['topic']}") in spouts:
            raise WaterspoutError(f"Two sources have the topic {match['topic']!r}. Count each under its own --name.")
        spouts[name] = LogTopic(match["servers"], match["topic"], options, follow, STREAM_PATIENCE_LINES)
    return spouts


class LogFiles(FileSpout):
    """Reads each file in the format that its first lines show."""

    outputs = OUTPUTS
    encoding_errors = PERCENT_ENCODE
    block_bytes = 8 * 2**20

    def __init__(self, *paths: str, options: ReadOptions, follow: bool = False) -> None:
        super().__init__(*paths, follow=follow, encoding=options.encoding)
        self.options = options

    def local_paths(self) -> list[str]:
        """A follower finds the files that are handed over to it in the run's folder."""
        return super().local_paths() + ["{folder}"] * self.follow

    def open(self) -> None:
        from waterspout.traffic.formats.emitter import Emitter

        self._emitter: Emitter = Emitter(self, self.options)
        super().open()

    def needs_order(self, head: bytes) -> bool:
        """A W3C log's fields may change anywhere. And what a head leaves open, only one task should settle."""
        from waterspout.traffic.formats.recognition import speaks_for_all_lines

        return not speaks_for_all_lines(head, self.options)

    def first_rows(self, head: bytes) -> bytes:
        from waterspout.traffic.tables import first_rows

        return first_rows(head, self.options)

    def read_block(self, block: Block) -> None:
        # A followed file may so far hold only the end of a cut line.
        patience_lines = STREAM_PATIENCE_LINES if block.path == "-" else int(self.follow)
        reader = self._emitter.reader(block.path, block.notes)
        reader.recognise(block.head, block.data, patience_lines, block.from_start)
        if block.offset == 0:
            self._emitter.gather(reader, block.data, block.from_start)
        else:
            self._emitter.emit(reader, block.data, lambda rows: rows + block.first_line, block.from_start)

    def reject_long_line(self, block: Block) -> None:
        self._emitter.reject_long_line(self._emitter.reader(block.path, block.notes), block.first_line, block.data)

    def flush(self) -> None:
        self._emitter.flush()

    def done(self) -> None:
        self._emitter.finish()
        super().done()
