"""Loads the topology of an app file."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from waterspout.control.passwords import censored, find_passwords
from waterspout.launch.code import imported_own_modules
from waterspout.model.errors import WaterspoutError
from waterspout.model.graph import Graph
from waterspout.runtime import failures
from waterspout.runtime.pickling import APP_MODULE

_loading = ContextVar("loading", default=False)


class App(NamedTuple):
    graph: Graph
    run_arguments: Mapping[str, Any] = {}
    """What the file passed to `topology.run`, if it calls that."""

    def settings(self, **flags: Any) -> dict[str, Any]:
        """The command's flags, and for each that wasn't given, the file's choice."""
        return {key: self.run_arguments.get(key) if flag is None else flag for key, flag in flags.items()}


class _Offered(BaseException):
    """Carries the topology out of a file that calls `run` by itself."""


def offer(graph: Graph, **run_arguments: Any) -> None:
    """While a command loads an app, `topology.run()` hands the topology to that command instead of running it."""
    if _loading.get():
        raise _Offered(App(graph, run_arguments))


def load_app(path: Path, arguments: Sequence[str] = ()) -> App:
    """Runs the file as Python would, but with a `__name__` other than "__main__"."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise WaterspoutError(f"Can't read {path}: {error.strerror}.") from None
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    # Dataclasses look their module up while they are made. Afterwards it must be gone, so that it is pickled by value.
    module = sys.modules[APP_MODULE] = ModuleType(APP_MODULE)
    module.__file__ = str(path.absolute())
    token = _loading.set(True)
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except _Offered as offered:
        app: App = offered.args[0]
        return app
    except Exception as error:
        # The first frame is this one, and for a file that doesn't compile there is no other.
        below = error.__traceback__ and error.__traceback__.tb_next
        explanation = failures.explain(error.with_traceback(below))
        raise WaterspoutError(censored(explanation, find_passwords(arguments, {}))) from None
    finally:
        _loading.reset(token)
        del sys.modules[APP_MODULE]
    if not isinstance(topology := vars(module).get("topology"), Graph):
        others = [name for name, value in vars(module).items() if isinstance(value, Graph)]
        fix = f"Rename `{others[0]}`." if others else 'Add one at its top level: topology = Topology("name").'
        if not others and b"__main__" in source:
            fix += ' What stands under `if __name__ == "__main__":` runs only with `python`.'
        raise WaterspoutError(f"{path} has no Topology called `topology`. {fix}")
    return App(topology)


@contextmanager
def loaded(app: Graph | str | PathLike[str], arguments: Sequence[str]) -> Iterator[App]:
    """Leaves no trace of the file in this process, which may go on to load another."""
    if isinstance(app, Graph):
        yield App(app)
        return
    argv, import_path, imported = sys.argv, list(sys.path), set(sys.modules)
    try:
        yield load_app(Path(app), arguments)
    finally:
        sys.argv, sys.path[:] = argv, import_path
        for name in imported_own_modules().keys() - imported:
            del sys.modules[name]
