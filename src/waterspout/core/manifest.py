"""What a checkpoint consists of, and whether a changed topology can resume from it."""

from msgspec import Struct

from waterspout.model.errors import StateError
from waterspout.model.plan import ComponentPlan, Plan

OWN_CHAIN = ""
"""The chain of a task's `state`, held tuples, untold ids and open transactions. The others belong to stores."""
SHARED_MARK = "*"
"""Starts the name of a store that every task restores whole after a rescale."""


class File(Struct, frozen=True, array_like=True):
    name: str
    size_bytes: int


class TaskRecord(Struct):
    chains: dict[str, list[File]] = {}
    """Files to replay in order, by store."""
    has_state: bool = False
    """Whether `self.state` holds anything."""
    has_work: bool = False
    """Whether it left held tuples, untold ids or open transactions."""

    @property
    def has_stores(self) -> bool:
        return any(name != OWN_CHAIN for name in self.chains)


class ComponentRecord(Struct):
    key_fields: list[tuple[str, ...]]
    tasks: list[TaskRecord]


class Manifest(Struct):
    lineage: str
    incarnation: int = 0
    epoch: int = 0
    components: dict[str, ComponentRecord] = {}
    dead_letters: int = 0
    dead_letter_bytes: int = 0
    """How much of the dead-letter file this checkpoint covers."""
    lettered_commits: dict[str, int] = {}
    """For each task whose commits had dead letters, the epoch of the last such commit."""

    def files(self) -> list[File]:
        tasks = [task for component in self.components.values() for task in component.tasks]
        return [file for task in tasks for chain in task.chains.values() for file in chain]


def check_resumable(manifest: Manifest, plan: Plan, run_name: str) -> None:
    """Raises `StateError`, with what to do, if resuming would lose or misplace state."""
    for name, record in manifest.components.items():
        matters = any(task.has_state or task.has_stores or task.has_work for task in record.tasks)
        if matters and (problem := _obstacle(name, record, plan, manifest)):
            raise StateError(
                f"{run_name!r} can't go on from its checkpoint: {problem} "
                f"To start from nothing, use another name or run `waterspout forget {run_name}`."
            )


def _obstacle(name: str, record: ComponentRecord, plan: Plan, manifest: Manifest) -> str | None:
    if name not in plan.components:
        new = [other for other in plan.components if other not in manifest.components]
        renamed = f" If it is now called {new[0]!r}, give it its old name back." if new else " Put it back."
        return f"it holds state of {name!r}, which the topology no longer has.{renamed}"
    component = plan.components[name]
    if any(task.has_stores for task in record.tasks) and set(component.key_fields) != set(record.key_fields):
        return (
            f"the state of {name!r} is keyed by {_spelled(record.key_fields)}, "
            f"but it is now grouped by {_spelled(component.key_fields)}. Group it as before."
        )
    if component.tasks != len(record.tasks) and not _follows_tasks(record, component):
        return (
            f"the tasks of {name!r} each keep their own state, so their count can't go from {len(record.tasks)} to "
            f"{component.tasks}. Keep tasks={len(record.tasks)} (parallelism may be anything up to that), "
            f"or define `rescale_state` on {component.class_name}."
        )
    return None


def _follows_tasks(record: ComponentRecord, component: ComponentPlan) -> bool:
    if any(task.has_state for task in record.tasks) and not component.rescales_state:
        return False
    # Without keys to follow, a store can only stay with the first task, as under a global grouping.
    return bool(record.key_fields) or all(
        name == OWN_CHAIN or name.startswith(SHARED_MARK) for task in record.tasks[1:] for name in task.chains
    )


def _spelled(key_fields: list[tuple[str, ...]]) -> str:
    return " and ".join(f"({', '.join(fields)})" for fields in key_fields) or "no fields"
