"""Drops repeats."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from waterspout import Input, Tuple
from waterspout.bolts.functions import Relay
from waterspout.bolts.key_fields import key_getters

_PLAIN = frozenset({str, int})


class Dedupe(Relay):
    """Passes on the first tuple of each grouping key, and drops the others for `seconds` after it."""

    def __init__(self, seconds: float) -> None:
        self.keyed_expiry: float = seconds

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        super().bind_inputs(inputs)
        self._key_of = key_getters(type(self).__name__, inputs)

    def execute(self, tup: Tuple) -> None:
        key = self._key_of[tup.meta[:2]](tup)
        if self.keyed.get(key) is True:
            return
        if type(key) not in _PLAIN and (offsets := _ambiguous_offsets(key)):
            if not self._is_new_instant(key, offsets):
                return
        else:
            self.keyed[key] = True
        # A replay would be dropped as a repeat. Unanchored, a tuple that fails downstream is dead-lettered instead.
        self.emit(*tup, anchors=())

    def _is_new_instant(self, key: Any, offsets: tuple[timedelta | None, ...]) -> bool:
        """Python takes both passes of a repeated hour for one key, so its entry notes when each one ends."""
        ends, now = self.keyed.setdefault(key, {}), self.context.now()
        if ends.get(offsets, now) > now:
            return False
        ends[offsets] = now + self.keyed_expiry
        return True


def _ambiguous_offsets(key: Any) -> tuple[timedelta | None, ...]:
    """The UTC offsets of those times in the key that their zone's clocks show twice."""
    if isinstance(key, tuple):
        if _PLAIN.issuperset(map(type, key)):
            return ()
        return tuple(offset for part in key for offset in _ambiguous_offsets(part))
    if isinstance(key, datetime) and key.tzinfo and key.utcoffset() != key.replace(fold=1 - key.fold).utcoffset():
        return (key.utcoffset(),)
    return ()
