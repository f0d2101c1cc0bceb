"""Polars values that are kept for long, from batches whose types may differ."""

from itertools import accumulate

import numpy as np
import polars as pl
from numpy.typing import NDArray

from waterspout import WaterspoutError

_FULL_CHUNK_ROWS = 65_536


class GrowingFrame:
    """Rows in chunks, so that neither appending some nor taking some touches the rest."""

    def __init__(self) -> None:
        self._chunks: list[pl.DataFrame] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, frame: pl.DataFrame) -> None:
        chunks = self._chunks
        frame = pl.DataFrame([_own_copy(column) for column in frame])
        if chunks and (types := chunks[0].schema) != frame.schema:
            common = pl.Schema(
                {column.name: common_type(column.name, types[column.name], column.dtype) for column in frame}
            )
            frame = _widened(frame, common)
            if common != types:
                chunks[:] = [_widened(chunk, common) for chunk in chunks]
        self._length += len(frame)
        # Small chunks are joined as in a binary counter, so a row is copied only a few times.
        while chunks and len(chunks[-1]) < min(2 * len(frame), _FULL_CHUNK_ROWS):
            frame = chunks.pop().vstack(frame).rechunk()
        chunks.append(frame)

    def take(self, rows: NDArray[np.intp]) -> pl.DataFrame:
        """The rows with these numbers, which must be in rising order."""
        starts = [0, *accumulate(map(len, self._chunks))]
        parts = np.split(rows, rows.searchsorted(starts[1:-1]))
        taken = [
            gathered(chunk, part - start)
            for chunk, start, part in zip(self._chunks, starts, parts, strict=False)
            if len(part)
        ]
        if taken:
            return pl.concat(taken)
        return self._chunks[0].clear() if self._chunks else pl.DataFrame()


def gathered(frame: pl.DataFrame, rows: NDArray[np.intp]) -> pl.DataFrame:
    """`frame[rows]`, without Polars' passes over the numbers and its hand-over to other threads."""
    numbers = pl.Series(rows.astype(np.uint32))
    return pl.DataFrame([column[numbers] for column in frame])


def common_type(field: str, earlier: pl.DataType, later: pl.DataType) -> pl.DataType:
    """The type that holds a field's values from two batches. Numbers mix with numbers, but never with text."""
    if earlier == later or later == pl.Null:
        return earlier
    if earlier == pl.Null:
        return later
    are_zoned = {getattr(kind, "time_zone", None) is not None for kind in (earlier, later)}
    is_alike = earlier.base_type() == later.base_type() and len(are_zoned) == 1 and not earlier.is_nested()
    if is_alike and isinstance(earlier, pl.Datetime | pl.Duration):
        return min(earlier, later, key=lambda kind: ("ns", "us", "ms").index(getattr(kind, "time_unit", "ms")))
    is_rounded = (earlier.is_decimal() or later.is_decimal()) and (earlier.is_float() or later.is_float())
    if is_alike or (earlier.is_numeric() and later.is_numeric() and not is_rounded):
        return pl.concat(
            [pl.DataFrame(schema={field: kind}) for kind in (earlier, later)], how="vertical_relaxed"
        ).dtypes[0]
    raise WaterspoutError(f"Field {field!r} held {earlier} values and now holds {later}. Emit one kind of value in it.")


def check_fits(column: pl.Series, kind: pl.DataType) -> None:
    """A common type can be too small: floats round large integers, and nanoseconds span only 584 years."""
    if column.dtype in (kind, pl.Null):
        return
    lost = column.filter(column.cast(kind, strict=False).cast(column.dtype, strict=False).ne_missing(column))
    if len(lost):
        raise WaterspoutError(
            f"Field {column.name!r} holds {kind} values and also {lost[0]}, which doesn't fit that type. "
            "Emit one type in it."
        )


def _widened(frame: pl.DataFrame, types: pl.Schema) -> pl.DataFrame:
    for column in frame:
        check_fits(column, types[column.name])
    return frame.cast(types)


def _own_copy(column: pl.Series) -> pl.Series:
    """Polars' text points into the buffers that it was cut from, and would keep whole batches in memory."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String) + ""
    if column.dtype == pl.Binary:
        return column + pl.Series([b""])
    if column.dtype == pl.Object:
        raise WaterspoutError(
            f"Key field {column.name!r} holds Python objects. Declare a plain type for it in `outputs`."
        )
    return pl.Series(column.name, column.to_list(), column.dtype) if column.dtype.is_nested() else column
