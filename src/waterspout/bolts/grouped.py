"""For bolts that need all tuples of a key in one task."""

from collections.abc import Callable, Sequence
from typing import Any

from waterspout import Bolt, Grouping, Input, TopologyError


def key_getters(bolt: Bolt, inputs: Sequence[Input]) -> dict[tuple[str, str], Callable[[Any], Any]]:
    """How to read the key, by source and stream. Refuses inputs that are not grouped by as many fields."""
    for source in inputs:
        if source.grouping is not Grouping.FIELDS or len(source.keys) != len(inputs[0].keys):
            raise TopologyError(
                f"{type(bolt).__name__} takes its key from the grouping, which needs as many fields for each input: "
                f".fields({source.source!r}, {source.fields[0]!r})."
            )
    return {(source.source, source.stream): source.key_getter() for source in inputs}
