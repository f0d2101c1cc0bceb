"""All the reading of one task: which file is next, and what to do when one gives trouble."""

import os
import time
from collections.abc import Callable
from logging import Logger
from math import inf
from typing import Any

from xxhash import xxh3_64_intdigest

from waterspout import Context, WaterspoutError
from waterspout.connectors.files import claims, lines, listing
from waterspout.connectors.files.content import (
    HEAD_BYTES,
    Content,
    DamagedArchive,
    Decoder,
    NotYet,
    Plain,
    open_content,
)
from waterspout.connectors.files.fingerprint import first_lane, first_mark
from waterspout.connectors.files.history import History
from waterspout.connectors.files.inputs import Inputs
from waterspout.connectors.files.pipe import Pipe, PipeReading
from waterspout.connectors.files.reading import Reading, Turn
from waterspout.connectors.files.rewrites import EarlierState, Rewrites, Rewritten
from waterspout.connectors.files.tracking import Overwritten, Surroundings, TrackedReading
from waterspout.connectors.files.watch import Source, Watch

_TURN_SECONDS = 0.1
_REST_SECONDS = 3
"""How long a file must be unchanged before a follower takes its writer to be done with it."""
_ARCHIVE_PATIENCE_SECONDS = 10
_LOOK_AGAIN_SECONDS = 0.5
_MENTION_SECONDS = 0.4
_CLOCK_TICK_SECONDS = 0.05


