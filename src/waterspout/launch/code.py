"""A snapshot of an app's own modules, so that a later edit can't change what a restarted worker runs.

A module from the snapshot keeps its original `__file__`, so it still finds the data files beside it.
"""

import linecache
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from msgspec import Struct

from waterspout.model.errors import WaterspoutError

_MOST_SOURCE_BYTES = 100 * 2**20
_LIBRARIES = (f"{os.path.dirname(os.__file__)}/", f"{Path(__file__).parent.parent}/")


class Module(Struct):
    file: str
    source: bytes


class Code(Struct):
    """What a worker needs, beside the program, to behave like the process that built it."""

    modules: dict[str, Module]
    import_path: list[str]
    argv: list[str]
    cwd: str
    log_level: int | None = None
    """That of the root logger, if the app has set logging up."""

    @classmethod
    def of_this_process(cls, *, snapshot: bool) -> "Code":
        log_level = logging.root.level if logging.root.handlers else None
        return cls(_own_modules() if snapshot else {}, _import_path(), list(sys.argv), os.getcwd(), log_level)

    def import_path_here(self) -> list[str]:
        """The app's own folders as they were, and the libraries of the Python that runs now."""
        here = _import_path()
        return list(dict.fromkeys([one for one in self.import_path if one in here or not is_library(one)] + here))

    def install(self) -> None:
        sys.argv[:] = self.argv
        if self.log_level is not None:
            logging.basicConfig(level=self.log_level)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        for module in self.modules.values():
            # Tracebacks then quote the code that ran. An entry without a time stamp is never refreshed.
            lines = module.source.decode(errors="replace").splitlines(keepends=True)
            linecache.cache[module.file] = (len(module.source), None, lines, module.file)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (module := self.modules.get(name)) is not None:
            return spec_from_file_location(name, module.file, loader=_StoredLoader(name, module))
        if any(stored.startswith(f"{name}.") for stored in self.modules):
            # A package without an __init__.py, whose folder may be gone.
            return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        return None


class _StoredLoader(SourceFileLoader):
    def __init__(self, name: str, module: Module) -> None:
        super().__init__(name, module.file)
        self._source = module.source

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


def is_library(path: str) -> bool:
    return bool(re.search("/(site|dist)-packages(/|$)", path)) or f"{path}/".startswith(_LIBRARIES)


def imported_own_modules() -> dict[str, Path]:
    specs = {name: vars(one).get("__spec__") for name, one in list(sys.modules.items()) if type(one) is ModuleType}
    return {
        name: Path(spec.origin).absolute()
        for name, spec in specs.items()
        if spec and spec.name == name and str(spec.origin).endswith(".py") and not is_library(spec.origin)
    }


def _import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]


def _own_modules() -> dict[str, Module]:
    """The app's file, the modules it has imported, and those that their text names, which a hook may import later."""
    unnamed = set()
    for folder in _import_path():
        with suppress(OSError):
            unnamed |= set() if is_library(folder) else {name.removesuffix(".py") for name in os.listdir(folder)}
    waiting = list(imported_own_modules().items())
    if sys.argv[0].endswith(".py") and not is_library(script := os.path.abspath(sys.argv[0])):
        waiting.append(("__main__", Path(script)))
    modules: dict[str, Module] = {}
    size_bytes = 0
    for name, file in waiting:
        if name in modules or not file.is_file() or not os.access(file, os.R_OK):
            continue
        modules[name] = Module(str(file), source := file.read_bytes())
        if (size_bytes := size_bytes + len(source)) > _MOST_SOURCE_BYTES:
            raise WaterspoutError(f"The app's own modules pass 100 MB at {file}. Install large ones as packages.")
        named = unnamed.intersection(re.findall(r"\w+", source.decode(errors="replace")))
        unnamed -= named
        for word in sorted(named):
            waiting += _modules_under(word)
    return modules


def _modules_under(name: str) -> Iterator[tuple[str, Path]]:
    spec = PathFinder.find_spec(name)
    if spec is None or is_library(origin := spec.origin or ""):
        return
    if origin.endswith(".py"):
        yield name, Path(origin).absolute()
    for folder in spec.submodule_search_locations or ():
        if not is_library(folder):
            yield from _package(name, Path(folder).absolute())


def _package(name: str, folder: Path) -> Iterator[tuple[str, Path]]:
    entries = [entry for entry in sorted(folder.glob("*")) if entry.name.removesuffix(".py").isidentifier()]
    # A folder without Python files holds data, and may be huge.
    if any(entry.suffix == ".py" for entry in entries):
        for entry in entries:
            if entry.suffix == ".py":
                yield name if entry.stem == "__init__" else f"{name}.{entry.stem}", entry
            elif not entry.is_symlink():
                yield from _package(f"{name}.{entry.name}", entry)
