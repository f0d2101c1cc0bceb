"""The tuple that a bolt receives: a real `tuple` whose values can also be read by field name."""

from collections import namedtuple
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from waterspout.model.errors import suggest


class Meta(NamedTuple):
    """Where a tuple came from."""

    component: str
    stream: str
    task: int


class Tuple(tuple[Any, ...]):
    """Read it as `tup.word`, `tup["word"]` or `tup[0]`, or unpack it.

    A field called `count` or `index` wins over the method of that name. One called `meta` is `tup["meta"]`.
    """

    __slots__ = ()
    meta: ClassVar[Meta]
    _fields: ClassVar[tuple[str, ...]]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._fields:
                raise KeyError(self._no_field(key))
            key = self._fields.index(key)
        return tuple.__getitem__(self, key)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self._no_field(name))

    def _asdict(self) -> dict[str, Any]:
        """The values by field name, as a named tuple gives them."""
        return dict(zip(self._fields, self, strict=True))

    def __repr__(self) -> str:
        return "(" + ", ".join(f"{name}={value!r}" for name, value in self._asdict().items()) + ")"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._fields, tuple(self.meta), tuple(self))

    def _no_field(self, name: str) -> str:
        return f"Tuples from {self.meta.component!r} have no field {name!r}. {suggest(name, self._fields)}"


@lru_cache(maxsize=65_536)
def tuple_type(fields: tuple[str, ...], meta: Meta, *, holdable: bool = False) -> type[Tuple]:
    """The class of one task's tuples on one stream. A holdable tuple has room for the ticket that acks it."""
    # A named tuple's accessors are written in C and work on any tuple.
    accessors = namedtuple("accessors", [f"f{index}" for index in range(len(fields))])  # type: ignore[misc]
    members = {name: getattr(accessors, f"f{index}") for index, name in enumerate(fields) if _may_be_attribute(name)}
    members |= {"meta": meta, "_fields": fields}
    if not holdable:
        members["__slots__"] = ()
    return type("Tuple", (Tuple,), members)


def _may_be_attribute(name: str) -> bool:
    return not (name.startswith("__") or name in vars(Tuple) or name == "_hold")


def _rebuild(fields: tuple[str, ...], meta: tuple[str, str, int], values: tuple[Any, ...]) -> Tuple:
    return tuple_type(fields, Meta(*meta))(values)
