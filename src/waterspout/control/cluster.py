"""Runs a job's coordinator as a detached Ray actor, which Ray restarts on another node if need be.

It publishes its address, status, sizes and log in the run's store, so that looking and steering need neither Ray nor
its head. Each new coordinator names itself the owner there. One that finds another owner was given up for dead, and
exits before it writes anything more.
"""

import os
import pickle
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from msgspec.structs import replace

from waterspout.control import channel, logs
from waterspout.control.dead_letters import ScreenedDeadLetters
from waterspout.control.home import ENDED, RunFolder, encode_record, read_record, write_record
from waterspout.control.job import Job
from waterspout.control.journal import LocalJournal
from waterspout.control.ray_site import OWNER, PART, PLAN, STATUS, published
from waterspout.control.service import Service
from waterspout.control.store import Store
from waterspout.launch.network import TLS_FILES
from waterspout.launch.ray.launcher import RayLauncher, check_room
from waterspout.launch.ray.nodes import ROLE_LABEL
from waterspout.launch.ray.survey import Survey, is_head, living_nodes, take_survey
from waterspout.model.errors import WaterspoutError
from waterspout.runtime.checkpoints import Superseded

_PUBLISH_SECONDS = 0.5
_HEARTBEAT_SECONDS = 5.0


def detach(job: Job, folder: RunFolder, store: Store, status: dict[str, Any]) -> None:
    """Call it while connected to Ray."""
    _end_predecessor(folder.name)
    with store.explained():
        survey = take_survey(job.paths, job.code.cwd, store.part(PART))
        check_room(job.plan, survey)
        store.adopt(folder)
        submission, secret = os.urandom(8).hex(), os.urandom(32)
        store.part(PART).delete(PLAN)
        job.save(folder.next_job)
        store.put(PART, OWNER, encode_record({"submission": submission, "address": None}))
        _publish_status(store, status)
    tls = {name: os.environ[name] for name in ("RAY_USE_TLS", *TLS_FILES) if name in os.environ}
    write_record(folder.cluster, {"submission": submission, "secret": secret.hex(), "tls": tls})
    write_record(folder.status, status)
    # Away from the head, tuples flow on when that dies.
    nodes = living_nodes()
    heads = ",".join(node["NodeID"] for node in nodes if is_head(node))
    selector = {"ray.io/node-id": f"!in({heads})", ROLE_LABEL: "!nimbus"} if len(nodes) > 1 else {}
    actor = _CoordinatorActor.options(
        name=folder.name, lifetime="detached", label_selector=selector, scheduling_strategy="SPREAD"
    )
    shipped = replace(job, code=replace(job.code, modules={}))
    try:
        ray.get(actor.remote(shipped, folder, store, survey, submission, secret).started.remote())
    except ray.exceptions.RayError as error:
        if (published(store, STATUS) or status)["status"] not in ENDED:
            _end_predecessor(folder.name)
            raise WaterspoutError(f"The coordinator can't start on Ray:\n{error}") from None


def _end_predecessor(name: str) -> None:
    """An ended coordinator ends its own actor, but may not have got that far."""
    with suppress(ValueError):
        actor = ray.get_actor(name)
        with suppress(ray.exceptions.RayError):
            if ray.get(actor.is_owner.remote(), timeout=10):
                raise WaterspoutError(f"{name!r} is already running on this cluster, submitted from elsewhere.")
        ray.kill(actor)


def _publish_status(store: Store, status: dict[str, Any]) -> None:
    store.put(PART, STATUS, encode_record(status | {"published_at": time.time()}))


