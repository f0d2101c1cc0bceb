"""Where a named run's coordinator is, and how to look at it and reach it from outside."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from waterspout.control import channel
from waterspout.control.home import ENDED, RunFolder, read_record
from waterspout.model.errors import WaterspoutError

if TYPE_CHECKING:
    from waterspout.control.ray_site import RaySite
    from waterspout.runtime.storage import Storage


def site_of(folder: RunFolder) -> "LocalSite | RaySite":
    if (record := read_record(folder.cluster)) is None:
        return LocalSite(folder)
    from waterspout.control.ray_site import RaySite

    return RaySite(folder, record)


@contextmanager
def holding(folder: RunFolder) -> Iterator[int]:
    """Holds a name that runs neither here nor on a cluster."""
    is_new = not folder.path.exists()
    with folder.held() as lock:
        if not isinstance(site := site_of(folder), LocalSite):
            if site.is_alive():
                raise folder.already_running()
            site.retire()
        try:
            yield lock
        except WaterspoutError:
            # A first start that is refused leaves no name behind.
            if is_new and not folder.status.exists():
                import shutil

                shutil.rmtree(folder.path, ignore_errors=True)
            raise


class LocalSite:
    """On this machine, where a lock says for certain whether anything of the run is alive."""

    poll_seconds = 0.02

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def connect(self) -> socket.socket:
        return channel.connect(self._folder.socket)

    def is_alive(self) -> bool:
        return self._folder.is_held()

    def log_files(self) -> "Storage":
        from waterspout.runtime.storage import FolderStorage

        return FolderStorage(self._folder.logs)

    def last_plan(self) -> None:
        """The stored job has the sizes of the last rebalance."""

    def retire(self) -> None:
        """Nothing of a run that has ended here can come back."""

    def known_status(self) -> dict[str, Any]:
        """What the run last wrote about itself, corrected by whether its coordinator is there."""
        with suppress(channel.Unanswered), self.connect():
            if (status := read_record(self._folder.status)) is not None:
                return status
        # In this order, since a run that ends well stores its last status before it lets go.
        is_alive, status = self.is_alive(), read_record(self._folder.status) or _blank_status(self._folder.name)
        if status["status"] in ENDED:
            return status
        death = f"Its coordinator died, as it does in a reboot. Resume it with `waterspout start {self._folder.name}`."
        verdict = {"status": "recovering"} if is_alive else {"status": "failed", "error": death}
        return status | verdict | {"workers": []}


def _blank_status(name: str) -> dict[str, Any]:
    absent = dict.fromkeys(("status", "error", "started_at", "coordinator", "ray", "checkpoint", "bottleneck"))
    empty: dict[str, Any] = {key: [] for key in ("workers", "components", "edges", "last_errors")}
    return {"name": name, "topology": name, "restarts": 0, "dead_letters": 0, "paused": False} | absent | empty
