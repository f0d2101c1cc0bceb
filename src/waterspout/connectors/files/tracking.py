"""Reading that knows a file by its content, and goes on from where any earlier state or copy of it was left.

1. A file that begins with the content of a claim goes on from that claim, and takes it along. If two files do, the
   second finds the claim gone once they differ, and starts from its first line. So a shared header counts for each.
2. A file that is itself the beginning of claimed content is a copy. It adds nothing unless it grows to differ.
3. Any other file is new.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from waterspout.connectors.files.claims import Claim, Claims
from waterspout.connectors.files.content import HEAD_BYTES, Content, DamagedArchive, Decoder, peeking
from waterspout.connectors.files.fingerprint import Fingerprint
from waterspout.connectors.files.reading import Reading, Turn


class Overwritten(Exception):
    """The file was truncated while it was read."""


@dataclass
class Surroundings:
    """What the readings of one task share."""

    claims: Claims
    lanes: int
    decoder: Decoder
    list_paths: Callable[[], list[str]]
    locate: Callable[[str], str]
    """Makes a path absolute."""
    holds_unfinished_lines: bool


class TrackedReading(Reading):
    def __init__(
        self, content: Content, path: str, lane: int, origin: str, at_rest: bool, around: Surroundings
    ) -> None:
        super().__init__(content, path, around.lanes, lane)
        self._fingerprint = Fingerprint(content)
        self._head_marks = self._fingerprint.marks(HEAD_BYTES)
        self.claim_ids: list[int] = []
        """The claims that account for this file."""
        self._location = around.locate(path)
        self._origin = self._location if origin == path else around.locate(origin)
        self._at_rest = at_rest
        self._is_one_read = len(content.head) < HEAD_BYTES
        """All of the file came in one read, just now."""
        self._around = around
        self._claims = around.claims
        self._carried: list[Claim] = []
        """The claims to carry forward, least advanced first. There are several only after a change of task count."""

    @property
    def furthest_claim(self) -> Claim | None:
        return self._carried[-1] if self._carried else None

    def advance(self, turn: Turn) -> bool:
        if not self._has_share(turn):
            return False
        if not self._carried or any(claim not in self._claims for claim in self._carried):
            self._carried = self._match()
            if not self._carried:
                return False
        claim = self._merge_level_claims()
        self.position = claim.end
        cut = self._next_cut(turn, claim.lanes, claim.end, self._carried[1].end if self._carried[1:] else None)
        if cut.end <= claim.end:
            self._check_unchanged(claim)
            self._settle()
            return False
        marks, tail = self._fingerprint.marks(cut.end), self._fingerprint.fresh_tail(cut.end)
        self._check_unchanged(claim, tail is not None)
        is_last = not self._carried[1:] and self.content.reach(cut.end + 1) == cut.end
        self._deliver(turn, cut, claim.notes)
        self._carried[0] = claim._replace(end=cut.end, marks=marks, tail=tail, path=self._location)
        self._claims.put(self._carried[0])
        self._carried.sort(key=lambda claim: claim.end)
        self.position = cut.end
        if is_last:
            self._settle()
        return not is_last

    def _match(self) -> list[Claim]:
        alike = sorted(self._claims.like(self._head_marks), key=lambda claim: claim.end)
        seal = self.content.seal
        covering = [claim for claim in alike if seal and claim.seal == seal]
        if not self._lanes_outside(covering):
            alike = []
        begun = [claim for claim in alike if self._continues(claim)]
        covering += [claim for claim in alike if self._is_copy(claim, begun)]
        lanes, matched = self._lanes_outside(covering), []
        for claim in reversed(begun):
            if claim.lanes & lanes:
                matched.append(self._split(claim, lanes))
                lanes &= ~claim.lanes
        if lanes:
            matched.append(self._claims.new(lanes, matched[0].origin if matched else self._origin))
        self.claim_ids = [claim.id for claim in covering + matched]
        return matched[::-1]

    def _lanes_outside(self, claims: list[Claim]) -> int:
        lanes = self._lanes
        for claim in claims:
            lanes &= ~claim.lanes
        return lanes

    def _split(self, claim: Claim, lanes: int) -> Claim:
        """The part of a claim that lies in these lanes. The rest stays behind, for the file that it stands for."""
        if rest := claim.lanes & ~lanes:
            self._claims.put(claim._replace(id=self._claims.new(rest, "").id, lanes=rest, notes=dict(claim.notes)))
            self._claims.put(claim := claim._replace(lanes=claim.lanes & lanes))
        return claim

    def _continues(self, claim: Claim) -> bool:
        # Part of a first line is too little to tell that a longer file is the same one.
        is_comparable = claim.marks or len(self.content.head) == claim.end
        return bool(is_comparable) and self._fingerprint.begins_with(claim.marks, claim.end, claim.tail)

    def _is_copy(self, claim: Claim, begun: list[Claim]) -> bool:
        """Whether this file is a beginning of the claim's content, and shorter."""
        marks = self._fingerprint.marks(claim.end)
        size = self.content.reach(claim.end)
        if size == claim.end or not marks or not claim.marks.startswith(marks):
            return False
        if (marked_bytes := self._fingerprint.last_mark_offset(size)) == size:
            return True
        tail = self._fingerprint.tail(size)
        places = map(self._around.locate, self._places_of(claim))
        for other in self._others(path for path in places if path != self._location):
            if other.marks(HEAD_BYTES).startswith(self._head_marks):
                other_tail = other.tail(size)
                if other.begins_with(claim.marks, claim.end, claim.tail):
                    return other_tail == tail
        # The original is gone, and it differs from this file only after the last mark, if at all.
        if any(own.end >= marked_bytes and own.lanes & claim.lanes for own in begun):
            return False
        # The original may only be on its way to a new name, and this file may still be being written.
        self.waits |= not self._at_rest
        # Rotation gives a copy another name. Under the same name it is the next file.
        return not (self._at_rest and claim.path == self._location)

    def _places_of(self, claim: Claim) -> Iterator[str]:
        yield claim.path
        yield from self._input_paths

    @cached_property
    def _input_paths(self) -> list[str]:
        return self._around.list_paths()

    def _is_final(self, size_bytes: int) -> bool:
        if not self._around.holds_unfinished_lines:
            return True
        origin, tail = self._carried[0].origin, self._fingerprint.tail(size_bytes)
        is_still_written = any(
            not other.content.seal and other.begins_with(self._fingerprint.marks(size_bytes), size_bytes, tail)
            for other in self._others([origin])
        )
        # A writer may go on for a moment after its file is renamed.
        is_final = not is_still_written and (self._at_rest or bool(self.content.seal))
        self.waits |= not is_final and (origin != self._location or not is_still_written)
        return is_final

    def _others(self, paths: Iterable[str]) -> Iterator[Fingerprint]:
        for path in paths:
            with suppress(OSError, DamagedArchive), peeking(path, self._around.decoder) as content:
                yield Fingerprint(content)

    def _merge_level_claims(self) -> Claim:
        while self._carried[1:] and self._carried[0].end == self._carried[1].end:
            first, second = self._carried.pop(0), self._carried[0]
            self._carried[0] = second._replace(
                lanes=first.lanes | second.lanes, notes=first.notes | second.notes, seal=None
            )
            self._claims.remove(first.id)
            self._claims.put(self._carried[0])
        return self._carried[0]

    def _check_unchanged(self, claim: Claim, is_long_enough: bool = True) -> None:
        """Runs after the reads, so that what they gave belongs to the content of the claim."""
        is_one_read, self._is_one_read = self._is_one_read, False
        if not (self.content.seal or is_one_read) and not (
            is_long_enough
            and (not claim.end or self._fingerprint.fresh_tail(claim.end) == claim.tail)
            and self.content.has_same_head()
        ):
            raise Overwritten

    def _settle(self) -> None:
        if self.content.seal and not self.holds_back:
            for claim in self._carried:
                if claim.end:
                    self._claims.put(claim._replace(seal=self.content.seal))
