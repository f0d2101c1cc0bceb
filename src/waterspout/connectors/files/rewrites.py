"""Notices a file that was written anew around lines that have been read, as when a table is exported again.

Positions can't: to them it is a new file. And with another first line it falls to another task, so every task keeps
its own note of every such file.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest

from waterspout import WaterspoutError
from waterspout.connectors.files.claims import Claim
from waterspout.connectors.files.content import HEAD_BYTES, Content
from waterspout.connectors.files.fingerprint import Fingerprint
from waterspout.connectors.files.listing import Found

_SEARCHED_BYTES = 8 * 2**20
_MOST_FILES = 20_000


class Rewritten(WaterspoutError):
    """Reading the file would repeat lines."""


class _Seen(NamedTuple):
    first_rows: bytes
    """The hash of each, end to end."""
    end: int
    digest: bytes
    """Of the marks and the tail up to `end`."""
    seal: bytes | None


class Rewrites:
    """Its entry in `state` is keyed by the hash of an absolute path."""

    def __init__(self, state: dict[str, Any], first_rows: Callable[[bytes], bytes], run_name: str | None) -> None:
        self._seen: dict[bytes, tuple[Any, ...]] = state.setdefault("first_rows", {})
        self._first_rows = first_rows
        self._run_name = run_name

    def check(self, found: Found, location: str, content: Content) -> bytes | None:
        """Raises `Rewritten`, or takes note of the file. Returns the key for `note_progress`, if it has first rows."""
        key = xxh3_64_digest(os.fsencode(location))
        seen = _Seen(*self._seen[key]) if key in self._seen else None
        if seen and not _is_at(location, found):
            return None
        # An archive that has changed is looked through apart, so that its reading starts at the beginning.
        if seen and not (content.seal and content.seal == seen.seal):
            whole = content.anew() or content
            if _digest_of(whole, seen.end) != seen.digest:
                if seen.first_rows in _hashes(whole.whole_lines(whole.read(0, _SEARCHED_BYTES))):
                    raise self._rewritten(found.path)
                seen = None
        if not seen or seen.end < HEAD_BYTES:
            if not (rows := _hashes(self._first_rows(content.whole_lines(content.head)))):
                return None
            end = content.text.newlines(content.head).rfind(b"\n") + 1
            seen = _Seen(rows, end, _digest_of(content, end), None)
        self._seen.pop(key, None)
        self._seen[key] = tuple(seen._replace(seal=content.seal))
        if len(self._seen) > _MOST_FILES:
            del self._seen[next(iter(self._seen))]
        return key

    def note_progress(self, key: bytes, claim: Claim) -> None:
        if key in self._seen and (seen := _Seen(*self._seen[key])).end < claim.end:
            self._seen[key] = tuple(seen._replace(end=claim.end, digest=_digest(claim.marks, claim.tail)))

    def _rewritten(self, path: str) -> Rewritten:
        anew = f"`waterspout forget {self._run_name}` drops all that is stored" if self._run_name else "start again"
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


def _digest_of(content: Content, end: int) -> bytes:
    fingerprint = Fingerprint(content)
    return _digest(fingerprint.marks(end), fingerprint.tail(end))


def _digest(marks: bytes, tail: bytes | None) -> bytes:
    return xxh3_64_digest(marks + (tail or b""))