class Reader:
    """`state` is None where every file is simply read from its start."""

    def __init__(
        self,
        paths: tuple[str, ...],
        follow: bool,
        decoder: Decoder,
        first_rows: Callable[[bytes], bytes] | None,
        state: dict[str, Any] | None,
        context: Context,
        log: Logger,
    ) -> None:
        self._follow = follow
        self._decoder = decoder
        self._context = context
        self._log = log
        self._lanes = lines.lanes_of(context.task_index, context.task_count)
        pipes = dict.fromkeys(filter(listing.is_pipe, paths))
        patterns = [path for path in paths if path not in pipes]
        goes_on = follow or context.run_name is not None
        self._history = History(patterns, state, decoder) if state and goes_on else None
        self._rewrites = Rewrites(state, first_rows, context) if state and first_rows else None
        run_folder = context.folder if follow else None
        inputs = Inputs(patterns, must_exist=not follow, with_rotated=goes_on, run_folder=run_folder)
        self._follows_files = follow and bool(patterns)
        self._watch = Watch(inputs.find, follow, context.task_count, context.now)
        self._places = {path: place for place, path in enumerate(patterns)}
        self._around: Surroundings | None = None
        if state is not None:
            kept = claims.Claims.kept_by(context)
            self._around = Surroundings(kept, self._lanes, decoder, inputs.paths, inputs.locate, goes_on)
        self._tidy_at_claims = claims.MOST_ABSENT_FILES
        own_pipes = list(pipes)[context.task_index :: context.task_count]
        self._pipes = [PipeReading(Pipe(path, decoder, context.wake), path) for path in own_pipes]
        self._piped_bytes = 0
        if self._follows_files and not self._watch.sources and context.task_index == 0:
            log.info("Waiting for %s to appear.", ", ".join(patterns))
        self._report()

    @property
    def is_done(self) -> bool:
        return not (self._follows_files or self._watch.due or self._pipes)

    def take(self, turn: Turn) -> bool:
        """Reads until the turn is used up. Returns whether more can be read at once."""
        if self._follows_files:
            self._watch.poll()
        ends_at = time.monotonic() + _TURN_SECONDS
        while has_more := self._advance_pipes(turn) or self._advance_files(turn):
            if turn.is_used_up or time.monotonic() > ends_at:
                break
        self._report()
        return has_more

    def close(self) -> None:
        self._watch.close()
        for pipe in self._pipes:
            pipe.content.close()

    def _report(self) -> None:
        # Every task passes over every file, so each stands for an equal part of the whole.
        watch, tasks = self._watch, self._context.task_count
        self._context.gauge("lag", (watch.total_bytes - watch.passed_bytes) / tasks)
        self._context.gauge("bytes_read", watch.passed_bytes / tasks + self._piped_bytes)
        self._context.gauge("bytes_total", watch.total_bytes / tasks + self._piped_bytes)

    def _advance_pipes(self, turn: Turn) -> bool:
        for pipe in list(self._pipes):
            position = pipe.position
            try:
                if pipe.advance(turn):
                    self._piped_bytes += pipe.position - position
                    return True
            except (OSError, DamagedArchive) as error:
                raise _explained("standard input" if pipe.path == "-" else pipe.path, error) from None
            if pipe.is_over:
                self._pipes.remove(pipe)
        return False

    def _advance_files(self, turn: Turn) -> bool:
        if not self._watch.due:
            self._forget_old_claims()
            return False
        source = self._watch.due[0]
        try:
            self._advance(source, turn)
        except NotYet:
            pass
        except Overwritten:
            source.reading = None
        except DamagedArchive as error:
            self._give_up(source, _explained(source.found.path, error), _ARCHIVE_PATIENCE_SECONDS)
        except EarlierState:
            self._pass_over(source)
        except Rewritten as error:
            self._give_up(source, error, _REST_SECONDS * (source.found.handed_ns is None))
        except WaterspoutError as error:
            self._give_up(source, error, _REST_SECONDS * isinstance(error.__cause__, PermissionError))
        return True

    def _give_up(self, source: Source, error: WaterspoutError, patience_seconds: float) -> None:
        """A follower waits a little: the file may still be being written, or a new file be about to get its owner."""
        if self._rewrites and source.note and source.reading and source.reading.has_first_lane:
            self._rewrites.note_failure(source.note)
        if patience_seconds and not self._is_at_rest(source, patience_seconds):
            self._put_off(source)
        elif source.found.handed_ns is not None:
            self._log.error("%s The rest of this handed file is left unread.", error)
            self._leave(source)
        else:
            raise error

    def _pass_over(self, source: Source) -> None:
        if self._is_at_rest(source, _MENTION_SECONDS):
            self._log.warning("%s seems an earlier state of what has been read, so it adds nothing.", source.found.path)
            self._leave(source)
        else:
            self._put_off(source)

    def _put_off(self, source: Source) -> None:
        """The file counts as lag, so that whoever has handed it over waits to hear what becomes of it."""
        self._watch.note_progress(source, 0)
        self._watch.set_aside(source, self._context.now() + _LOOK_AGAIN_SECONDS)

    def _leave(self, source: Source) -> None:
        self._watch.note_progress(source, source.found.status.st_size)
        self._watch.set_aside(source, inf)

    def _advance(self, source: Source, turn: Turn) -> None:
        reading = source.reading = source.reading or self._begin(source)
        has_more = reading and reading.advance(turn)
        if self._rewrites and source.note:
            claim = reading.furthest_claim if isinstance(reading, TrackedReading) else None
            has_read = bool(reading and (reading.has_first_lane or reading.has_delivered))
            source.note = self._rewrites.note_progress(source.note, claim, has_read)
        if reading and has_more:
            self._watch.note_progress(source, reading.content.stored_bytes_before(reading.position))
            return
        waits = source.was_fresh
        if isinstance(reading, TrackedReading):
            source.claim_ids = reading.claim_ids or source.claim_ids
            self._mention_held_line(source, reading)
            waits |= reading.waits or (reading.holds_back and not source.was_held_back)
        self._watch.note_progress(source, source.read_stamp.size_bytes if source.read_stamp else 0)
        self._watch.set_aside(source, self._context.now() + _LOOK_AGAIN_SECONDS if waits else inf)

    def _begin(self, source: Source) -> Reading | None:
        self._note_stamp(source)
        return self._begin_tracked(source, self._around) if self._around else self._begin_afresh(source)

    def _begin_afresh(self, source: Source) -> Reading | None:
        found = source.found
        # Only an argument's place is the same for every task: a glob may match more by the time another one looks.
        lane = self._places.get(found.path, xxh3_64_intdigest(os.fsencode(found.path))) % lines.LANES
        if not self._may_have_share(lane, found.status.st_size) or not (content := self._open(source)):
            return None
        return Reading(content, found.path, self._lanes, lane, is_whole=bool(content.seal) or None)

    def _begin_tracked(self, source: Source, around: Surroundings) -> Reading | None:
        found, source.note = source.found, None
        history = self._history if found.origin else None
        if history and history.includes(found):
            return None
        if not (content := self._open(source)) or (history and history.includes(found, content)):
            return None
        origin = found.origin or listing.origin_of(found.path)
        lane = first_lane(first_mark(content))
        # A large archive shows its size only as it is unpacked.
        is_measured = not content.seal or len(content.head) < HEAD_BYTES
        may_have_share = not is_measured or self._may_have_share(lane, content.reach(lines.STRIPE_BYTES + 1))
        # The name of a rotated file passes from one content to the next.
        if self._rewrites and origin == found.path:
            try:
                source.note = self._rewrites.check(found, around.locate(found.path), content)
            except (Rewritten, EarlierState):
                # The task that would read the file knows best what has been read of it.
                if self._lanes >> lane & 1 or _has_stripes(content):
                    raise
                return None
        if not may_have_share:
            return None
        return TrackedReading(content, found.path, lane, origin, self._is_at_rest(source, _REST_SECONDS), around)

    def _may_have_share(self, lane: int, size_bytes: int) -> bool:
        return bool(self._lanes >> lane & 1) or size_bytes > lines.STRIPE_BYTES

    def _note_stamp(self, source: Source) -> None:
        if source.read_stamp != source.stamp:
            source.read_stamp, source.changed_at = source.stamp, self._context.now()
        # A write within the same tick of the file system's clock would leave the file's times as they are.
        source.was_fresh = self._follow and abs(time.time() - source.found.status.st_ctime) < _CLOCK_TICK_SECONDS

    def _open(self, source: Source) -> Content | None:
        try:
            if not source.open(may_have_moved=self._follow):
                source.read_stamp = None
                return None
        except OSError as error:
            raise listing.unreadable(source.found.path, error) from error
        assert source.descriptor is not None
        if self._follow and self._watch.refresh(source):
            self._note_stamp(source)
        content = open_content(source.descriptor, self._decoder)
        if isinstance(content, Plain) and source.content:
            content.count_on_from(source.content)
        source.content = content
        return content

    def _mention_held_line(self, source: Source, reading: Reading) -> None:
        if reading.holds_back and not source.was_held_back and self._is_at_rest(source, _MENTION_SECONDS):
            source.was_held_back = True
            self._log.warning(
                "The last line of %s has no newline, so it is held back until it is complete or the file is rotated. "
                "If the file is finished, add a newline to its end%s.",
                source.found.path,
                "" if self._follow else " and run again",
            )

    def _is_at_rest(self, source: Source, seconds: float) -> bool:
        return not self._follow or self._context.now() - source.changed_at >= seconds

    def _forget_old_claims(self) -> None:
        if self._around and len(self._around.claims) > self._tidy_at_claims:
            self._around.claims.forget_oldest({id for each in self._watch.sources.values() for id in each.claim_ids})
            self._tidy_at_claims = len(self._around.claims) + claims.MOST_ABSENT_FILES // 10


def _has_stripes(content: Content) -> bool:
    return (content.anew() or content).reach(lines.STRIPE_BYTES + 1) > lines.STRIPE_BYTES


def _explained(path: str, error: OSError | DamagedArchive) -> WaterspoutError:
    if isinstance(error, OSError):
        return listing.unreadable(path, error)
    return WaterspoutError(f"{path} is a corrupt or truncated archive: {str(error).rstrip('.')}.")
