"""What every format provides: a way to cut lines into the texts that play each role."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import msgspec
import polars as pl

from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.lines import Lines

WHOLE = "whole"
"""The column of a split that tells whether the line has the layout's shape."""


class Layout(msgspec.Struct, frozen=True, tag=True):
    """How one log's lines are laid out. It is kept with the log's position, so it holds nothing from a hit."""

    name: str
    columns: tuple[str, ...]

    verbatim_requests: ClassVar[bool] = False
    """The request is the line as the client sent it: it needs a method, and a host in it is not the site."""

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        """One row for each line, with a text column for each role that the log records, and `WHOLE`."""
        raise NotImplementedError


def pick(positions: Mapping[str, Sequence[int]], column: Callable[[int], pl.Expr]) -> dict[str, pl.Expr]:
    """For each role, the first of its columns that holds a value."""
    picked = {}
    for role, among in positions.items():
        choices = [column(position) for position in among]
        filled = (pl.when(choice != "", choice != "-").then(choice) for choice in choices)
        picked[role] = pl.coalesce(*filled, *choices) if len(choices) > 1 else choices[0]
    return picked
