"""Work on whole columns that knows nothing of logs.

Rows are grouped by sorting one 64-bit key in NumPy, which is several times as fast as a Polars `group_by` on a few.
Text is slower by far, so it is looked at `per_distinct` value, and only the odd rows are `patched` with care.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]
Columns: TypeAlias = dict[str, Column]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LONG_RUN_ROWS = 8
_NULL = pl.Series([None], dtype=pl.String)


def as_columns(frame: pl.DataFrame) -> Columns:
    return {column.name: column.to_numpy() for column in frame}


def length(rows: Columns) -> int:
    return len(next(iter(rows.values())))


def only(rows: Columns, *names: str) -> Columns:
    return {name: rows[name] for name in names}


def constant(value: Any, count: int, dtype: Any = np.int64) -> Column:
    """A column that takes no memory, and next to no time in the functions here."""
    column: Column = np.ndarray(count, dtype, np.array(value, dtype), strides=(0,))
    column.setflags(write=False)
    return column


def is_uniform(column: Column) -> bool:
    return _is_constant(column) or not len(column) or bool(column[0] == column[-1] and (column == column[0]).all())


def compacted(column: Column) -> Column:
    """As a `constant`, if it can be one."""
    return constant(column[0], len(column), column.dtype) if len(column) and is_uniform(column) else column


def take(rows: Columns, index: Column | slice) -> Columns:
    if isinstance(index, slice):
        return {name: column[index] for name, column in rows.items()}
    if index.dtype == bool:
        if index.all():
            return dict(rows)
        index = np.flatnonzero(index)
    return {name: pick(column, index) for name, column in rows.items()}


def pick(column: Column, index: Column) -> Column:
    """`column[index]`, which for a `constant` is one again."""
    return constant(column[0], len(index), column.dtype) if _is_constant(column) else column.take(index)


def concat(parts: Sequence[Columns]) -> Columns:
    filled = [part for part in parts if length(part)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    return {name: _concatenated([part[name] for part in filled]) for name in filled[0]}


def negated(rows: Columns, measures: Sequence[str]) -> Columns:
    return rows | {name: -rows[name] for name in measures}


def joined_key(*columns: Column) -> Column:
    """One well-spread 64-bit key for several columns of whole numbers. It is part of the day files' format."""
    count = len(columns[0])
    is_constant = all(map(_is_constant, columns))
    key = np.zeros(1 if is_constant else count, np.uint64)
    for column in columns:
        np.bitwise_xor(key, column[: len(key)], out=key, dtype=np.uint64, casting="unsafe")
        key *= _ODD
        key ^= key >> np.uint64(32)
    return constant(key[0], count, np.uint64) if is_constant else key


def in_order(keys: Column) -> tuple[Column, Column]:
    """The stable order of these whole numbers, and the numbers in that order.

    Sorting numbers is three times as fast as sorting indexes by them, so each carries its index in its last bits.
    """
    if not len(keys) or _is_constant(keys):
        return np.arange(len(keys)), keys
    index_bits, least = len(keys).bit_length(), keys.min()
    spare_bits = 64 - (int(keys.max()) - int(least)).bit_length()
    packed = (keys - least).astype(np.uint64, copy=False)
    packed <<= np.uint64(min(spare_bits, index_bits))
    if spare_bits < index_bits:
        packed &= ~np.uint64(2**index_bits - 1)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64(2**index_bits - 1)
    order = packed.view(np.intp)
    ordered = keys.take(order)
    if spare_bits < index_bits and (ordered[1:] < ordered[:-1]).any():
        # Some keys differ only in the bits that the index took.
        mended = np.argsort(ordered, stable=True)
        return order[mended], ordered[mended]
    return order, ordered


def sorted_by(rows: Columns, name: str) -> Columns:
    keys = rows[name]
    if _is_constant(keys) or (keys[1:] >= keys[:-1]).all():
        return rows
    order, ordered = in_order(keys)
    return {field: ordered if field == name else pick(column, order) for field, column in rows.items()}


def run_starts(*columns: Column) -> Column:
    """Where each run of equal rows begins."""
    begins = np.zeros(len(columns[0]), bool)
    begins[:1] = True
    for column in columns:
        if not _is_constant(column):
            begins[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(begins)


def run_lengths(starts: Column, total: int) -> Column:
    lengths = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1:] = total - starts[-1:]
    return lengths


