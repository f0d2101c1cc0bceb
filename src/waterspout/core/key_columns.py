"""The routing hash of `keys`, a column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import polars_hash
from numpy.typing import NDArray

from waterspout.core import keys
from waterspout.core.key_arrays import Hashes, folded, mix


def key_hashes(frame: pl.DataFrame, fields: Sequence[str]) -> Hashes:
    """`key_hash` of every row's key: the one field's value, or the tuple of several."""
    return folded([_column_hashes(frame.get_column(field)) for field in fields])


def key_groups(hashes: Hashes) -> NDArray[np.int64]:
    """The key group of each hash."""
    return (hashes >> np.uint64(keys.GROUP_SHIFT)).view(np.int64)


def distinct_keys(frame: pl.DataFrame, fields: Sequence[str]) -> set[Any]:
    columns = [frame.get_column(field) for field in fields]
    values = [map(_as_key, column.to_list()) if column.dtype.is_nested() else column.to_list() for column in columns]
    return set(values[0] if len(fields) == 1 else zip(*values, strict=True))


def _column_hashes(column: pl.Series) -> Hashes:
    kind = column.dtype
    if kind in (pl.Categorical, pl.Enum):
        return _column_hashes(column.cast(pl.String))
    if kind in (pl.String, pl.Binary):
        hashed = column.alias("key").to_frame().select(polars_hash.col("key").nchash.xxh3_64()).to_series()
        return (hashed.fill_null(keys.NONE_HASH) if hashed.has_nulls() else hashed).to_numpy()
    if kind == pl.Date:
        hashes = mix(_bits(column.to_physical()) ^ np.uint64(keys.DATE_TAG))
    elif kind == pl.Datetime:
        hashes = mix(_bits(column.dt.epoch("us")) ^ np.uint64(keys.DATETIME_TAG))
    elif kind == pl.Boolean or (kind.is_integer() and kind not in (pl.Int128, pl.UInt128)):
        hashes = mix(_bits(column))
    elif kind.is_float():
        hashes = _float_hashes(column.cast(pl.Float64).fill_null(0).to_numpy())
    else:
        return np.array([keys.key_hash(_as_key(value)) for value in column.to_list()], np.uint64)
    if column.has_nulls():
        hashes[column.is_null().to_numpy()] = keys.NONE_HASH
    return hashes


def _float_hashes(values: NDArray[np.float64]) -> Hashes:
    bits = np.where(np.isnan(values), np.uint64(keys.NAN_BITS), values.view(np.uint64)) ^ np.uint64(keys.FLOAT_TAG)
    whole = np.isfinite(values) & (np.floor(values) == values)
    huge = whole & (np.abs(values) >= 2.0**63)
    whole &= ~huge
    bits[whole] = values[whole].astype(np.int64).view(np.uint64)
    hashes = mix(bits)
    hashes[huge] = [keys.key_hash(value) for value in values[huge].tolist()]
    return hashes


def _bits(column: pl.Series) -> Hashes:
    filled = column.fill_null(strategy="zero") if column.has_nulls() else column
    return filled.to_numpy().astype(np.uint64)


def _as_key(value: Any) -> Any:
    """Polars holds a tuple as a list."""
    return tuple(map(_as_key, value)) if isinstance(value, list) else value
