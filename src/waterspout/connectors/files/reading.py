"""One task's way through one file, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import Any

from waterspout.connectors.files import lines
from waterspout.connectors.files.block import Block
from waterspout.connectors.files.content import HEAD_BYTES, Content
from waterspout.connectors.files.lines import LANES, Cut, Kind


@dataclass
class Turn:
    """One call of `next_tuple`: how much it may still read, and who gets it."""

    read_block: Callable[[Block], None]
    reject_long_line: Callable[[Block], None]
    needs_order: Callable[[bytes], bool]
    max_line_bytes: int
    spare_lines: float
    spare_bytes: int
    is_used_up: bool = False
    """There is no room for another block like the last."""

    def spend(self, line_count: float, size_bytes: int) -> None:
        self.spare_lines -= line_count
        self.spare_bytes -= size_bytes
        self.is_used_up = self.spare_lines <= line_count or self.spare_bytes <= size_bytes


class Reading:
    """Reads content once, from its start, and remembers nothing afterwards."""

    def __init__(self, content: Content, path: str, lanes: int, first_lane: int, is_whole: bool | None = None) -> None:
        self.content = content
        self.path = path
        self.position = 0
        self.holds_back = False
        """The last line is unfinished, and this task's to read."""
        self.waits = False
        """Time alone may change what there is to read."""
        self.has_delivered = False
        self.has_first_lane = bool(lanes >> first_lane & 1)
        self._lanes = lanes
        self._first_lane = first_lane
        self._notes: dict[str, Any] = {}
        self._is_whole = is_whole
        self._cleaned_head = (0, b"")

    def advance(self, turn: Turn) -> bool:
        """Reads a block, or passes over another task's. Returns False once there is no more."""
        if not self._has_share(turn):
            return False
        cut = self._next_cut(turn, self._lanes, self.position, None)
        self._deliver(turn, cut, self._notes)
        moved, self.position = cut.end > self.position, cut.end
        return moved

    def _is_final(self, size_bytes: int) -> bool:
        """Whether content that ends here, without a newline, will get no longer."""
        return True

    def _has_share(self, turn: Turn) -> bool:
        return self.has_first_lane or (not self._is_whole and self._has_stripes and self._is_shared(turn))

    @cached_property
    def _has_stripes(self) -> bool:
        self.content.focus(0, lines.STRIPE_BYTES + 1)
        return self.content.reach(lines.STRIPE_BYTES + 1) > lines.STRIPE_BYTES

    def _is_shared(self, turn: Turn) -> bool:
        if self._is_whole is None:
            self._is_whole = turn.needs_order(self._head)
        return not self._is_whole

    def _next_cut(self, turn: Turn, lanes: int, start: int, limit: int | None) -> Cut:
        stripe = start // lines.STRIPE_BYTES
        stop = min((stripe + 1) * lines.STRIPE_BYTES, limit or 2**63)
        # A fingerprint looks back a little, and the last line goes on past `stop`.
        self.content.focus(start - HEAD_BYTES, stop + turn.max_line_bytes + HEAD_BYTES)
        is_dealt = stripe and lanes != lines.ALL_LANES and self._is_shared(turn)
        if not lanes >> (self._first_lane + stripe * bool(is_dealt)) % LANES & 1:
            return Cut(Kind.NOTHING, self.content.reach(stop))
        line_bytes, unit = lines.bytes_per_line(self.content, start), self.content.text.unit_bytes
        # Equal parts leave no sliver at the end of the stripe.
        parts = ceil((stop - start) / max(1, min(turn.spare_bytes, turn.spare_lines * line_bytes)))
        stop = start + ceil((stop - start) / parts / unit) * unit
        cut = lines.cut_lines(self.content, start, stop, turn.max_line_bytes)
        self.holds_back = cut.kind is Kind.UNFINISHED_LINE and not self._is_final(cut.end)
        if self.holds_back:
            return Cut(Kind.NOTHING, cut.offset)
        turn.spend(len(cut.raw) / line_bytes, len(cut.raw))
        return cut

    def _deliver(self, turn: Turn, cut: Cut, notes: dict[str, Any]) -> None:
        if data := self.content.text.clean(cut.raw, cut.offset):
            block = Block(
                data,
                self.path,
                cut.offset,
                self._head,
                notes,
                partial(self.content.lines_before, cut.offset),
                partial(self._from_start, turn.max_line_bytes),
            )
            (turn.reject_long_line if cut.kind is Kind.LONG_LINE else turn.read_block)(block)
            self.has_delivered = True

    def _from_start(self, max_line_bytes: int) -> Iterator[bytes]:
        content, start = self.content.anew(), 0
        while content and (cut := lines.cut_lines(content, start, start + 2**20, max_line_bytes)).end > start:
            if cut.kind is Kind.LINES:
                yield content.text.clean(cut.raw, cut.offset)
            start = cut.end

    @property
    def _head(self) -> bytes:
        head, text = self.content.head, self.content.text
        if self._cleaned_head[0] != len(head):
            self._cleaned_head = (len(head), self.content.whole_lines(head) or text.clean(head, 0))
        return self._cleaned_head[1]
