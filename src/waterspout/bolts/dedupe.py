"""Drops repeats."""

from collections.abc import Sequence

from waterspout import Input, Tuple
from waterspout.bolts.functions import Relay
from waterspout.bolts.key_fields import key_getters


class Dedupe(Relay):
    """Passes on the first tuple of each grouping key, and drops the others for `seconds` after it."""

    def __init__(self, seconds: float) -> None:
        self.keyed_expiry = seconds

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        super().bind_inputs(inputs)
        self._key_of = key_getters(type(self).__name__, inputs)

    def execute(self, tup: Tuple) -> None:
        key = self._key_of[tup.meta[:2]](tup)
        if key not in self.keyed:
            self.keyed[key] = True
            # A replay would be dropped as a repeat. Unanchored, a tuple that fails downstream is dead-lettered instead.
            self.emit(*tup, anchors=())
