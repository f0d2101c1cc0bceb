"""A bolt that gathers tuples by key takes the key from its grouping, so that the two can't disagree."""

from collections.abc import Callable, Sequence
from typing import Any

from waterspout import Context, Grouping, Input, TopologyError


def key_fields(bolt: str, inputs: Sequence[Input]) -> tuple[str, ...]:
    """The key's fields as the first input names them. There are none without a fields grouping."""
    first = inputs[0]
    for edge in inputs:
        if len(edge.keys) != len(first.keys):
            raise TopologyError(
                f"{bolt} groups {first.source!r} by {first.keys} but {edge.source!r} by {edge.keys}. "
                "Group every input by the same number of fields."
            )
    return first.keys


def check_keyed(bolt: str, inputs: Sequence[Input]) -> None:
    for edge in inputs:
        if edge.grouping is not Grouping.FIELDS:
            raise TopologyError(
                f"{bolt} takes its key from the grouping: .fields({edge.source!r}, {edge.fields[0]!r})."
            )
    key_fields(bolt, inputs)


def key_getters(bolt: str, inputs: Sequence[Input]) -> dict[tuple[str, str], Callable[[Any], Any]]:
    """How to read the key, by source and stream, for a bolt that needs a fields grouping."""
    check_keyed(bolt, inputs)
    return {(edge.source, edge.stream): edge.key_getter() for edge in inputs}


def check_keys_meet(context: Context) -> None:
    for edge in context.inputs:
        if context.task_count > 1 and edge.grouping not in (Grouping.FIELDS, Grouping.GLOBAL):
            raise TopologyError(
                f"With a {edge.grouping} grouping, each of the {context.task_count} tasks of {context.component!r} "
                f"would give a result of its own. Use .fields({edge.source!r}, KEY) or .global_({edge.source!r})."
            )
