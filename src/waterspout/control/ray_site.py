"""Reaches a coordinator that runs on Ray, by what it publishes in the run's store. Nothing here loads Ray."""

import pickle
import socket
import time
from contextlib import suppress
from typing import Any

from waterspout.control import channel
from waterspout.control.home import ENDED, RunFolder, decode_record, read_record, write_record
from waterspout.control.store import Store
from waterspout.launch.network import ClusterNetwork
from waterspout.model.errors import RunError, StateError
from waterspout.model.plan import Plan
from waterspout.runtime.storage import Storage

PART = "cluster"
OWNER, STATUS, PLAN = "owner.json", "status.json", "plan.pickle"
_CONNECT_SECONDS = 1.0
_GIVE_UP_SECONDS = 60


def published(store: Store, name: str) -> dict[str, Any] | None:
    try:
        return decode_record(store.part(PART).read(name), store.part(PART).locate(name))
    except FileNotFoundError:
        return None


class RaySite:
    poll_seconds = 0.1

    def __init__(self, folder: RunFolder, record: dict[str, Any]) -> None:
        self._folder = folder
        self._record = record
        self._store = Store.of(folder).impatient()

    def connect(self) -> socket.socket:
        """The last known address is tried first, which spares most calls the store."""
        if self._ended_status() is None:
            with suppress(OSError):
                return self._dial(self._record.get("address"))
            with suppress(OSError):
                owner = published(self._store, OWNER) or {}
                if owner.get("address") != self._record.get("address"):
                    connection = self._dial(owner.get("address"))
                    self._record["address"] = owner["address"]
                    write_record(self._folder.cluster, self._record)
                    return connection
        raise channel.Unanswered

    def is_alive(self) -> bool:
        return self.known_status()["status"] not in ENDED

    def known_status(self) -> dict[str, Any]:
        with suppress(channel.Unanswered, RunError):
            return dict(channel.ask(self.connect(), "status"))
        if (status := self._ended_status()) is not None:
            return status
        try:
            with self._store.explained():
                status = published(self._store, STATUS)
            problem = "Its coordinator doesn't answer"
        except StateError as error:
            problem = f"Its coordinator doesn't answer. {error}"
        status = status or read_record(self._folder.status) or {}
        silence_seconds = time.time() - status.pop("published_at", time.time())
        if status["status"] in ENDED:
            write_record(self._folder.status, status)
            return status
        if silence_seconds > _GIVE_UP_SECONDS:
            problem += (
                f", and has been silent for {silence_seconds:,.0f} s. See to the cluster, or `waterspout start` it"
            )
        word = "failed" if silence_seconds > _GIVE_UP_SECONDS else "recovering"
        return status | {"status": word, "error": f"{problem}.", "workers": []}

    def log_files(self) -> Storage:
        return self._store.part("logs")

    def last_plan(self) -> Plan | None:
        """With the sizes of the last rebalance. There is none until the latest submit runs."""
        with self._store.explained(), suppress(FileNotFoundError):
            plan: Plan = pickle.loads(self._store.part(PART).read(PLAN))
            return plan
        return None

    def retire(self) -> None:
        """A coordinator that was given up for dead and comes back will now end itself."""
        status = self.known_status()
        with self._store.explained():
            if (published(self._store, OWNER) or {}).get("submission") == self._record["submission"]:
                self._store.part(PART).delete(OWNER)
        write_record(self._folder.status, status)

    def _ended_status(self) -> dict[str, Any] | None:
        status = read_record(self._folder.status)
        return status if status and status["status"] in ENDED else None

    def _dial(self, address: list[Any] | None) -> socket.socket:
        if address is None:
            raise ConnectionError
        connection = socket.create_connection((address[0], address[1]), _CONNECT_SECONDS)
        network = ClusterNetwork(settings=self._record["tls"])
        return network.greet(connection, bytes.fromhex(self._record["secret"]), accepted=False)
