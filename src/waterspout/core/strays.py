"""Notices state that is kept in plain attributes, where a restart would silently lose it."""

from collections import deque
from collections.abc import Mapping
from numbers import Number
from typing import Any

from waterspout.model.components import Component, Spout

_CONTAINERS = (dict, list, set, tuple, deque, bytearray)
_ABSENT = object()


class StrayWatch:
    """Compares a component's numbers and containers with what they were once it was prepared."""

    def __init__(self, component: Component) -> None:
        self._component = component
        self._transient = {name for kind in type(component).__mro__ for name in vars(kind).get("transient", ())}
        self._transient |= set(component.transient)
        self._baseline = self._digests()

    def stray(self) -> str | None:
        """A message about the first attribute that changed, with the fix."""
        component = self._component
        for name, digest in self._digests().items():
            if digest != self._baseline.get(name, self._class_digest(name)):
                keyed = "" if isinstance(component, Spout) else " (or, by grouping key, in self.keyed)"
                return (
                    f"{type(component).__name__} changes self.{name}, which a restart would lose. "
                    f"Keep it in self.state{keyed}:\n\n"
                    f"    self.state[{name!r}] = ...    # not self.{name} = ...\n\n"
                    f"If it may be lost, as a cache may, say so in the class:\n\n    transient = ({name!r},)"
                )
        return None

    def _class_digest(self, name: str) -> object:
        value = getattr(type(self._component), name, _ABSENT)
        return _digest(value) if _is_plain(value) else _ABSENT

    def _digests(self) -> dict[str, int]:
        attributes = dict(vars(self._component))
        state = attributes.get("_kept_state", {})
        kept = {id(part) for part in (state, *state.values()) if isinstance(part, _CONTAINERS)}
        return {
            name: _digest(value)
            for name, value in attributes.items()
            if _is_plain(value) and name not in self._transient and id(value) not in kept
        }


def _is_plain(value: object) -> bool:
    return isinstance(value, (Number, *_CONTAINERS)) and not isinstance(value, bool)


def _digest(value: Any, depth: int = 6) -> int:
    """Other objects, such as connections, count by their type alone: their insides change by themselves."""
    if isinstance(value, str | bytes | Number):
        return hash(repr(value) if isinstance(value, Number) else value)
    if depth and isinstance(value, _CONTAINERS):
        parts = list(value.items() if isinstance(value, Mapping) else value)
        return hash(tuple([_digest(part, depth - 1) for part in parts]))
    return hash(type(value))
