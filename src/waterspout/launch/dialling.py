"""A worker on another machine than its coordinator. Its process loads no Ray."""

import sys

from waterspout.launch.network import ClusterNetwork
from waterspout.launch.processes import die_with_parent
from waterspout.runtime import wire
from waterspout.runtime.protocol import Address
from waterspout.runtime.remote import serve

ORDERS, EVENTS = b"o", b"e"
"""The first byte on each of the link's two connections."""


def work(parent: int, host: str, coordinator: Address, secret: str, argv: list[str]) -> None:
    """The main function of its process."""
    die_with_parent(parent)
    sys.argv[:] = argv
    network = ClusterNetwork(host)
    orders, events = (network.dial((coordinator[0], coordinator[1]), bytes.fromhex(secret)) for _ in range(2))
    orders.sendall(ORDERS)
    events.sendall(EVENTS)
    serve(wire.read_messages(orders), events, network)