class _Coordinator:
    """Ray stores this class's name and arguments, and makes it anew after a restart of the cluster."""

    def __init__(
        self, job: Job, folder: RunFolder, store: Store, survey: Survey, submission: str, secret: bytes
    ) -> None:
        self._store = store
        self._scratch = RunFolder(folder.name, Path(tempfile.mkdtemp(prefix="waterspout-")))
        self._scratch.logs.mkdir(parents=True)
        self._published_log_sizes: dict[Path, int] = {}
        self._published_news: object = None
        self._lock = threading.Lock()
        self._has_ended = False
        self._is_over = threading.Event()
        """The end is published."""
        try:
            if not store.is_s3:
                os.stat(os.path.dirname(store.place))
            self._begin(job, folder, survey, submission, secret)
        except OSError:
            # This node can't reach the store, and Ray would take an exception here as final.
            time.sleep(_HEARTBEAT_SECONDS)
            self._exit()

    def _begin(self, job: Job, folder: RunFolder, survey: Survey, submission: str, secret: bytes) -> None:
        store = self._store
        owner, status = published(store, OWNER), published(store, STATUS)
        if not owner or not status or owner["submission"] != submission or status["status"] in ENDED:
            self._end_actor()
            return
        is_successor = owner["address"] is not None
        with suppress(FileNotFoundError):
            job.plan = pickle.loads(store.part(PART).read(PLAN))
        launcher = RayLauncher(job.program, job.code.argv, survey, has_run=is_successor)
        listener = launcher.network.listen()
        self._owner = {"submission": submission, "address": list(listener.getsockname()[:2])}
        store.put(PART, OWNER, encode_record(self._owner))

        first_log = max(logs.file_numbers(store.part("logs").names()), default=0) + 1
        letters = ScreenedDeadLetters(store.dead_letters(), self._fenced)
        journal = LocalJournal(self._scratch, letters, job.passwords, foreground=False, first_log=first_log)
        self._service = Service(job, folder, store, journal, launcher, self._keep_plan)
        self._service.coordinator.node = launcher.network.host
        if is_successor:
            self._service.take_over(status)
        self._service.coordinator.announce()
        launcher.network.accept(listener, secret, partial(channel.respond, answer=self._answer))
        for target in (self._run, self._publish_regularly):
            threading.Thread(target=target, daemon=True).start()

    def started(self) -> None:
        """Ray runs a call only once `__init__` has returned."""

    def is_owner(self) -> bool:
        return not self._is_over.is_set() and published(self._store, OWNER) == self._owner

    def _check_owner(self) -> None:
        if published(self._store, OWNER) != self._owner:
            self._exit()

    def _fenced(self, letters: Sequence[bytes]) -> Sequence[bytes]:
        """Dead letters are written before the manifest that fences them, so they need a check of their own."""
        self._check_owner()
        return letters

    def _run(self) -> None:
        try:
            self._service.coordinator.run()
        except Superseded:
            self._exit()
        finally:
            self._has_ended = True
            while not self._publish():
                time.sleep(_PUBLISH_SECONDS)
            self._end_actor()

    def _answer(self, verb: str, *arguments: Any) -> Any:
        try:
            return self._service.answer(verb, *arguments)
        finally:
            # What a client has been told must be in the store, for the next client and the next coordinator.
            if self._service.coordinator.is_over:
                self._is_over.wait()
            elif verb in ("activate", "rebalance"):
                self._publish()

    def _keep_plan(self, job: Job) -> None:
        with self._store.explained():
            self._check_owner()
            self._store.put(PART, PLAN, pickle.dumps(job.plan))

    def _publish_regularly(self) -> None:
        while not self._is_over.wait(_PUBLISH_SECONDS):
            self._publish()

    def _publish(self) -> bool:
        """The log goes first, so that it is complete by the time the status says that the run has ended."""
        with self._lock, suppress(OSError):
            if self._is_over.is_set():
                return True
            status = read_record(self._scratch.status)
            # A coordinator that fails because it was superseded must not speak for its successor.
            if status is None or (status["status"] in ENDED and not self._has_ended):
                return False
            log_sizes = {file: file.stat().st_size for file in sorted(self._scratch.logs.iterdir())}
            news = status, time.monotonic() // _HEARTBEAT_SECONDS
            if (log_sizes, news) != (self._published_log_sizes, self._published_news):
                self._check_owner()
                self._publish_log(log_sizes)
                _publish_status(self._store, status)
                self._published_log_sizes, self._published_news = log_sizes, news
            return True
        return False

    def _publish_log(self, sizes: dict[Path, int]) -> None:
        for file, size_bytes in sizes.items():
            if size_bytes != self._published_log_sizes.get(file):
                self._store.put("logs", file.name, file.read_bytes())
        if sizes.keys() != self._published_log_sizes.keys():
            stored = self._store.part("logs")
            for number in logs.file_numbers(stored.names())[: -logs.KEPT_FILES]:
                stored.delete(logs.file_name(number))

    def _exit(self) -> None:
        """If Ray still counts this process as the actor, it starts another. That one takes over or ends the actor."""
        shutil.rmtree(self._scratch.path.parent, ignore_errors=True)
        os._exit(1)

    def _end_actor(self) -> None:
        with self._lock:
            self._is_over.set()
        shutil.rmtree(self._scratch.path.parent, ignore_errors=True)
        ray.kill(ray.get_runtime_context().current_actor)


_CoordinatorActor: Any = ray.remote(num_cpus=0, max_restarts=-1)(_Coordinator)
