"""A task's side of the checkpoint store.

Each store has a chain of files: one whole snapshot, then the changes of each later checkpoint. A checkpoint
writes only those changes. The chain starts afresh once they outweigh the snapshot, which bounds the time to restore.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from waterspout.core.keys import owned_groups
from waterspout.core.manifest import OWN_CHAIN, SHARED_MARK, File, TaskRecord
from waterspout.model.errors import StateError
from waterspout.model.state import KEY_GROUPS, Store
from waterspout.runtime import pickling
from waterspout.runtime.checkpoints import piece_name
from waterspout.runtime.host import Origin
from waterspout.runtime.storage import Storage, read_sealed, seal, unwritable

_SPARE_BYTES = 2**20
_LEAST_PIECE_BYTES = 4096
_MOST_FILES = 16


class _Piece(NamedTuple):
    starts_chain: bool
    data: bytes


@dataclass
class _Kept:
    store: Store
    snapshot_bytes: int = 0
    """0 while the next piece must be a whole snapshot."""
    change_bytes: int = 0


@dataclass
class Inheritance:
    """The own chain's content of each old task that this one may take something over from, by task index."""

    parts: dict[int, dict[str, Any]] = field(default_factory=dict)
    rescaled: bool = False


class Keeper:
    def __init__(self, origin: Origin, storage: Storage, component: str, task: int, index: int, count: int) -> None:
        self._storage = storage
        self._incarnation = origin.manifest.incarnation
        self._component = component
        self._task = task
        record = origin.manifest.components.get(component)
        old_tasks = record.tasks if record else []
        self._rescaled = bool(old_tasks) and len(old_tasks) != count
        self._old_tasks = dict(enumerate(old_tasks))
        self._chains: dict[str, list[File]] = {}
        self._groups: range | None = None
        self._predecessors: list[TaskRecord] = []
        if not self._rescaled:
            self._old_tasks = {index: old_tasks[index]} if old_tasks else {}
            self._predecessors = list(self._old_tasks.values())
            self._chains = dict(old_tasks[index].chains) if old_tasks else {}
        elif record and record.key_fields:
            self._groups = groups = owned_groups(index, count)
            for old_index, old_task in enumerate(old_tasks):
                old_groups = owned_groups(old_index, len(old_tasks))
                if old_groups.start < groups.stop and groups.start < old_groups.stop:
                    self._predecessors.append(old_task)
        elif index == 0:
            self._groups, self._predecessors = range(KEY_GROUPS), old_tasks[:1]
        self._kept: dict[str, _Kept] = {}
        self._own_checksum: int | None = None

    @property
    def has_stores(self) -> bool:
        return bool(self._kept)

    @property
    def stored_names(self) -> set[str]:
        return {name for task in self._predecessors for name in task.chains} - {OWN_CHAIN}

    def inherit(self) -> Inheritance:
        parts: dict[int, Any] = {
            index: next(self._pieces(task, OWN_CHAIN), {}) for index, task in self._old_tasks.items()
        }
        return Inheritance(parts, self._rescaled)

    def keep(self, name: str, store: Store) -> None:
        tasks, groups = self._predecessors, self._groups
        if self._rescaled and name.startswith(SHARED_MARK):
            tasks, groups = list(self._old_tasks.values()), range(KEY_GROUPS)
        for task in tasks:
            for piece in self._pieces(task, name):
                store.restore(piece, groups)
        sizes = [file.size_bytes for file in self._chains.get(name, ())] or [0]
        self._kept[name] = _Kept(store, sizes[0], sum(sizes[1:]))

    def check_all_claimed(self) -> None:
        if unclaimed := self.stored_names - set(self._kept):
            raise StateError(
                f"The checkpoint holds the state {min(unclaimed)!r} of {self._component!r}, which its code no longer "
                "keeps. Put the old component back, or start from nothing with `waterspout forget NAME`."
            )

    def snapshot(self, epoch: int, own: dict[str, Any], has_work: bool) -> Callable[[], TaskRecord]:
        """Pickles what changed. The result writes it, and may be called from another thread."""
        pieces = {name: piece for name, kept in self._kept.items() if (piece := _next_piece(kept))}
        data = pickling.dumps(own) if any(own.values()) else b""
        if (checksum := xxh3_64_intdigest(data)) != self._own_checksum:
            pieces[OWN_CHAIN], self._own_checksum = _Piece(True, data), checksum
        has_state = bool(own["state"])

        def write() -> TaskRecord:
            for index, (name, piece) in enumerate(pieces.items()):
                self._extend(name, piece, piece_name(self._incarnation, epoch, self._task, index))
            return TaskRecord({name: chain for name, chain in self._chains.items() if chain}, has_state, has_work)

        return write

    def _extend(self, name: str, piece: _Piece, file_name: str) -> None:
        chain = [] if piece.starts_chain else list(self._chains[name])
        data = piece.data
        # Small files at the end are joined as in a binary counter, so that their number stays bounded.
        if len(chain) >= _MOST_FILES:
            while len(chain) >= _MOST_FILES or (len(chain) > 1 and chain[-1].size_bytes <= 2 * len(data)):
                data = read_sealed(self._storage, chain.pop().name) + data
        if data:
            try:
                self._storage.write(file_name, seal(data))
            except OSError as error:
                raise unwritable(self._storage.locate(file_name), error) from None
            chain.append(File(file_name, len(data)))
        self._chains[name] = chain

    def _pieces(self, task: TaskRecord, name: str) -> Iterator[Any]:
        for file in task.chains.get(name, ()):
            data = read_sealed(self._storage, file.name)
            try:
                yield from pickling.load_each(data)
            except (StateError, MemoryError):
                raise
            except Exception as error:
                raise StateError(
                    f"The checkpoint holds an object of {self._component!r} that no longer fits its class "
                    f"({type(error).__name__}: {error}). Put the old class back, or start from nothing with "
                    "`waterspout forget NAME`."
                ) from None


def _next_piece(kept: _Kept) -> _Piece | None:
    full = not kept.snapshot_bytes or kept.change_bytes > 2 * kept.snapshot_bytes + _SPARE_BYTES
    piece = kept.store.snapshot(full)
    data = b"" if piece is None else pickling.dumps(piece)
    if full:
        kept.snapshot_bytes, kept.change_bytes = len(data), 0
    elif data:
        kept.change_bytes += max(len(data), _LEAST_PIECE_BYTES)
    return _Piece(full, data) if full or data else None
