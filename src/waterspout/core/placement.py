"""Numbers tasks and places executors on workers, as Storm does.

Task ids start at 1 and are contiguous per component, with components sorted by name. An executor holds a
contiguous range of tasks, larger ranges first, and executors are dealt round-robin to the workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from waterspout.model.groupings import Grouping
from waterspout.model.plan import Plan


@dataclass(frozen=True)
class Seat:
    """One executor's place."""

    executor: int
    component: str
    tasks: range
    worker: int


class Placement:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.workers = min(plan.settings.workers, sum(component.executors for component in plan.components.values()))
        self.seats: list[Seat] = []
        self.tasks_of: dict[str, range] = {}
        next_task = 1
        for name, component in sorted(plan.components.items()):
            self.tasks_of[name] = range(next_task, next_task + component.tasks)
            each, larger = divmod(component.tasks, component.executors)
            for index in range(component.executors):
                tasks = range(next_task, next_task + each + (index < larger))
                self.seats.append(Seat(len(self.seats), name, tasks, len(self.seats) % self.workers))
                next_task = tasks.stop
        self.seat_of = {task: seat for seat in self.seats for task in seat.tasks}

    def senders(self, bolt: str) -> list[Seat]:
        sources = {edge.source for edge in self.plan.components[bolt].inputs}
        return [seat for seat in self.seats if seat.component in sources]

    def receivers(self, source: str) -> list[Seat]:
        bolts = {bolt.name for bolt, _ in self.plan.subscribers(source)}
        return [seat for seat in self.seats if seat.component in bolts]

    def tasks_reached(self, sender: int, bolt: str, grouping: Grouping) -> Sequence[int]:
        """The tasks of a bolt that can get the tuples of this task."""
        tasks = self.tasks_of[bolt]
        if grouping is Grouping.LOCAL_OR_SHUFFLE:
            return [task for task in tasks if self.seat_of[task].worker == self.seat_of[sender].worker] or tasks
        return tasks[:1] if grouping is Grouping.GLOBAL else tasks

    def spouts(self) -> list[Seat]:
        return [seat for seat in self.seats if self.plan.components[seat.component].kind == "spout"]
