"""Runs the one worker of a temporary run inside the calling process."""

import os
import socket

from waterspout.core.placement import Placement
from waterspout.model.plan import Plan, Program
from waterspout.runtime.host import Origin
from waterspout.runtime.protocol import Deliver, Order, WorkerHandle
from waterspout.runtime.worker import Worker

_STOP_SECONDS = 1.0


class InProcessLauncher:
    def __init__(self, program: Program) -> None:
        self._program = program

    def launch(self, plan: Plan, origin: Origin, deliveries: list[Deliver]) -> list[WorkerHandle]:
        (deliver,) = deliveries
        worker = Worker(0, Placement(plan), self._program, origin, deliver, mesh=None)
        worker.start()
        return [_Threads(worker)]


class _Threads:
    def __init__(self, worker: Worker) -> None:
        self.pid = os.getpid()
        self.node = socket.gethostname()
        self._worker = worker

    def send(self, order: Order) -> None:
        self._worker.obey(order)

    def is_running(self) -> bool:
        return True

    def dismiss(self, gently: bool) -> None:
        self._worker.stop(_STOP_SECONDS)

    def wait(self) -> None:
        pass
