"""The routing hash of `keys` for many rows at once, with NumPy."""

from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from waterspout.core import keys

Hashes: TypeAlias = NDArray[np.uint64]


def row_hashes(rows: Sequence[Sequence[Any]], positions: Sequence[int]) -> Hashes:
    """`key_hash` of every row's key: the value at the one position, or the tuple of several."""
    return folded([_value_hashes(list(map(itemgetter(position), rows))) for position in positions])


def folded(fields: Sequence[Hashes]) -> Hashes:
    """The hashes of keys, from those of their fields."""
    if len(fields) == 1:
        return fields[0]
    hashes = np.full(len(fields[0]), keys.TUPLE_TAG, np.uint64)
    for field in fields:
        hashes ^= field
        mix(hashes)
    return hashes


def mix(values: Hashes) -> Hashes:
    """`keys._mix`, in place."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(keys.MIX_FACTORS[0])
    values ^= values >> np.uint64(27)
    values *= np.uint64(keys.MIX_FACTORS[1])
    values ^= values >> np.uint64(31)
    return values


def _value_hashes(values: list[Any]) -> Hashes:
    # Hashing text anew is several times faster than finding it in a large cache.
    with suppress(TypeError, UnicodeError):
        return np.frombuffer(b"".join(map(xxh3_64_digest, map(str.encode, values))), ">u8").astype(np.uint64)
    with suppress(TypeError, OverflowError):
        return mix(np.frombuffer(array("q", values), np.uint64))
    hashes: Iterable[int] = map(keys.key_hash, values)
    with suppress(TypeError):
        hashes = map({value: keys.key_hash(value) for value in set(values)}.__getitem__, values)
    return np.fromiter(hashes, np.uint64, len(values))
