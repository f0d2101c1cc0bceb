"""Both ends of the link between the coordinator and a worker in another process.

The link is two sockets, one for each direction, since a TLS socket can't be read and written at once.
"""

import gc
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from waterspout.core.messages import Crashed
from waterspout.core.placement import Placement
from waterspout.runtime import failures, pickling, wire
from waterspout.runtime.mesh import Mesh, Network
from waterspout.runtime.protocol import Assignment, Deliver, Listening, Lost


class Link:
    """The coordinator's end. Its threads do the waiting, so that a frozen worker blocks nobody."""

    def __init__(
        self, incoming: socket.socket, outgoing: socket.socket, deliver: Deliver, explain_loss: Callable[[], str]
    ) -> None:
        self._orders: SimpleQueue[object] = SimpleQueue()
        threading.Thread(target=self._write, args=(outgoing,), name="orders", daemon=True).start()
        threading.Thread(target=self._read, args=(incoming, deliver, explain_loss), name="events", daemon=True).start()

    def send(self, order: object) -> None:
        self._orders.put(order)

    def close(self) -> None:
        """The worker takes this as its dismissal."""
        self._orders.put(None)

    def _write(self, outgoing: socket.socket) -> None:
        with outgoing:
            writer = wire.Writer(outgoing)
            while (order := self._orders.get()) is not None:
                writer.send(order)

    def _read(self, incoming: socket.socket, deliver: Deliver, explain_loss: Callable[[], str]) -> None:
        with incoming:
            for events in wire.read_messages(incoming):
                deliver(events)
        deliver([Lost(explain_loss())])


def serve(orders: Iterator[Any], outgoing: socket.socket, network: Network) -> None:
    """The worker's end: runs what it is assigned until the coordinator closes the link."""
    events = wire.Writer(outgoing)
    # Orders that stop at any point mean a dismissal.
    with suppress(StopIteration):
        try:
            _work(next(orders), orders, events.send, network)
        except StopIteration:
            raise
        except OSError as error:
            events.send([Lost(f"can't reach its peers: {error}")])
        except Exception as error:
            events.send([Crashed(f"A worker can't load the topology:\n{failures.explain(error)}")])
        for _ in orders:
            pass


def _work(assignment: Assignment, orders: Iterator[Any], deliver: Deliver, network: Network) -> None:
    from waterspout.runtime.worker import Worker

    placement = Placement(assignment.plan)
    mesh = Mesh(network, assignment.secret) if placement.workers > 1 else None
    if mesh is not None:
        deliver([Listening(mesh.address)])
    program = pickling.load_program(assignment.program)
    worker = Worker(assignment.worker, placement, program, assignment.origin, deliver, mesh)
    if mesh is not None:
        mesh.receive(lambda connection: worker.attempt(partial(worker.read_peer, wire.read_messages(connection))))
        mesh.connect(assignment.worker, next(orders).addresses)
    worker.start()
    for order in orders:
        worker.obey(order)
    worker.stop(wait_seconds=0.2)
    # Collecting everything at exit takes longer than a small job. Only what components left open must be finalised.
    for executor in worker.executors.values():
        for task in executor.tasks.values():
            vars(task.component).clear()
    gc.freeze()