def run_sums(column: Column, starts: Column) -> Column:
    if len(starts) == len(column):
        return column if _is_constant(column) and column.dtype == np.int64 else column.astype(np.int64, copy=False)
    if _is_constant(column):
        sums: Column = run_lengths(starts, len(column)) * column[0]
    elif len(starts) * _LONG_RUN_ROWS < len(column):
        sums = np.add.reduceat(column, starts, dtype=np.int64)
    else:
        # `reduceat` takes as long to start a run as this takes for many rows.
        totals = np.zeros(len(column) + 1, np.int64)
        np.cumsum(column, out=totals[1:])
        sums = run_lengths(totals.take(starts), totals[-1])
    return sums


def run_numbers(starts: Column, total: int) -> Column:
    """For each row, which run it is in."""
    if len(starts) * _LONG_RUN_ROWS**2 < total:
        return np.repeat(np.arange(len(starts)), run_lengths(starts, total))
    # On short runs `repeat` is slower, and it keeps the other threads waiting.
    numbers = np.zeros(total, np.intp)
    numbers[starts[1:]] = 1
    return np.cumsum(numbers, out=numbers)


def spread(values: Column, starts: Column, total: int) -> Column:
    """Each run's value, on every row of the run."""
    return values if len(starts) == total else values.take(run_numbers(starts, total))


def summed(rows: Columns, keys: Column, measures: Sequence[str]) -> Columns:
    """One row for each key, in key order. Columns other than `measures` must be the same within a key."""
    order, ordered = in_order(keys)
    starts = run_starts(ordered)
    firsts = order.take(starts)
    return {
        name: run_sums(pick(column, order), starts) if name in measures else pick(column, firsts)
        for name, column in rows.items()
    }


def contains(sorted_keys: Column, keys: Column) -> Column:
    """Whether each of `keys` is among `sorted_keys`."""
    if not len(sorted_keys):
        return np.zeros(len(keys), bool)
    found: Column = sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys
    return found


def distinct(keys: Column) -> tuple[Column, Column]:
    """The first row of each distinct key, and for each row the place of its key among those."""
    if len(runs := run_starts(keys)) * _LONG_RUN_ROWS < len(keys):
        firsts, places = distinct(keys.take(runs))
        return runs.take(firsts), spread(places, runs, len(keys))
    order, ordered = in_order(keys)
    starts = run_starts(ordered)
    places = np.empty(len(keys), np.intp)
    places[order] = run_numbers(starts, len(keys))
    return order.take(starts), places


def per_distinct(values: pl.Series, work: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """What `work` makes of each value, having shown it each one once. A 64-bit hash tells them apart."""
    firsts, places = distinct(values.hash().to_numpy())
    return work(values.gather(firsts))[places]


def holding(texts: pl.Series, character_class: str) -> pl.Series:
    """`str.contains` for a class of characters such as "[^0-9]", in a third of the time if no text has any."""
    if texts.str.join("").item().encode().translate(None, _bytes_outside(character_class)):
        return texts.str.contains(character_class)
    return pl.Series(np.zeros(len(texts), bool))


def nulls(count: int) -> pl.Series:
    return _NULL.new_from_index(0, count)


def where(mask: pl.Series | Column, values: pl.Series, otherwise: str | None = None) -> pl.Series:
    if mask.all():
        return values
    return pl.select(pl.when(pl.Series(mask)).then(values).otherwise(pl.lit(otherwise))).to_series()


def rows_where(mask: pl.Series | Column) -> Column:
    return mask.arg_true().to_numpy().astype(np.intp) if isinstance(mask, pl.Series) else np.flatnonzero(mask)


def patched(frame: pl.DataFrame, odd: pl.Series | Column, redo: Callable[[Column], pl.DataFrame]) -> pl.DataFrame:
    """`frame` with its odd rows replaced by what `redo` makes of them."""
    if not odd.any():
        return frame
    rows = rows_where(odd)
    fixed = redo(rows).select(frame.columns)
    if len(rows) == frame.height:
        return fixed
    return pl.DataFrame([column.clone().scatter(rows, fixed[column.name]) for column in frame])


@cache
def _bytes_outside(character_class: str) -> bytes:
    return re.sub(character_class.encode(), b"", bytes(range(256)))


def _concatenated(columns: Sequence[Column]) -> Column:
    first = columns[0]
    if all(_is_constant(column) and column[0] == first[0] for column in columns):
        return constant(first[0], sum(map(len, columns)), first.dtype)
    return np.concatenate(columns)


def _is_constant(column: Column) -> bool:
    return column.strides == (0,) and len(column) > 0
