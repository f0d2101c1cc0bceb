"""Lets a dict tell keys apart as routing does, in the two cases where Python's equality differs."""

from datetime import date, datetime, timezone
from math import nan
from operator import is_
from typing import Any

PLAIN_TYPES = frozenset({type(None), bool, int, str, bytes, date})


def canonical_key(key: Any) -> Any:
    """The key itself, unless it holds NaN or a time that its zone's clocks show twice.

    NaN equals nothing, so a dict finds it only if it is one object. The two passes of a repeated hour equal each
    other, and no time elsewhere. With a fixed offset they are plain instants.
    """
    if type(key) in PLAIN_TYPES:
        return key
    if isinstance(key, tuple):
        if PLAIN_TYPES.issuperset(map(type, key)):
            return key
        return key if all(map(is_, key, parts := tuple(map(canonical_key, key)))) else parts
    if isinstance(key, datetime) and (offset := key.utcoffset()) is not None:
        return key if offset == key.replace(fold=1 - key.fold).utcoffset() else key.replace(tzinfo=timezone(offset))
    return key if key == key else nan
