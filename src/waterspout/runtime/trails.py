"""Which ways tuples can take to a bolt that reads event time.

A bolt between that one and the spouts mixes the tuples of its senders, so the newest time that it has emitted says
nothing of the slower ones. But order holds along each trail of tasks, and so time is kept for each.
"""

from waterspout.core.placement import Placement
from waterspout.core.watermarks import Trail, Upstream
from waterspout.model.plan import Plan, Program
from waterspout.model.reach import event_time_feeders, reads_event_time

MOST_TRAILS = 4096


def trail_keepers(plan: Plan, program: Program) -> set[str]:
    """The bolts that tell their emits apart by the trail of the input. At all other components, trails begin."""
    feeders = event_time_feeders(plan, program)
    keepers: set[str] = set()
    counts: dict[str, int] = {}
    for name, component in plan.components.items():
        count = component.tasks * sum(counts[source] for source in {edge.source for edge in component.inputs})
        if 0 < count <= MOST_TRAILS and not reads_event_time(program, name) and name in feeders:
            keepers.add(name)
        counts[name] = count if name in keepers else component.tasks
    return keepers


def trails_from(placement: Placement, keepers: set[str], task: int) -> set[Trail]:
    """The trails that end with this task."""
    if (name := placement.seat_of[task].component) not in keepers:
        return {(task,)}
    senders = {
        sender
        for edge in placement.plan.components[name].inputs
        for sender in placement.tasks_of[edge.source]
        if task in placement.tasks_reached(sender, name, edge.grouping)
    }
    return {(*trail, task) for sender in senders for trail in trails_from(placement, keepers, sender)}


def upstream_of(placement: Placement, name: str) -> Upstream:
    plan = placement.plan
    before = [other for other in plan.components if name in plan.downstream(other)]
    spouts = (other for other in (*before, name) if plan.components[other].kind == "spout")
    return Upstream(frozenset(task for other in before for task in placement.tasks_of[other]), frozenset(spouts))
