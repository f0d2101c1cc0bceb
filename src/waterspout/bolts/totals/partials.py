"""Partial results: the form in which tuples travel to an aggregate, and are merged on their way.

A frame of partials starts with the key fields, then has the key's fingerprint and a column for each `Part`. Where
the row count's column is missing, each row stands for one tuple.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from waterspout import WaterspoutError
from waterspout.bolts.growing_frame import gathered
from waterspout.bolts.key_table import Rows
from waterspout.bolts.measures import ROW_COUNT, Measure, Part
from waterspout.bolts.totals.fingerprints import fingerprints, paired

KEY = "#key"
DECIMAL_DIGITS = 38
MERGES: dict[str, np.ufunc] = {"sum": np.add, "min": np.fmin, "max": np.fmax}

_LEAST_COMBINED_ROWS = 128
_VALUES = "#values "


def parts_of(measures: Iterable[Measure]) -> list[Part]:
    return list(dict.fromkeys(part for measure in measures for part in measure.parts))


def values_column(field: str | None) -> str:
    """Holds the fingerprints of a field's values."""
    return f"{_VALUES}{field}"


def to_partials(batch: pl.DataFrame, keys: Sequence[str], parts: Iterable[Part]) -> pl.DataFrame:
    """One partial for each tuple."""
    columns = {field: batch.get_column(field) for field in keys}
    columns[KEY] = pl.Series(fingerprints(batch, keys))
    for part in parts:
        if part.field is None:
            continue
        column = batch.get_column(part.field)
        if part.operation == "count":
            columns[part.column] = column.is_not_null().cast(pl.Int64)
        elif part.operation in ("sum", "min", "max"):
            columns[part.column] = _widest(column, part)
        elif (name := values_column(part.field)) not in columns:
            columns[name] = pl.Series(fingerprints(batch, [part.field]))
    return pl.DataFrame(columns)


def combined(partials: pl.DataFrame, parts: Iterable[Part]) -> pl.DataFrame:
    """Fewer partials with the same effect, where that is worth it."""
    merges = [part for part in parts if part.column in partials.columns]
    count = len(partials)
    if count < _LEAST_COMBINED_ROWS or any(_may_overflow(partials, part) for part in merges):
        return partials
    identities = partials.get_column(KEY).to_numpy()
    for name in partials.columns:
        if name.startswith(_VALUES):
            identities = paired(identities, partials.get_column(name).to_numpy())
    # One pass, no probing: a row whose slot went to another key stays on its own, and the receiver merges it.
    positions = np.arange(count)
    scratch = np.empty(1 << count.bit_length(), np.int32)
    slots = identities.view(np.intp) & (len(scratch) - 1)
    scratch[slots] = positions
    leaders = scratch.take(slots).astype(np.intp)
    unmatched = np.flatnonzero(identities.take(leaders) != identities)
    leaders[unmatched] = unmatched
    kept = np.flatnonzero(leaders == positions)
    if 2 * len(kept) > count:
        return partials
    columns = {column.name: column for column in gathered(partials, kept)}
    columns[ROW_COUNT.column] = pl.Series(np.bincount(leaders).take(kept))
    for part in merges:
        columns[part.column] = _merged(partials.get_column(part.column), part, leaders, kept)
    return pl.DataFrame(columns)


def _merged(column: pl.Series, part: Part, leaders: Rows, kept: Rows) -> pl.Series:
    if column.dtype == pl.Null:
        return column.head(len(kept))
    operation = "sum" if part.operation == "count" else part.operation
    if column.has_nulls() or column.dtype not in (pl.Int64, pl.Float64, pl.Datetime):
        groups = pl.DataFrame({"leader": leaders, "value": column}).group_by("leader")
        merged: pl.DataFrame = getattr(groups, operation)()
        return merged.sort("leader").get_column("value")
    # NumPy is faster on the usual types.
    values = column.to_numpy() if column.dtype.is_numeric() else column.to_numpy().view(np.int64)
    results = np.zeros_like(values) if operation == "sum" else values.copy()
    with np.errstate(all="ignore"):
        MERGES[operation].at(results, leaders, values)
    return pl.Series(results.take(kept)).cast(column.dtype)


def _may_overflow(partials: pl.DataFrame, part: Part) -> bool:
    """Polars wraps round silently, whereas the receiver's sums grow as they need to."""
    column = partials.get_column(part.column)
    if part.operation != "sum" or column.dtype in (pl.Float64, pl.Null):
        return False
    extremes: list[Any] = [column.min(), column.max()]
    limit = 10 ** (DECIMAL_DIGITS - column.dtype.scale) if isinstance(column.dtype, pl.Decimal) else 2**63
    return bool(max(map(abs, extremes)) * len(column) >= limit)


def _widest(column: pl.Series, part: Part) -> pl.Series:
    """The column in one type for each kind of value, so that batches seldom differ."""
    kind = column.dtype
    if column.null_count() == len(column):
        return pl.Series(dtype=pl.Null).extend_constant(None, len(column))
    if kind.is_float():
        return column.cast(pl.Float64)
    if isinstance(kind, pl.Decimal):
        return column.cast(pl.Decimal(DECIMAL_DIGITS, kind.scale))
    if kind.is_integer() or (kind == pl.Boolean and part.operation == "sum"):
        narrow = column.cast(pl.Int64, strict=False)
        return narrow if narrow.null_count() == column.null_count() else column.cast(pl.Int128)
    if part.operation == "sum":
        raise WaterspoutError(f"Field {part.field!r} holds {kind} values, which can't be summed. Emit numbers in it.")
    if kind.is_nested() or kind == pl.Object:
        raise WaterspoutError(f"Field {part.field!r} holds {kind} values, which have no {part.operation}.")
    return column.cast(pl.String) if kind in (pl.Categorical, pl.Enum) else column
