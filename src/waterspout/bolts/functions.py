"""Plain functions as bolts. Each function gets one `Tuple`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from waterspout import Bolt, Fields, Input, TopologyError, Tuple, WaterspoutError


class FlatMap(Bolt):
    """Emits each result that `function(tup)` returns or yields: a value, or for several fields a tuple or dict."""

    passes_on = True

    def __init__(
        self, function: Callable[[Tuple], Iterable[Any]], outputs: Fields, *, on_error: Literal["stop", "skip"] = "stop"
    ) -> None:
        self.function = _plain(function)
        self.outputs = self._fields = outputs
        self.on_error = on_error

    def execute(self, tup: Tuple) -> None:
        if isinstance(results := self.function(tup), str | bytes):
            raise WaterspoutError(f"FlatMap would emit {results!r:.50} letter by letter. Return a list, or use Map.")
        emit = self.emit if len(self._fields) == 1 else self._emit_several
        for result in results or ():
            emit(result)

    def _emit_several(self, result: Any) -> None:
        if isinstance(result, tuple | list):
            self.emit(*result)
        elif isinstance(result, Mapping):
            self.emit(*(result[name] for name in self._fields))
        else:
            raise WaterspoutError(
                f"The function must give a tuple or dict of {list(self._fields)}, not {result!r:.100}."
            )


class Map(FlatMap):
    """Emits what `function(tup)` returns. Without `outputs` it only calls the function, as for `Map(print)`."""

    def __init__(
        self, function: Callable[[Tuple], Any], outputs: Fields = (), *, on_error: Literal["stop", "skip"] = "stop"
    ) -> None:
        super().__init__(function, outputs, on_error=on_error)

    def execute(self, tup: Tuple) -> None:
        result = self.function(tup)
        if len(self._fields) == 1:
            self.emit(result)
        elif self._fields:
            self._emit_several(result)


class Relay(Bolt):
    """A bolt whose output has the fields of its input."""

    passes_on = True

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        if len({source.fields for source in inputs}) > 1:
            fields = " and ".join(f"{source.fields} from {source.source!r}" for source in inputs)
            raise TopologyError(f"{type(self).__name__} passes tuples on, so it needs equal fields, not {fields}.")
        self.outputs = inputs[0].types


class Filter(Relay):
    """Passes on the tuples for which `function(tup)` is true."""

    def __init__(self, function: Callable[[Tuple], object], *, on_error: Literal["stop", "skip"] = "stop") -> None:
        self.function = _plain(function)
        self.on_error = on_error

    def execute(self, tup: Tuple) -> None:
        if self.function(tup):
            self.emit(*tup)


def _plain(function: Callable[[Tuple], Any]) -> Callable[[Tuple], Any]:
    if not callable(function):
        raise TopologyError(f"The first argument must be a function of one tuple, not {function!r}.")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TopologyError("Nothing would await this async function. Write a Bolt with `async def execute`.")
    return function
