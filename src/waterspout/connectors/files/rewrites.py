"""Notices a file that was written anew around lines that have been read, as when a table is exported again.

Positions can't: to them it is a new file. And with another first line it falls to another task, so every task keeps
its own note of every such file. A task takes another's file to be read, unless that one has left word of a failure.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from waterspout import Context, WaterspoutError
from waterspout.connectors.files.claims import Claim
from waterspout.connectors.files.content import HEAD_BYTES, Content
from waterspout.connectors.files.fingerprint import Fingerprint
from waterspout.connectors.files.listing import Found

_SEARCHED_BYTES = 8 * 2**20
_MOST_FILES = 20_000
_ENTRY = "first_rows"
_FAILURES = "unread-files"


class Rewritten(WaterspoutError):
    """Reading the file would repeat lines."""


class EarlierState(Exception):
    """The file is shorter than what has been read of it, and agrees with all the marks that it reaches."""


class Note(NamedTuple):
    key: bytes
    """The hash of the absolute path."""
    first_rows: bytes
    """The hash of each, end to end."""
    version: str
    """A hash of the path and the head, on which tasks agree however far each has read."""
    is_read: bool
    """Known, and not only taken to be so."""
    end: int
    marks: bytes
    tail: bytes | None
    seal: bytes | None


def pooled_notes(states: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The entry for every task after a change of their count: of each file, the note that reaches furthest."""
    furthest: dict[bytes, Note] = {}
    for state in states:
        for key, fields in state.get(_ENTRY, {}).items():
            if (note := Note(key, *fields)).is_read and note.end >= furthest.get(key, note).end:
                furthest[key] = note
    return {_ENTRY: {key: note[1:] for key, note in furthest.items()}}


class Rewrites:
    def __init__(self, state: dict[str, Any], first_rows: Callable[[bytes], bytes], context: Context) -> None:
        self._notes: dict[bytes, tuple[Any, ...]] = state.setdefault(_ENTRY, {})
        self._first_rows = first_rows
        self._context = context

    def check(self, found: Found, location: str, content: Content) -> Note | None:
        """Raises `Rewritten` or `EarlierState`. Of a file with first rows, it returns a note that isn't kept yet."""
        key = xxh3_64_digest(os.fsencode(location))
        note = Note(key, *self._notes[key]) if key in self._notes else None
        if note and not _is_at(location, found):
            return None
        if note and content.seal and content.seal == note.seal:
            return note
        if note and not self._goes_on(note, content, found.path):
            note = None
        if note and note.end >= HEAD_BYTES:
            return note._replace(seal=content.seal)
        if not (rows := self._rows_of(content)):
            return None
        if note and note.is_read:
            return note._replace(first_rows=rows, seal=content.seal)
        end, fingerprint = content.text.newlines(content.head).rfind(b"\n") + 1, Fingerprint(content)
        version = xxh3_64_hexdigest(key + content.head)
        return Note(key, rows, version, False, end, fingerprint.marks(end), fingerprint.tail(end), content.seal)

    def note_progress(self, note: Note, claim: Claim | None, has_read: bool) -> Note:
        """Keeps the note, once a step through the file has gone well."""
        if claim and claim.end > (note.end if note.is_read else 0):
            note = note._replace(end=claim.end, marks=claim.marks, tail=claim.tail)
        if has_read and not note.is_read:
            note = note._replace(is_read=True)
            if word := self._word_of_failure(note):
                with suppress(OSError):
                    word.unlink()
        self._notes.pop(note.key, None)
        self._notes[note.key] = note[1:]
        if len(self._notes) > _MOST_FILES:
            del self._notes[next(iter(self._notes))]
        return note

    def note_failure(self, note: Note) -> None:
        """Tells the other tasks, if none of the file's rows has been read."""
        if not note.is_read and (word := self._word_of_failure(note)):
            with suppress(OSError):
                word.parent.mkdir(exist_ok=True)
                word.touch()

    def _goes_on(self, note: Note, content: Content, path: str) -> bool:
        """Whether the file begins with what is noted. If not, it raises unless the file can be read as a new one."""
        # An archive is looked through apart, so that its reading starts at the beginning.
        whole = content.anew() or content
        fingerprint = Fingerprint(whole)
        if fingerprint.begins_with(note.marks, note.end, note.tail):
            return True
        if not note.is_read and (word := self._word_of_failure(note)) and os.path.exists(word):
            return False
        if note.marks.startswith(fingerprint.marks(note.end)) and whole.reach(note.end) < note.end:
            rows = self._rows_of(content)
            if rows and note.first_rows.startswith(rows):
                raise EarlierState
        if note.first_rows in _hashes(whole.whole_lines(whole.read(0, _SEARCHED_BYTES))):
            raise self._rewritten(path)
        return False

    def _rows_of(self, content: Content) -> bytes:
        return _hashes(self._first_rows(content.whole_lines(content.head)))

    def _word_of_failure(self, note: Note) -> Path | None:
        folder = self._context.folder
        return folder / _FAILURES / note.version if folder else None

    def _rewritten(self, path: str) -> Rewritten:
        name = self._context.run_name
        anew = f"`waterspout forget {name}` drops all that is stored" if name else "start again"
        return Rewritten(
            f"{path} was written anew and still holds rows that have been read, which would count twice. "
            f"Leave only its header and its new rows in it. Or, to count from nothing, {anew}."
        )


def _is_at(location: str, found: Found) -> bool:
    """A follower reads on in a file that another has replaced."""
    with suppress(OSError):
        return os.path.samestat(os.stat(location), found.status)
    return False


def _hashes(lines: bytes) -> bytes:
    return b"".join(map(xxh3_64_digest, lines.split(b"\n")[:-1]))
