"""Starts workers as fresh processes on this machine. A fork would hang once Polars has run."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from waterspout.launch.processes import die_with_parent, is_running
from waterspout.model.plan import Plan, Program
from waterspout.runtime import pickling
from waterspout.runtime.host import Origin
from waterspout.runtime.mesh import Network
from waterspout.runtime.protocol import Assignment, Deliver, Order, WorkerHandle
from waterspout.runtime.remote import Link, serve

_EXIT_SECONDS = 2.0
# The worker takes over our import path before it imports anything, so that it finds whatever we found.
_BOOT = (
    "import json, os, sys; sys.path[:], sys.argv[:], *link = json.loads(os.environ.pop('WATERSPOUT_WORKER'));"
    "from waterspout.launch.local import work; work(*link)"
)


class LocalLauncher:
    def __init__(self, program: Program) -> None:
        self._program = pickling.dump_program(program)

    def launch(self, plan: Plan, origin: Origin, deliveries: list[Deliver]) -> list[WorkerHandle]:
        secret = os.urandom(32)
        return [
            _Process(Assignment(index, plan, self._program, origin, secret), deliver)
            for index, deliver in enumerate(deliveries)
        ]


class _Process:
    def __init__(self, assignment: Assignment, deliver: Deliver) -> None:
        (orders, their_orders), (events, their_events) = socket.socketpair(), socket.socketpair()
        with their_orders, their_events:
            descriptors = their_orders.fileno(), their_events.fileno()
            boot = json.dumps([list(map(str, sys.path)), sys.argv, *descriptors, os.getpid()])
            # In a session of its own it gets no Ctrl-C, which is the coordinator's to handle.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, "waterspout-worker"],
                env=os.environ | {"WATERSPOUT_WORKER": boot},
                pass_fds=descriptors,
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.node = socket.gethostname()
        self._link = Link(events, orders, deliver, self._explain_loss)
        self._link.send(assignment)

    def send(self, order: Order) -> None:
        self._link.send(order)

    def is_running(self) -> bool:
        return is_running(self.pid)

    def dismiss(self, gently: bool) -> None:
        if not gently:
            self._kill_group()
        self._link.close()

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._kill_group()
        self._process.wait()

    def _kill_group(self) -> None:
        """Whatever its hooks started goes with it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def _explain_loss(self) -> str:
        try:
            code = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its link"
        return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


def work(orders: int, events: int, parent: int) -> None:
    """The main function of a worker process."""
    die_with_parent(parent)
    incoming, outgoing = socket.socket(fileno=orders), socket.socket(fileno=events)
    incoming.set_inheritable(False)
    outgoing.set_inheritable(False)
    serve(incoming, outgoing, Network())
