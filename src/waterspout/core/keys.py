"""The routing hash. It is a stored format: docs/formats.md defines it and test vectors pin it.

Keys that are equal in Python hash alike, whether they come as rows (here) or as columns (`key_columns`).
"""

import struct
from datetime import UTC, date, datetime, timedelta
from typing import Any

from xxhash import xxh3_64_intdigest

from waterspout.model.errors import WaterspoutError
from waterspout.model.state import KEY_GROUPS

GROUP_SHIFT = 54
NONE_HASH = 0x9E3779B97F4A7C15
FLOAT_TAG = 0xC2B2AE3D27D4EB4F
DATE_TAG = 0x165667B19E3779F9
DATETIME_TAG = 0x85EBCA77C2B2AE63
TUPLE_TAG = 0x27D4EB2F165667C5
NAN_BITS = 0x7FF8000000000000
MIX_FACTORS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB

_MASK = 2**64 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def key_hash(key: Any) -> int:
    """The 64-bit hash of None, a bool, int, float, str, bytes, date or datetime, or a tuple of these."""
    if isinstance(key, str):
        return xxh3_64_intdigest(key.encode(errors="surrogatepass"))
    if isinstance(key, tuple):
        folded = TUPLE_TAG
        for part in key:
            folded = _mix(folded ^ key_hash(part))
        return folded
    if isinstance(key, int):
        return _mix(key)
    if key is None:
        return NONE_HASH
    if isinstance(key, bytes):
        return xxh3_64_intdigest(key)
    if isinstance(key, float):
        if key.is_integer():
            return _mix(int(key))
        return _mix(FLOAT_TAG ^ (NAN_BITS if key != key else int.from_bytes(struct.pack(">d", key))))
    if isinstance(key, datetime):
        moment = key if key.utcoffset() is not None else key.replace(tzinfo=UTC)
        return _mix(DATETIME_TAG ^ (moment - _EPOCH) // timedelta(microseconds=1))
    if isinstance(key, date):
        return _mix(DATE_TAG ^ (key - _EPOCH.date()).days)
    if type(key).__module__ == "numpy" and key.ndim == 0:
        return key_hash(key.item())
    raise not_a_key(f"{key!r:.200} ({type(key).__name__})")


def key_group(key: Any) -> int:
    """Which of the 1,024 key groups a key belongs to: the unit of routing, storage and rescaling."""
    return key_hash(key) >> GROUP_SHIFT


def owner_index(group: Any, task_count: int) -> Any:
    """The index of the task that owns a key group. It works on NumPy arrays too."""
    return group * task_count // KEY_GROUPS


def owned_groups(task_index: int, task_count: int) -> range:
    return range(-(-task_index * KEY_GROUPS // task_count), -(-(task_index + 1) * KEY_GROUPS // task_count))


def not_a_key(what: str) -> WaterspoutError:
    return WaterspoutError(
        f"{what} can't be a grouping key. Use None, bool, int, float, str, bytes, date, datetime or a tuple of these."
    )


def _mix(value: int) -> int:
    """The finaliser of SplitMix64."""
    value &= _MASK
    value = (value ^ value >> 30) * MIX_FACTORS[0] & _MASK
    value = (value ^ value >> 27) * MIX_FACTORS[1] & _MASK
    return value ^ value >> 31
