"""Pickles programs, tuples and state.

Workers never import the app's own file, so its classes travel by value, once, with the program. After that they are
referred to by name. That keeps tuples small, and lets stored objects meet the new code of their class on a resume.
"""

import io
import marshal
import pickle
import sys
from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from itertools import chain
from operator import or_
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import cloudpickle
from msgspec.structs import replace

from waterspout.core.messages import Batch, Message, Parcel
from waterspout.model.errors import StateError, WaterspoutError
from waterspout.model.plan import Program

APP_MODULE = "__waterspout_app__"
"""The `__name__` of an app file that the command line loads."""

_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, bytes})
_DEFINITIONS = (type, FunctionType)
_app_definitions: dict[str, Any] = {}


class _ProgramPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: dict[str, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        if _is_app_definition(obj):
            self.definitions[obj.__qualname__] = obj
        if isinstance(obj, CodeType):
            # cloudpickle drops the file name, and tracebacks from workers would lose their source lines.
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


class _ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: Any) -> None:
        # cloudpickle's table is a ChainMap, whose lookups cost more than the rest of pickling a date.
        self.dispatch_table = reduce(or_, reversed(cloudpickle.Pickler.dispatch_table.maps))
        super().__init__(file)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _DEFINITIONS):
            if _is_app_definition(obj) and _lookup(obj.__qualname__) is obj:
                return app_definition, (obj.__qualname__,)
            return super().reducer_override(obj)
        if type(obj).__module__ == "polars.dataframe.frame":
            from waterspout.core.columns import reduce_objects

            return reduce_objects(obj)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Another thread may be importing the package, such as Polars. Importing a part of it meanwhile breaks both.
        if "." in module:
            import_module(module.partition(".")[0])
        return super().find_class(module, name)


def dump_program(program: Program) -> bytes:
    file = io.BytesIO()
    pickler = _ProgramPickler(file)
    pickler.dump(program)
    pickler.dump(dict(pickler.definitions))
    return file.getvalue()


def load_program(data: bytes) -> Program:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    program: Program = unpickler.load()
    _app_definitions.update(unpickler.load())
    return program


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _ValuePickler(file).dump(value)
    return file.getvalue()


def chunks(value: Any) -> list[bytes]:
    """A pickle in pieces. Large `bytes`, such as a frame's, are pieces as they are, without a copy."""
    pieces: list[bytes] = []
    # An array comes as a buffer, which has no length.
    _ValuePickler(SimpleNamespace(write=lambda piece: pieces.append(bytes(piece)))).dump(value)
    return pieces


def loads(data: bytes) -> Any:
    """Unpickles what another process has sent."""
    try:
        return _Unpickler(io.BytesIO(data)).load()
    except Exception as error:
        raise WaterspoutError(f"A value that was emitted in another worker can't be unpickled: {error!r}") from error


def packed(message: Message) -> Message:
    """What to send to another worker. Rows stay pickled until their turn, so that their objects are still in cache."""
    if type(message) is not Parcel or not message.has_row_objects:
        return message
    if not all(map(_is_plain, message.batches)):
        return replace(message, batches=dumps(message.batches))
    pickler = pickle.Pickler(file := io.BytesIO())
    # Noting which objects recur is half of the work.
    pickler.fast = True
    pickler.dump(message.batches)
    return replace(message, batches=file.getvalue())


def _is_plain(batch: Batch) -> bool:
    """Whether nothing in it can be nested, or depend on its identity as anchors do."""
    is_rows = type(batch.data) is list and batch.anchors is None
    return is_rows and _PLAIN_TYPES.issuperset(map(type, chain.from_iterable(batch.data)))


def batches_of(parcel: Parcel) -> list[Batch]:
    batches: list[Batch] = loads(parcel.batches) if type(parcel.batches) is bytes else parcel.batches
    return batches


def load_each(data: bytes) -> Iterator[Any]:
    """The values of pickles that lie end to end."""
    file = io.BytesIO(data)
    while file.tell() < len(data):
        yield _Unpickler(file).load()


def app_definition(name: str) -> Any:
    """Checkpoints refer to this function by name."""
    if (definition := _lookup(name)) is None:
        raise StateError(f"The checkpoint holds an object of {name}, which no component uses any more. Put it back.")
    return definition


def _lookup(name: str) -> Any:
    return _app_definitions.get(name) or getattr(sys.modules["__main__"], name, None)


def _is_app_definition(obj: Any) -> bool:
    return isinstance(obj, _DEFINITIONS) and obj.__module__ in ("__main__", APP_MODULE) and "<" not in obj.__qualname__
