"""Where a named run's coordinator is, and how to look at it and reach it from outside."""

import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from waterspout.control import channel
from waterspout.control.home import ENDED, RunFolder, read_record

if TYPE_CHECKING:
    from waterspout.runtime.storage import Storage


class LocalSite:
    """On this machine, where a lock says for certain whether anything of the run is alive."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def connect(self) -> socket.socket:
        return channel.connect(self.folder.socket)

    def is_alive(self) -> bool:
        return self.folder.is_held()

    def stored_status(self) -> dict[str, Any] | None:
        return read_record(self.folder.status)

    def explain_death(self) -> str:
        return f"Its coordinator died, as it does in a reboot. Resume it with `waterspout start {self.folder.name}`."

    def log_files(self) -> "Storage":
        from waterspout.runtime.storage import FolderStorage

        return FolderStorage(self.folder.logs)

    def known_status(self) -> dict[str, Any]:
        """What the run last wrote about itself, corrected by whether its coordinator is there."""
        with suppress(channel.Unanswered), self.connect():
            if (status := self.stored_status()) is not None:
                return status
        # In this order, since a run that ends well stores its last status before it lets go.
        is_alive, status = self.is_alive(), self.stored_status() or _blank_status(self.folder.name)
        if status["status"] in ENDED:
            return status
        verdict = {"status": "recovering"} if is_alive else {"status": "failed", "error": self.explain_death()}
        return status | verdict | {"workers": []}


def _blank_status(name: str) -> dict[str, Any]:
    absent = dict.fromkeys(("status", "error", "started_at", "coordinator", "checkpoint", "bottleneck"))
    empty: dict[str, Any] = {key: [] for key in ("workers", "components", "edges", "last_errors")}
    return {"name": name, "topology": name, "restarts": 0, "dead_letters": 0, "paused": False} | absent | empty
