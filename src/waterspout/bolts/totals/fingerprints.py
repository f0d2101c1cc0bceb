"""64-bit fingerprints that stand for keys and values in a `KeyTable`. Checkpoints store them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from waterspout import key_hash, key_hashes
from waterspout.bolts.key_table import Hashes, Rows

NULL = np.uint64(key_hash(None))

_ODD = np.uint64(0xD6E8FEB86659FD93), np.uint64(0xA0761D6478BD642F)
_GROUP_BITS = 10


def fingerprints(frame: pl.DataFrame, fields: Sequence[str]) -> Hashes:
    """The routing hash, and in the same key group, but telling apart the few values that it treats alike."""
    if not fields:
        return np.zeros(len(frame), np.uint64)
    hashes = key_hashes(frame, fields)
    for place, field in enumerate(fields):
        if (unhashed := _unhashed_part(frame.get_column(field))) is not None:
            hashes = hashes ^ (unhashed * _ODD[0] * np.uint64(2 * place + 1) >> np.uint64(_GROUP_BITS))
    return hashes


def paired(owners: Hashes, values: Hashes) -> Hashes:
    """A fingerprint of each pair, from which `second_of` gets the value's back."""
    return owners * _ODD[0] + values


def second_of(pairs: Hashes, owners: Hashes) -> Hashes:
    return pairs - owners * _ODD[0]


def numbered(owners: Hashes, numbers: Rows) -> Hashes:
    """A fingerprint of each owner's window or cell of this number."""
    return paired(owners, numbers.view(np.uint64) * _ODD[1])


def _unhashed_part(column: pl.Series) -> Hashes | None:
    """The routing hash reads microseconds and 64-bit integers. This is what lies beyond, or 0 for each value."""
    kind = column.dtype
    if kind == pl.UInt64:
        return (column.fill_null(0) // 2**63).to_numpy()
    if isinstance(kind, pl.Datetime) and kind.time_unit == "ns":
        return (column.to_physical().fill_null(0) % 1000).to_numpy().astype(np.uint64)
    if kind.is_float() or kind in (pl.Int128, pl.UInt128):
        sizes = np.abs(column.cast(pl.Float64).to_numpy())
        if len(huge := np.flatnonzero((sizes >= 2.0**63) & (sizes < np.inf))):
            parts = np.zeros(len(column), np.uint64)
            parts[huge] = [((int(value) + 2**63) >> 64) % (2**64 - 59) for value in column[huge]]
            return parts
    return None
