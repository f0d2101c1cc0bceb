"""What a subclass of `FileSpout` is handed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polars import DataFrame


@dataclass(frozen=True)
class Block:
    """Whole lines of one file, one after another."""

    data: bytes = field(repr=False)
    """Valid UTF-8 with no byte order mark. Every line ends in a bare newline."""
    path: str = ""
    offset: int = 0
    """Where the block starts in the unpacked file. It is 0 for the block that holds the first line."""
    head: bytes = field(default=b"", repr=False)
    """The whole lines among the file's first 64 KB, in the form of `data`."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For what the task has learnt about this file. It is checkpointed with the position, so keep it small."""
    count_lines_before: Callable[[], int] = field(default=int, repr=False)
    from_start: Callable[[], Iterable[bytes]] = field(default=tuple, repr=False)
    """Call it inside the hook to look through the file's whole lines, in the form of `data`. A pipe gives none."""

    @property
    def first_line(self) -> int:
        """The number of the block's first line in its file, from 1. It is counted on demand, inside the hook only."""
        return self.count_lines_before() + 1

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> Block:
        """The lines of all the blocks, with the other attributes of the first."""
        return replace(blocks[0], data=b"".join(block.data for block in blocks))

    def lines(self) -> DataFrame:
        """A frame with the column `line`."""
        import polars as pl

        # Polars takes bytes that start with "x^" for zlib, and finds no rows in them.
        return pl.read_lines(b"\n" + self.data).slice(1) if self.data.startswith(b"x") else pl.read_lines(self.data)

    def cells(
        self, separator: str, names: Sequence[str], quote: str | None = None, only: Sequence[int] | None = None
    ) -> DataFrame:
        """A row of text for each line. A cell that is missing is empty, and those beyond `names` are left out."""
        import polars as pl

        return self.read_csv(
            separator=separator,
            quote_char=quote,
            schema=dict.fromkeys(names, pl.String),
            columns=only,
            empty_string_is_null=False,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )

    def read_csv(self, *, has_header: bool = False, **options: Any) -> DataFrame:
        """`polars.read_csv` of the lines."""
        import polars as pl

        # Polars skips a byte order mark, and behind one it takes nothing for zlib.
        data = b"\xef\xbb\xbf" + self.data if self.data.startswith(b"x") else self.data
        return pl.read_csv(data, has_header=has_header, **options)
