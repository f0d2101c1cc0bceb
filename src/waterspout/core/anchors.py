"""How a tuple says which trees it belongs to.

A root is an int that names one tree, with its spout task in the high bits. An anchor is a root, or a tuple of
roots. Rows of a batch that share one tuple object count as a single delivery to each of its trees, which keeps
the cost linear when a thousand rows are each anchored to a thousand roots.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

TASK_SHIFT = 40

Anchor: TypeAlias = int | tuple[int, ...]


class Share:
    """A delivery that is acked once all the rows that share it are."""

    __slots__ = ("roots", "rows_left")

    def __init__(self, roots: tuple[int, ...], rows_left: int) -> None:
        self.roots = roots
        self.rows_left = rows_left


Ticket: TypeAlias = int | Share
"""What a bolt hands in to ack one input."""


def deliveries(anchors: Sequence[Any]) -> "array[int]":
    """The root of each delivery in a batch."""
    try:
        return array("q", anchors)
    except TypeError:
        roots = array("q", [anchor for anchor in anchors if type(anchor) is int])
        for shared in {id(anchor): anchor for anchor in anchors if type(anchor) is not int}.values():
            roots.extend(shared)
        return roots


def tickets_for(anchors: list[Any]) -> list[Any]:
    """A ticket for each row of a batch."""
    if tuple not in set(map(type, anchors)):
        return anchors
    shares = {id(anchor): Share(anchor, 0) for anchor in anchors if type(anchor) is tuple}
    tickets = [shares.get(id(anchor), anchor) for anchor in anchors]
    for ticket in tickets:
        if type(ticket) is Share:
            ticket.rows_left += 1
    return tickets


def redeem(tickets: Sequence[Any]) -> "array[int]":
    """The root of each delivery that these tickets complete."""
    try:
        return array("q", tickets)
    except TypeError:
        roots = array("q")
        for ticket in tickets:
            if type(ticket) is int:
                roots.append(ticket)
            else:
                ticket.rows_left -= 1
                if not ticket.rows_left:
                    roots.extend(ticket.roots)
        return roots


def anchor_of(ticket: Ticket) -> Anchor:
    return ticket.roots if isinstance(ticket, Share) else ticket


def joined(anchors: Sequence[Anchor]) -> Anchor | None:
    """One anchor to all these trees."""
    if len(anchors) <= 1:
        return anchors[0] if anchors else None
    return tuple(set(deliveries(anchors)))


def by_spout_task(roots: "array[int]", spout_tasks: Sequence[int]) -> Iterator[tuple[int, "array[int]"]]:
    """Splits roots among the spout tasks that they may be from."""
    if len(spout_tasks) == 1:
        yield spout_tasks[0], roots
        return
    ordered = sorted(roots)
    start = 0
    while start < len(ordered):
        task = ordered[start] >> TASK_SHIFT
        stop = bisect_left(ordered, task + 1 << TASK_SHIFT, start)
        yield task, array("q", ordered[start:stop])
        start = stop
