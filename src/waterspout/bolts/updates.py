"""Keeps totals from being added up, which would count a key again each time that its total comes."""

from collections.abc import Sequence

from waterspout import Bolt, Context, Input, TopologyError


def check_no_updates(adder: Bolt, inputs: Sequence[Input], fix: str = "") -> None:
    """For `bind_inputs` of a bolt that counts or sums."""
    _refuse(adder, [edge for edge in inputs if edge.carries_updates], "at each update", fix)


def check_no_repeats(adder: Bolt, context: Context, fix: str = "") -> None:
    """For its `prepare`, since only then is it known whether the run has a name."""
    if context.run_name is not None:
        repeating = [edge for edge in context.inputs if edge.repeats_in_reruns]
        _refuse(adder, repeating, "in each rerun under this name", fix)


def pass_on_updates(relay: Bolt, inputs: Sequence[Input]) -> None:
    """For `bind_inputs` of a bolt whose default stream holds the values of its inputs."""
    relay.emits_updates = ("default",) * any(edge.carries_updates for edge in inputs)
    relay.repeats_in_reruns = ("default",) * any(edge.repeats_in_reruns for edge in inputs)


def _refuse(adder: Bolt, edges: Sequence[Input], when: str, fix: str) -> None:
    for edge in edges:
        raise TopologyError(
            f"Stream {edge.stream!r} of {edge.source!r} carries totals, so {type(adder).__name__} would count a key "
            f"again {when}. Give it the original tuples{fix and ', or '}{fix}."
        )
