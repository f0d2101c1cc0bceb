"""The folder of a named run, under $WATERSPOUT_HOME."""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waterspout.model.errors import WaterspoutError

RECORD_VERSION = 1
_NAME = re.compile(r"\w[\w.-]{0,63}")
_LOCK_SECONDS = 1.0


def home() -> Path:
    if chosen := os.environ.get("WATERSPOUT_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_state_path

    return user_state_path("waterspout")


class RunFolder:
    def __init__(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise WaterspoutError(
                f"{name!r} can't name a run. Use up to 64 letters, digits, '_', '-' and '.', starting with a letter."
            )
        self.name = name
        self.path = home() / name
        self.checkpoints = self.path / "checkpoints"
        self.dead_letters = self.path / "dead-letters.jsonl"
        self.log = self.path / "log.jsonl"
        self.status = self.path / "status.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Creates the folder and holds the name. The system lets go of it when this process ends, however it ends."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            lock = (self.path / "lock").open("a")
        except OSError as error:
            raise WaterspoutError(f"Can't keep state in {self.path}: {error.strerror}. Set WATERSPOUT_HOME.") from None
        with lock:
            # Whoever looks whether the name is held takes the lock for an instant.
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise WaterspoutError(
                        f"{self.name!r} is already running. Use another name, or `waterspout kill {self.name}`."
                    )
                time.sleep(0.01)
            yield

    def is_held(self) -> bool:
        try:
            with (self.path / "lock").open() as lock:
                return not _try_lock(lock, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Replaces a JSON file all at once."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    draft.write_text(json.dumps({"version": RECORD_VERSION, **record}))
    draft.replace(path)


def _try_lock(file: Any, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
