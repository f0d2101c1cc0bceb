"""Finds the files that paths and globs stand for, and the rotated files beside them."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from waterspout import WaterspoutError

# As in access.log.1, access.log-20190629 and access.log.2.gz.
_ROTATION = re.compile(r"(?=[.-])(?=((?:[.-]\d[\d_T:]*)*(?:\.(?:gz|bz2|xz|zst))?)\Z)")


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


def files_of(pattern: str) -> list[tuple[str, os.stat_result]]:
    """The regular files that a path or glob stands for, in order of name."""
    if not is_glob(pattern):
        status = status_of(pattern)
        if status and stat.S_ISDIR(status.st_mode):
            raise WaterspoutError(f"{pattern} is a directory. Name the files in it: '{os.path.join(pattern, '*')}'.")
        return [(pattern, status)] if status else []
    # glob passes over a folder that it may not list, which would look like an empty one.
    for folder in _folders(os.path.dirname(pattern)):
        if not os.access(folder, os.R_OK | os.X_OK, effective_ids=True):
            raise unreadable(folder, PermissionError(0, "Permission denied"))
    found = ((path, status_of(path)) for path in sorted(glob.glob(pattern, recursive=True)))
    return [(path, status) for path, status in found if status and stat.S_ISREG(status.st_mode)]


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise unreadable(path, error) from None


def rotated_files(patterns: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Each file named like a rotation of what a pattern stands for: its path, the original's, and the pattern."""
    by_folder: dict[str, dict[str, str]] = {}
    for pattern in patterns:
        folder, name = os.path.split(pattern)
        if not name.endswith("*"):
            by_folder.setdefault(folder, {})[name] = pattern
    for folder_pattern, wanted in by_folder.items():
        globs = list(filter(glob.has_magic, wanted))
        for folder in _folders(folder_pattern):
            for name in _names(folder):
                for base in _bases(name):
                    match = base if base in wanted else next((each for each in globs if fnmatchcase(base, each)), None)
                    if match:
                        prefix = os.path.join(folder, "") if folder_pattern else ""
                        yield prefix + name, prefix + base, wanted[match]
                        break


def origin_of(path: str) -> str:
    """The file that this one is named like a rotation of, or else itself."""
    folder, name = os.path.split(path)
    return next(filter(os.path.isfile, (os.path.join(folder, base) for base in _bases(name))), path)


def _bases(name: str) -> list[str]:
    return [name[: suffix.start()] for suffix in _ROTATION.finditer(name, 1)]


def _folders(pattern: str) -> list[str]:
    return list(filter(os.path.isdir, glob.glob(pattern, recursive=True) if is_glob(pattern) else [pattern or "."]))


def _names(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))
    return []
