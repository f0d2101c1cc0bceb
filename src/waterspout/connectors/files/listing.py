"""Finds the files that paths and globs stand for, and the rotated files beside them."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from waterspout import WaterspoutError

# As in access.log.1, access.log-20190629 and access.log.2.gz.
_ROTATION = re.compile(r"(?=[.-])(?=((?:[.-]\d[\d_T:]*)*(?:\.(?:gz|bz2|xz|zst))?)\Z)")
_ROTATION_ENDINGS = (*"0123456789_T:", ".gz", ".bz2", ".xz", ".zst")

Inode = tuple[int, int]


class Found(NamedTuple):
    path: str
    status: os.stat_result
    origin: str | None = None
    """Set on a file that nobody named, but that looks like a rotation of this one."""
    handed_ns: int | None = None
    """When it was last handed over, if it was."""

    @property
    def inode(self) -> Inode:
        return self.status.st_dev, self.status.st_ino


def unreadable(path: str, error: OSError) -> WaterspoutError:
    advice = ""
    if isinstance(error, PermissionError):
        advice = f" User {os.geteuid()} needs read permission on it, and search permission on its folders."
        with suppress(OSError):
            status = os.stat(path)
            advice += f" It is {stat.filemode(status.st_mode)}, of user {status.st_uid} and group {status.st_gid}."
    return WaterspoutError(f"Can't read {path}: {error.strerror}.{advice}")


def is_glob(pattern: str) -> bool:
    return glob.has_magic(pattern) and not os.path.lexists(pattern)


def is_pipe(path: str) -> bool:
    with suppress(OSError):
        return path == "-" or stat.S_IFMT(os.stat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR)
    return False


def files_of(pattern: str) -> list[Found]:
    """The files that a path or glob stands for, in order of name. A glob stands for regular files only."""
    if not is_glob(pattern):
        status = _status(pattern)
        if status and stat.S_ISDIR(status.st_mode):
            raise WaterspoutError(f"{pattern} is a directory. Name the files in it: '{os.path.join(pattern, '*')}'.")
        return [Found(pattern, status)] if status else []
    # glob passes over a folder that it may not list, which would look like an empty one.
    for folder in folders_of(os.path.dirname(pattern)):
        if not os.access(folder, os.R_OK | os.X_OK, effective_ids=True) and os.path.isdir(folder):
            raise unreadable(folder, PermissionError(0, "Permission denied"))
    paths = sorted(glob.glob(pattern, recursive=True))
    return [Found(path, status) for path in paths if (status := _regular_status(path))]


def existing_files(pattern: str) -> list[Found]:
    if files := files_of(pattern):
        return files
    raise WaterspoutError(f"No file matches {pattern}." if is_glob(pattern) else f"No such file: {pattern}.")


def folders_of(pattern: str) -> list[str]:
    return list(filter(os.path.isdir, glob.glob(pattern, recursive=True) if is_glob(pattern) else [pattern or "."]))


def rotated_files(patterns: Iterable[str]) -> Iterator[tuple[Found, str]]:
    """Each file named like a rotation of what a pattern stands for, with that pattern."""
    by_folder: dict[str, dict[str, str]] = {}
    for pattern in patterns:
        folder, name = os.path.split(os.path.join(pattern, "*") if os.path.basename(pattern) == "**" else pattern)
        by_folder.setdefault(folder, {})[name] = pattern
    for folder_pattern, wanted in by_folder.items():
        globs = list(filter(glob.has_magic, wanted))
        for folder in folders_of(folder_pattern):
            prefix = os.path.join(folder, "") if folder_pattern else ""
            for name in _names(folder):
                for base in bases_of(name):
                    match = base if base in wanted else next((each for each in globs if fnmatchcase(base, each)), None)
                    if match and (status := _regular_status(prefix + name)):
                        yield Found(prefix + name, status, prefix + base), wanted[match]
                        break


def unnamed_rotated_files(patterns: Iterable[str]) -> Iterator[tuple[Found, str]]:
    """Leaves out the globs that end in *, which name their rotated files themselves."""
    return rotated_files(pattern for pattern in patterns if not pattern.endswith("*"))


def origin_of(path: str) -> str:
    """The file that this one is named like a rotation of, or else itself."""
    return next(filter(os.path.isfile, bases_of(path)), path)


def bases_of(path: str) -> list[str]:
    """The paths that this one may be a rotation of."""
    if not path.endswith(_ROTATION_ENDINGS):
        return []
    return [path[: suffix.start()] for suffix in _ROTATION.finditer(path, path.rfind(os.sep) + 2)]


def _names(folder: str) -> list[str]:
    """Of the folder's files that may be rotated ones."""
    with suppress(OSError):
        return sorted(name for name in os.listdir(folder) if name.endswith(_ROTATION_ENDINGS))
    return []


def _regular_status(path: str) -> os.stat_result | None:
    status = _status(path)
    return status if status and stat.S_ISREG(status.st_mode) else None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise unreadable(path, error) from None
