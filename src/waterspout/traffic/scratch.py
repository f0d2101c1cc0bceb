"""The folder of a temporary run. It holds visitors' addresses, so the next run removes one that `kill -9` left."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_PREFIX = "waterspout-traffic-"
_MARK = "temporary-run"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # The mark comes after the lock, so a run that is just starting isn't taken for a dead one.
            if folder.lstat().st_uid == os.getuid() and (folder / _MARK).exists():
                with _locked(folder):
                    shutil.rmtree(folder)
    own = TemporaryDirectory(prefix=_PREFIX)
    with _locked(folder := Path(own.name)), own:
        (folder / _MARK).touch()
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises `OSError` while another process holds the folder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
