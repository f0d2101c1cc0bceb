"""Starts workers in Ray actors.

After a loss, each worker restarts in its old actor, unless that is gone or the worker keeps failing there. After a
drain all actors are given back, so that Ray spreads them anew. Each worker's own thread does all the waiting for Ray.
"""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

from waterspout.core.messages import Crashed, Logged
from waterspout.core.placement import Placement
from waterspout.launch.dialling import EVENTS, ORDERS
from waterspout.launch.network import ClusterNetwork
from waterspout.launch.ray.slot import Slot
from waterspout.launch.ray.survey import Survey, living_nodes, own_node
from waterspout.model.errors import WaterspoutError
from waterspout.model.plan import Plan
from waterspout.runtime.host import Origin
from waterspout.runtime.protocol import Assignment, Deliver, Lost, Order, WorkerHandle
from waterspout.runtime.remote import Link

_ANSWER_SECONDS = 5.0
_PLACING_SECONDS = 15.0
_FIRST_PLACING_SECONDS = 90.0
_MOST_FAILURES = 3
"""Of one worker in one actor within `_FAILURE_SECONDS`. Then it moves to another node."""
_FAILURE_SECONDS = 600.0


@dataclass
class _Berth:
    """Where one worker runs, from one incarnation to the next."""

    actor: Any = None
    node_id: str = ""
    failed_at: list[float] = field(default_factory=list)
    blind_nodes: set[str] = field(default_factory=set)
    """They joined after the survey, and don't see the worker's files."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def give_back(self) -> None:
        if (actor := self.actor) is not None:
            self.actor, self.failed_at = None, []
            # This waits for the head, which may be away.
            threading.Thread(target=ray.kill, args=(actor,), daemon=True).start()


class RayLauncher:
    def __init__(self, program: bytes, argv: list[str], survey: Survey, *, has_run: bool = False) -> None:
        self.program = program
        self.argv = argv
        self.survey = survey
        self.has_run = has_run
        """From then on, workers wait for a free slot for as long as it takes."""
        self.network = ClusterNetwork(own_node())
        self._berths: dict[int, _Berth] = {}

    def check_room(self, plan: Plan) -> None:
        """Raises if the plan's workers can't all be placed."""
        held = sum(berth.actor is not None for berth in self._berths.values())
        asking = ThreadPoolExecutor(1)
        try:
            asking.submit(check_room, plan, self.survey, held).result(4 * _ANSWER_SECONDS)
        except TimeoutError:
            raise WaterspoutError(
                "The cluster's head doesn't answer, and workers can't be placed without it."
            ) from None
        finally:
            asking.shutdown(wait=False)

    def launch(self, plan: Plan, origin: Origin, deliveries: list[Deliver]) -> list[WorkerHandle]:
        for index in [index for index in self._berths if index >= len(deliveries)]:
            self._berths.pop(index).give_back()
        secret = os.urandom(32)
        assignments = [Assignment(index, plan, self.program, origin, secret) for index in range(len(deliveries))]
        return [
            _Worker(self, self._berths.setdefault(assignment.worker, _Berth()), assignment, deliver)
            for assignment, deliver in zip(assignments, deliveries, strict=True)
        ]


def check_room(plan: Plan, survey: Survey, held: int = 0) -> None:
    placement, deadline = Placement(plan), time.monotonic() + _ANSWER_SECONDS
    pins = [survey.pin(placement, worker) for worker in range(placement.workers)]
    nodes = [node["Resources"] for node in living_nodes()]
    for pin in set(filter(None, pins)):
        if (slots := int(sum(node.get("CPU", 0) for node in nodes if f"node:{pin}" in node))) < pins.count(pin):
            raise WaterspoutError(
                f"{pins.count(pin)} workers need files that only {pin} sees, but it has {slots} slots."
            )
    memory_bytes = plan.settings.worker_memory_bytes or 1
    if (most := int(sum(node.get("memory", 0) // memory_bytes for node in nodes if "CPU" in node))) < placement.workers:
        raise WaterspoutError(f"The nodes have worker_memory for {most} workers, not for {placement.workers}.")
    # Slots that were given back a moment ago take that moment to show.
    while (free := held + int(ray.available_resources().get("CPU", 0))) < placement.workers:
        if time.monotonic() > deadline:
            raise WaterspoutError(f"The topology needs {placement.workers} slots, and the cluster has {free} for it.")
        time.sleep(0.1)


class _Dismissed(Exception):
    pass


class _Worker:
    def __init__(self, launcher: RayLauncher, berth: _Berth, assignment: Assignment, deliver: Deliver) -> None:
        self.pid = 0
        self.node = ""
        self._launcher = launcher
        self._berth = berth
        self._assignment = assignment
        self._deliver = deliver
        self._actor: Any = None
        self._link: Link | None = None
        self._is_running = True
        self._is_dismissed = self._has_failed = False
        self._last_output: Any = None
        self._gently = False
        threading.Thread(target=self._live, name=f"worker-{assignment.worker}", daemon=True).start()

    def send(self, order: Order) -> None:
        # Orders begin once every worker has answered its assignment.
        if self._link is not None:
            self._link.send(order)

    def is_running(self) -> bool:
        return self._is_running

    def dismiss(self, gently: bool) -> None:
        self._is_dismissed, self._gently = True, gently
        if self._has_failed or not self._is_running:
            self._berth.failed_at.append(time.monotonic())
        if self._link is not None:
            self._link.close()
        if self.pid:
            self._last_output = self._actor.stop.remote(gently, self.pid)

    def wait(self) -> None:
        """One that doesn't answer may live on, but can store nothing: its incarnation is over."""
        if self._last_output is not None:
            with suppress(RayError):
                self._deliver(ray.get(self._last_output, timeout=_ANSWER_SECONDS if self._gently else 1))
        if self._gently:
            self._berth.give_back()

    def _live(self) -> None:
        try:
            with self._berth.lock:
                self._find_actor()
                self._connect()
            self._launcher.has_run = True
            while not self._is_dismissed:
                self._poll()
        except _Dismissed:
            pass
        except RayError:
            self._deliver([Lost(f"is lost with its actor on {self.node or 'a node'}")])
        except WaterspoutError as error:
            self._deliver([Crashed(str(error))])

    def _poll(self) -> None:
        records, self._is_running = ray.get(self._actor.poll.remote())
        if records:
            self._deliver(records)

    def _find_actor(self) -> None:
        berth, plan, worker = self._berth, self._assignment.plan, self._assignment.worker
        placement, survey = Placement(plan), self._launcher.survey
        needs, pin = survey.needs_of(placement, worker), survey.pin(placement, worker)
        if sum(at > time.monotonic() - _FAILURE_SECONDS for at in berth.failed_at) >= _MOST_FAILURES and not pin:
            self._warn(f"Worker {worker} keeps failing on its node, and moves to another if one has a slot.")
            berth.give_back()
        elif berth.actor is None:
            berth.node_id = ""
        started_at, patience_seconds = time.monotonic(), _ANSWER_SECONDS / 2
        while not self._is_dismissed:
            if berth.actor is None:
                berth.actor = _new_actor(plan, pin, {berth.node_id, *berth.blind_nodes} - {""})
                patience_seconds = _PLACING_SECONDS
            try:
                identity = berth.actor.identify.remote(needs, survey.store_folder)
                berth.node_id, node, sees = ray.get(identity, timeout=patience_seconds)
                if sees:
                    self._actor, self.node = berth.actor, node
                    return
                self._warn(f"Node {node} doesn't see the files of worker {worker}.")
                berth.blind_nodes.add(berth.node_id)
            except RayError as error:
                if patience_seconds == _PLACING_SECONDS:
                    # The node that it was avoiding may be the only one with room.
                    berth.node_id, waited_seconds = "", time.monotonic() - started_at
                    why = "no node has a free slot for it" if isinstance(error, GetTimeoutError) else str(error)
                    problem = f"Worker {worker} can't be placed{f' on {pin}' if pin else ''}: {why}."
                    if not self._launcher.has_run and waited_seconds > _FIRST_PLACING_SECONDS:
                        raise WaterspoutError(problem) from None
                    self._warn(problem)
                    time.sleep(1)
            berth.give_back()
        raise _Dismissed

    def _connect(self) -> None:
        launcher, secret = self._launcher, os.urandom(32)
        arrivals: SimpleQueue[tuple[bytes, socket.socket]] = SimpleQueue()
        connections: dict[bytes, socket.socket] = {}
        with launcher.network.listen() as listener:
            launcher.network.accept(listener, secret, lambda connection: arrivals.put((connection.recv(1), connection)))
            try:
                place = self._assignment.worker, listener.getsockname()[:2], secret, launcher.survey.cwd, launcher.argv
                self.pid = ray.get(self._actor.start.remote(*place))
                while not {ORDERS, EVENTS} <= connections.keys():
                    if self._is_dismissed:
                        raise _Dismissed
                    try:
                        connections.update([arrivals.get(timeout=_ANSWER_SECONDS / 2)])
                    except Empty:
                        self._poll()
            finally:
                listener.shutdown(socket.SHUT_RDWR)
        self._link = Link(connections[EVENTS], connections[ORDERS], self._deliver, self._explain_loss)
        self._link.send(self._assignment)
        if self._is_dismissed:
            self._link.close()

    def _explain_loss(self) -> str:
        self._has_failed = True
        with suppress(RayError):
            if not self._is_dismissed:
                return str(ray.get(self._actor.explain_loss.remote(), timeout=_ANSWER_SECONDS / 2))
        return f"is lost with its node {self.node}"

    def _warn(self, message: str) -> None:
        self._deliver([Logged(time.time(), "WARNING", message)])


def _new_actor(plan: Plan, pin: str | None, avoided_nodes: set[str]) -> Any:
    selector = {"ray.io/node-id": f"!in({','.join(avoided_nodes)})"} if avoided_nodes else {}
    needs = {"num_cpus": 1, "memory": plan.settings.worker_memory_bytes, "resources": pin and {f"node:{pin}": 0.001}}
    placing = {"scheduling_strategy": "SPREAD", "label_selector": selector}
    return _SlotActor.options(**needs, **placing, max_concurrency=8).remote()


_SlotActor: Any = ray.remote(Slot)
