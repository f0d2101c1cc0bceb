"""`FileSpout`."""

import codecs
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from waterspout import Outputs, Spout, StateError, TopologyError
from waterspout.connectors.files import inputs, listing
from waterspout.connectors.files.block import Block
from waterspout.connectors.files.reader import Reader
from waterspout.connectors.files.reading import Turn
from waterspout.connectors.files.rewrites import pooled_notes
from waterspout.connectors.files.text import Text

if TYPE_CHECKING:
    from polars import DataFrame

POSITION_FORMAT = 1


class FileSpout(Spout):
    """Emits the lines of files, globs, pipes and standard input (`-`), each once, however many tasks it has.

    Files may be gzip, bzip2, xz or zstd. With `follow`, it goes on through appends, rotation and new files. A named or
    following run knows a file by its content, so that neither a rerun nor a renamed or compressed copy adds a line.

    To parse in bulk, set `outputs` and override `parse`, or `read_block` where it matters which file a line is from.
    """

    outputs: Outputs = ("line",)
    transient: Sequence[str] = ("_gathered",)

    block_bytes: int = 4 * 2**20
    """Roughly the most that is read at once. Up to 8 MB, more pays for a parser with many steps."""

    max_line_bytes: int = 2**20
    """A longer line goes to `reject_long_line`."""

    encoding_errors: str = "replace"
    """What becomes of bytes that aren't in the encoding, as for `bytes.decode`."""

    skip_copies: bool = False
    """Whether a temporary run that doesn't follow knows files by content too. If not, it reads them like `cat`."""

    _gathered: list[Block]

    def __init__(self, *paths: str | os.PathLike[str], follow: bool = False, encoding: str = "utf-8") -> None:
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise TopologyError(f"FileSpout takes paths or globs one by one: FileSpout('a.log', 'b*'), not {paths!r}.")
        try:
            "\n".encode(encoding)
        except LookupError:
            raise TopologyError(f"There is no text encoding {encoding!r}. Try 'latin-1', 'utf-16' or 'gbk'.") from None
        self.paths = tuple(os.path.expanduser(path) for path in paths)
        self.follow = follow
        self.encoding = codecs.lookup(encoding).name
        self.live = any(map(listing.is_pipe, self.paths))

    @staticmethod
    def hand_over(run_folder: Path, *paths: str | os.PathLike[str]) -> list[str]:
        """Has the following spouts of a named run read these files too, now or at its next start. Returns the files."""
        return inputs.hand_over(run_folder, [os.path.expanduser(path) for path in paths])

    def parse(self, block: Block) -> "DataFrame":
        """The frame to emit for these lines, which may be those of many small files."""
        return block.lines()

    def read_block(self, block: Block) -> None:
        """Emit what these lines hold. A block has up to `block_bytes`, and less while the subscribers are slow."""
        self._gathered.append(block)

    def flush(self) -> None:
        """Runs after each series of `read_block` calls, before any checkpoint: emit what was gathered in them."""
        if self._gathered:
            blocks, self._gathered = self._gathered, []
            self.emit_batch(self.parse(Block.joined(blocks)))

    def needs_order(self, head: bytes) -> bool:
        """Whether one task must read the whole of the file with this `Block.head`. It must depend on nothing else."""
        return False

    def first_rows(self, head: bytes) -> bytes:
        """A few consecutive lines of this `Block.head` that no other file has, such as records with their times.

        If a file is written anew and still holds them, the run stops rather than read them twice.
        """
        return b""

    def reject_long_line(self, block: Block) -> None:
        """The block holds the first kilobyte of a line that is longer than `max_line_bytes`."""
        reason = f"Line {block.first_line} of {block.path} is longer than {self.max_line_bytes:,} bytes."
        self.dead_letter({"line": block.data.decode()[:-1]}, reason)

    def local_paths(self) -> list[str]:
        return list(self.paths)

    def rescale_state(self, states: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        """Every task takes the first one's, and what any knows of `first_rows`. Positions are dealt out anew."""
        files = [state["files"] for state in states if "files" in state]
        return states[0] | {"files": files[0] | pooled_notes(files)} if files else states[0]

    def open(self) -> None:
        state = None
        if self.follow or self.skip_copies or self.context.run_name is not None:
            state = self.state.setdefault("files", {"format": POSITION_FORMAT, "passed_over": {}})
            if state["format"] != POSITION_FORMAT:
                raise StateError(
                    f"The file positions are in format {state['format']}, and this version of Waterspout reads "
                    f"{POSITION_FORMAT}. Use the version that wrote them, or `waterspout forget` the name."
                )
        self._gathered = []
        decoder = partial(Text, self.encoding, self.encoding_errors)
        first_rows = None if type(self).first_rows is FileSpout.first_rows else self.first_rows
        self._file_reader = Reader(self.paths, self.follow, decoder, first_rows, state, self.context, self.log)

    def next_tuple(self) -> None:
        most_lines = self.context.batch_hint()
        has_more = self._file_reader.take(
            Turn(
                self.read_block,
                self.reject_long_line,
                self.needs_order,
                self.max_line_bytes,
                most_lines,
                self.block_bytes,
            )
        )
        self.flush()
        if self._file_reader.is_done:
            self.done()
        elif has_more:
            # Passing over lines emits nothing, which would otherwise be taken for idleness.
            self.context.wake()

    def close(self) -> None:
        self._file_reader.close()
