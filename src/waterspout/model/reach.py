"""What becomes of a component's tuples further down."""

from waterspout.model.components import Bolt
from waterspout.model.plan import Plan, Program
from waterspout.model.streams import DEFAULT_STREAM


def adders_of(plan: Plan, program: Program, source: str, stream: str) -> list[str]:
    """The bolts that add up this stream, directly or behind bolts that pass it on."""
    reached, adders = {(source, stream)}, []
    for name, component in plan.components.items():
        bolt = program.components[name]
        if isinstance(bolt, Bolt) and any((edge.source, edge.stream) in reached for edge in component.inputs):
            if bolt.adds_up:
                adders.append(name)
            if bolt.passes_on:
                reached.add((name, DEFAULT_STREAM))
    return adders


def reads_event_time(program: Program, name: str) -> bool:
    return isinstance(bolt := program.components[name], Bolt) and bolt.event_time is not None


def event_time_feeders(plan: Plan, program: Program) -> set[str]:
    """The components whose tuples can reach a bolt that reads event time."""
    feeders: set[str] = set()
    for name, component in reversed(list(plan.components.items())):
        if name in feeders or reads_event_time(program, name):
            feeders.update(edge.source for edge in component.inputs)
    return feeders
