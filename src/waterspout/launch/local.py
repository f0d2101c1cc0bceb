"""Starts workers as processes on this machine."""

import os
import socket
import sys
from importlib import import_module

from waterspout.launch import spare
from waterspout.launch.code import Code
from waterspout.launch.processes import die_with_parent
from waterspout.model.plan import Plan
from waterspout.runtime import wire
from waterspout.runtime.host import Origin
from waterspout.runtime.mesh import Network
from waterspout.runtime.protocol import Assignment, Deliver, Order, WorkerHandle
from waterspout.runtime.remote import Link, serve


class LocalLauncher:
    def __init__(self, program: bytes, code: Code, *, foreground: bool) -> None:
        self._program = program
        self._code = code
        self._foreground = foreground

    def launch(self, plan: Plan, origin: Origin, deliveries: list[Deliver]) -> list[WorkerHandle]:
        secret = os.urandom(32)
        return [
            _Process(Assignment(index, plan, self._program, origin, secret), self._code, deliver, self._foreground)
            for index, deliver in enumerate(deliveries)
        ]


class _Process:
    def __init__(self, assignment: Assignment, code: Code, deliver: Deliver, foreground: bool) -> None:
        folder, import_path = assignment.origin.folder, code.import_path_here()
        # The folder that a topology was submitted from may have been removed since.
        cwd = code.cwd if os.path.isdir(code.cwd) else str(folder)
        self._child, orders, events = spare.take(import_path, cwd, foreground=foreground, named=folder is not None)
        self.pid = self._child.pid
        self.node = socket.gethostname()
        self._child.relay_output(assignment.worker, lambda record: deliver([record]))
        self._link = Link(events, orders, deliver, self._child.explain_loss)
        self._link.send((import_path, code))
        self._link.send(assignment)

    def send(self, order: Order) -> None:
        self._link.send(order)

    def is_running(self) -> bool:
        return self._child.is_running()

    def dismiss(self, gently: bool) -> None:
        if not gently:
            self._child.kill()
        self._link.close()

    def wait(self) -> None:
        self._child.wait()


def work(parent: int, orders: int, events: int, columnar: bool) -> None:
    """The main function of a worker process."""
    die_with_parent(parent)
    incoming, outgoing = socket.socket(fileno=orders), socket.socket(fileno=events)
    incoming.set_inheritable(False)
    outgoing.set_inheritable(False)
    if columnar:
        import_module("waterspout.core.key_columns")
    messages = wire.read_messages(incoming)
    if (first := next(messages, None)) is not None:
        sys.path[:], code = first
        code.install()
        serve(messages, outgoing, Network())
