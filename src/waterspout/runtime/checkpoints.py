"""The coordinator's side of the checkpoint store: manifests, fencing and pruning.

A checkpoint exists once its manifest does. Manifests are numbered, and each number can be created only once.
An incarnation begins by writing the next one, so a predecessor that was given up for dead can store no more.
"""

import os
from collections.abc import Sequence
from typing import Protocol

import msgspec
from msgspec.structs import replace

from waterspout.core.manifest import ComponentRecord, Manifest, check_resumable
from waterspout.core.messages import DeadLettered, Saved
from waterspout.core.placement import Placement
from waterspout.model.errors import StateError, WaterspoutError
from waterspout.model.plan import Plan
from waterspout.runtime.storage import Storage, damaged, read_sealed, seal, unwritable

_MANIFEST = "manifest-"
_PIECE = "piece-"


class Superseded(StateError):
    """Another coordinator has taken over these checkpoints."""


class DeadLetters(Protocol):
    @property
    def place(self) -> str:
        """Where to find them, for messages."""

    def append(self, lines: Sequence[bytes]) -> int:
        """Durably add lines, and return the size in bytes."""

    def rewind(self, size_bytes: int) -> None:
        """Drop what no checkpoint covers. Those tuples will be replayed."""


def piece_name(incarnation: int, epoch: int, task: int, index: int) -> str:
    return f"{_PIECE}{incarnation}-{epoch}-{task}-{index}"


class Checkpoints:
    """Without storage it only counts, as a temporary run needs."""

    def __init__(self, run_name: str | None, storage: Storage | None, dead_letters: DeadLetters) -> None:
        self.manifest = Manifest(lineage=os.urandom(8).hex())
        self._run_name = run_name
        self._storage = storage
        self._dead_letters = dead_letters
        self._number = 0

    def claim(self, plan: Plan) -> Manifest:
        """Begin an incarnation from the latest checkpoint, or refuse if the plan can't take it over."""
        if self._storage is not None and not self._number:
            self._load(self._storage)
        self.check_resumable(plan)
        self._write(replace(self.manifest, incarnation=self.manifest.incarnation + 1))
        self._dead_letters.rewind(self.manifest.dead_letter_bytes)
        return self.manifest

    def check_resumable(self, plan: Plan) -> None:
        check_resumable(self.manifest, plan, self._run_name or plan.name)

    def store(self, placement: Placement, epoch: int, saved: Sequence[Saved]) -> bool:
        """Returns whether anything had changed. If not, nothing is written."""
        latest = {report.executor: report for report in saved}
        components = {name: ComponentRecord(plan.key_fields, []) for name, plan in placement.plan.components.items()}
        for seat in placement.seats:
            components[seat.component].tasks += latest[seat.executor].records
        for seat in placement.spouts():
            if latest[seat.executor].starts_over:
                _refuse_if_feeding_state(seat.component, placement.plan, components)
        letters = [letter for report in saved for letter in report.dead_letters]
        if components == self.manifest.components and not letters:
            return False
        self._write(self._with_letters(replace(self.manifest, epoch=epoch, components=components), letters))
        return True

    def keep_dead_letters(self, report: DeadLettered) -> None:
        manifest = self.manifest
        if report.commit is not None:
            task, epoch = report.commit
            if epoch <= manifest.lettered_commits.get(task, 0):
                return
            manifest = replace(manifest, lettered_commits=manifest.lettered_commits | {task: epoch})
        self._write(self._with_letters(manifest, report.dead_letters))

    def _with_letters(self, manifest: Manifest, letters: Sequence[bytes]) -> Manifest:
        if not letters:
            return manifest
        size_bytes = self._dead_letters.append(letters)
        return replace(manifest, dead_letters=manifest.dead_letters + len(letters), dead_letter_bytes=size_bytes)

    def _load(self, storage: Storage) -> None:
        names = storage.names()
        self._number = max(_manifest_numbers(names), default=0)
        if self._number:
            self.manifest = msgspec.json.decode(read_sealed(storage, _manifest_name(self._number)), type=Manifest)
        elif any(name.startswith(_PIECE) for name in names):
            raise damaged(storage.locate(""), "has lost its manifest")

    def _write(self, manifest: Manifest) -> None:
        if (storage := self._storage) is not None:
            name = _manifest_name(self._number + 1)
            superseded = Superseded(f"Another run has taken over the checkpoints in {storage.locate('')}.")
            try:
                storage.create(name, seal(msgspec.json.encode(manifest)))
                names = storage.names()
                # The number may have been free only because a successor has pruned it.
                if max(_manifest_numbers(names)) > self._number + 1:
                    raise superseded
                self._number += 1
                for obsolete in set(names) - {name} - {file.name for file in manifest.files()}:
                    if _is_prunable(obsolete, manifest):
                        storage.delete(obsolete)
            except FileExistsError:
                raise superseded from None
            except OSError as error:
                raise unwritable(storage.locate(name), error) from None
        self.manifest = manifest


def _manifest_name(number: int) -> str:
    return f"{_MANIFEST}{number:012}"


def _manifest_numbers(names: list[str]) -> list[int]:
    numbers = (name.removeprefix(_MANIFEST) for name in names if name.startswith(_MANIFEST))
    return [int(number) for number in numbers if number.isdigit()]


def _is_prunable(name: str, manifest: Manifest) -> bool:
    if name.startswith(_PIECE):
        incarnation, epoch = name.split("-")[1:3]
        return (int(incarnation), int(epoch)) <= (manifest.incarnation, manifest.epoch)
    return name.startswith(_MANIFEST)


def _refuse_if_feeding_state(spout: str, plan: Plan, components: dict[str, ComponentRecord]) -> None:
    for bolt in plan.downstream(spout):
        if any(task.has_state or task.has_stores for task in components[bolt].tasks):
            raise WaterspoutError(
                f"Spout {spout!r} would start over after a restart, while {bolt!r} keeps what it has counted, "
                f"so tuples would count twice. In {plan.components[spout].class_name}, do one of these:\n\n"
                '    self.state["position"] = ...    # keep its position, and go on from there\n'
                "    self.emit(..., id=...)          # let the source hear acks, and replay the rest\n"
                "    live = True                     # in the class, if the source never repeats itself"
            )
