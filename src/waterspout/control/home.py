"""The folder of a named run, under $WATERSPOUT_HOME."""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from waterspout.model.errors import StateError, WaterspoutError

RECORD_VERSION = 1
ENDED = ("finished", "killed", "failed")
_NAME = re.compile(r"\w[\w.-]{0,63}")
_MOST_NAME_BYTES = 255
_LOCK_SECONDS = 2.0
_STATUS_ROOM_BYTES = 2**13


def home_folder() -> Path:
    """Where named runs keep their state."""
    if chosen := os.environ.get("WATERSPOUT_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_state_path

    return user_state_path("waterspout")


def run_names() -> list[str]:
    return sorted(folder.name for folder in home_folder().glob("*") if is_run(folder.name))


def is_run(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and os.path.exists(home_folder() / name / "lock")


class RunFolder:
    def __init__(self, name: str, home: Path | None = None) -> None:
        if not _NAME.fullmatch(name) or len(name.encode()) > _MOST_NAME_BYTES:
            raise WaterspoutError(
                f"{name!r} can't name a run. Use up to 64 letters, digits, '_', '-' and '.', but no '-' or '.' first."
            )
        self.name = name
        self.path = (home or home_folder()) / name
        self.lock = self.path / "lock"
        self.store = self.path / "store.json"
        """Says where the checkpoints are, if not in this folder."""
        self.cluster = self.path / "cluster.json"
        """Says how to reach the coordinator, if that is on Ray."""
        self.checkpointed = self.path / "checkpointed"
        """Is there once the store holds a checkpoint, so that an empty store can be told from a new one."""
        self.logs = self.path / "logs"
        self.status = self.path / "status.json"
        self.socket = self.path / "control.socket"
        self.job = self.path / "job"
        self.next_job = self.path / "job.next"
        """Replaces `job` once it runs, unless it is a stand-in. So a failed submit leaves the stored one as it was."""
        self.coordinator_stderr = self.path / "coordinator.stderr"

    @contextmanager
    def held(self) -> Iterator[int]:
        """Creates the folder and holds the name, for as long as any process has the yielded descriptor open."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.lock.exists() and any(self.path.glob("*")) and not (self.path / "checkpoints").exists():
                raise WaterspoutError(f"{self.path} holds other files than a run's. Use another name.")
            self.path.mkdir(mode=0o700, exist_ok=True)
            self.path.chmod(0o700)
            lock = self.lock.open("a")
        except OSError as error:
            raise WaterspoutError(f"Can't keep state in {self.path}: {error.strerror}. Set WATERSPOUT_HOME.") from None
        with lock:
            # Whoever looks whether the name is held takes the lock for an instant, and an ended run needs one to exit.
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise self.already_running()
                time.sleep(0.01)
            yield lock.fileno()

    def is_held(self) -> bool:
        try:
            with self.lock.open() as lock:
                return not _try_lock(lock, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def write_status(self, status: dict[str, Any]) -> None:
        """The file ends in spaces, so that on a full disk there is room in it to say how the run ended."""
        data = encode_record(status)
        try:
            replace_file(self.status, data + b" " * _STATUS_ROOM_BYTES)
        except OSError:
            if not self.status.exists():
                raise
            room_bytes = self.status.stat().st_size
            if len(data) > room_bytes:
                data = encode_record(status | {"components": [], "edges": [], "last_errors": []})
            if len(data) > room_bytes:
                raise
            with self.status.open("r+b") as file:
                file.write(data.ljust(room_bytes))

    def already_running(self) -> WaterspoutError:
        return WaterspoutError(f"{self.name!r} is already running. Stop it first: `waterspout kill {self.name}`.")


def write_record(path: Path, record: dict[str, Any]) -> None:
    replace_file(path, encode_record(record))


def read_record(path: Path) -> dict[str, Any] | None:
    try:
        return decode_record(path.read_bytes(), str(path))
    except FileNotFoundError:
        return None


def encode_record(record: dict[str, Any]) -> bytes:
    return json.dumps({"version": RECORD_VERSION, **record}, default=float).encode()


def decode_record(data: bytes, place: str) -> dict[str, Any] | None:
    """None if a crash has left it incomplete."""
    try:
        record: dict[str, Any] = json.loads(data)
    except ValueError:
        return None
    if (version := record.pop("version", None)) != RECORD_VERSION:
        raise StateError(f"{place} has format version {version}, and this release reads {RECORD_VERSION}. Upgrade.")
    return record


def replace_file(path: Path, data: bytes, *, durably: bool = False) -> None:
    """All at once, and for its owner alone."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(data)
            if durably:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
