"""State that is checkpointed piece by piece and follows its keys: `self.keyed`, and stores of one's own."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, MutableMapping
from datetime import datetime
from typing import Any, Protocol

from waterspout.model.canonical import PLAIN_TYPES, canonical_key

KEY_GROUPS = 1024

_MISSING: Any = object()
_IMMUTABLE = PLAIN_TYPES | {float, datetime}


class Store(Protocol):
    """Keyed state with its own layout, such as columns. Hand it to `context.keep` in `prepare`."""

    def snapshot(self, full: bool) -> Any:
        """Return what changed since the last call, or None if nothing did. With `full`, return everything.

        The piece is pickled at once, so it may share memory with the store. A temporary run never calls this.
        """

    def restore(self, piece: Any, groups: range | None) -> None:
        """Apply a piece. Those of one task come oldest first.

        After a change of task count the pieces of several tasks come, and `groups` is given: keep only
        the keys whose `key_group` is in it.
        """


class Keyed(MutableMapping[Any, Any]):
    """`self.keyed`: a mapping that knows which entries changed.

    A mutable value counts as changed whenever it is read, since the caller may change it in place. A key that has
    changed is read and written in `_changed` alone: cache misses are most of the cost, and two dicts double them.
    """

    def __init__(self, admit: Callable[[Any], None], key_group: Callable[[Any], int]) -> None:
        self._admit = admit
        self._key_group = key_group
        self._entries: dict[Any, Any] = {}
        """Every key, with its value unless `_changed` has a newer one."""
        self._changed: dict[Any, Any] = {}
        self._deleted: set[Any] = set()

    def get(self, key: Any, default: Any = None) -> Any:
        value = self._changed.get(key, _MISSING)
        if value is _MISSING:
            value = self._entries.get(key, _MISSING)
            if value is _MISSING:
                return default if (same := canonical_key(key)) is key else self.get(same, default)
            if type(value) not in _IMMUTABLE:
                self._changed[key] = value
        return value

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, _MISSING)) is _MISSING:
            raise KeyError(key)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        if key not in self._changed and key not in self._entries:
            self._admit(key := canonical_key(key))
            self._entries[key] = value
        self._changed[key] = value

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if (value := self.get(key, _MISSING)) is _MISSING:
            value = self[key] = default
        return value

    def __delitem__(self, key: Any) -> None:
        key = key if key in self._entries else canonical_key(key)
        del self._entries[key]
        self._changed.pop(key, None)
        self._deleted.add(key)

    def __contains__(self, key: object) -> bool:
        return key in self._entries or canonical_key(key) in self._entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Keyed({self._entries | self._changed!r})"

    def clear(self) -> None:
        for key in list(self._entries):
            del self[key]

    def expire(self) -> None:
        """Runs around each hook: notes the time of changes, and drops entries whose time is up."""

    def snapshot(self, full: bool) -> Any:
        changed, deleted = self._take_unsaved(), [key for key in self._deleted if key not in self._entries]
        self._deleted.clear()
        if full:
            return (self._entries, []) if self._entries else None
        return (changed, deleted) if changed or deleted else None

    def restore(self, piece: Any, groups: range | None) -> None:
        entries, deleted = piece[:2]
        if groups is not None:
            entries = {key: value for key, value in entries.items() if self._key_group(key) in groups}
        if not set(map(type, entries)) <= PLAIN_TYPES:
            entries = zip(map(canonical_key, entries), entries.values(), strict=True)
        self._entries.update(entries)
        for key in deleted:
            self._entries.pop(canonical_key(key), None)

    def _take_unsaved(self) -> dict[Any, Any]:
        return self._merge_changed()

    def _merge_changed(self) -> dict[Any, Any]:
        changed, self._changed = self._changed, {}
        self._entries.update(changed)
        return changed


class ExpiringKeyed(Keyed):
    """A `Keyed` that drops an entry some time after it last changed."""

    def __init__(
        self, admit: Callable[[Any], None], key_group: Callable[[Any], int], seconds: float, now: Callable[[], float]
    ) -> None:
        super().__init__(admit, key_group)
        self._seconds = seconds
        self._now = now
        self._changed_at: OrderedDict[Any, float] = OrderedDict()
        self._unsaved: dict[Any, None] = {}
        self._in_order = True

    def expire(self) -> None:
        if not self._in_order:
            self._changed_at = OrderedDict(sorted(self._changed_at.items(), key=lambda item: item[1]))
            self._in_order = True
        now = self._stamp_changes()
        while self._changed_at:
            key, changed_at = next(iter(self._changed_at.items()))
            if changed_at + self._seconds > now:
                break
            del self._changed_at[key]
            self.pop(key, None)

    def snapshot(self, full: bool) -> Any:
        piece = super().snapshot(full)
        return piece and (*piece, [self._changed_at[key] for key in piece[0]])

    def restore(self, piece: Any, groups: range | None) -> None:
        super().restore(piece, groups)
        # State that was saved before the bolt had an expiry starts its time now.
        times = piece[2] if len(piece) > 2 else [self._now()] * len(piece[0])
        stamps = zip(map(canonical_key, piece[0]), times, strict=True)
        self._changed_at.update((key, time) for key, time in stamps if key in self._entries)
        self._in_order = False

    def _take_unsaved(self) -> dict[Any, Any]:
        self._stamp_changes()
        unsaved, self._unsaved = self._unsaved, {}
        return {key: self._entries[key] for key in unsaved if key in self._entries}

    def _stamp_changes(self) -> float:
        now = self._now()
        for key in self._merge_changed():
            self._changed_at[key] = now
            self._changed_at.move_to_end(key)
            self._unsaved[key] = None
        return now
