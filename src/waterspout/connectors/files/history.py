"""Tells the rotated files that were there before a run first read their log. They are history, and no input.

It is settled once for each path or glob, by names alone, so that all tasks agree. After that, such a file is known
by a trait that survives further rotation.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from xxhash import xxh3_64_digest

from waterspout.connectors.files import listing
from waterspout.connectors.files.content import Content, DamagedArchive, Decoder, peeking
from waterspout.connectors.files.listing import Found

_MOST_PATTERNS = 20_000


class History:
    """Its two entries in `state` are keyed by the hash of an absolute pattern."""

    def __init__(self, patterns: Sequence[str], state: dict[str, Any], decoder: Decoder) -> None:
        self._decoder = decoder
        self._passed_over: dict[bytes, list[bytes]] = state["passed_over"]
        self._patterns: dict[bytes, str] = state.setdefault("patterns", {})
        in_use = {xxh3_64_digest(os.fsencode(os.path.abspath(pattern))): pattern for pattern in patterns}
        new = {pattern: key for key, pattern in in_use.items() if key not in self._passed_over}
        self._passed_over |= {key: self._passed_over.pop(key, []) for key in in_use}
        if new:
            earlier = [pattern for pattern in in_use.values() if pattern not in new]
            self._settle(new, earlier + self._locate(self._patterns.keys() - in_use, new))
        self._patterns |= {key: os.path.abspath(pattern) for key, pattern in in_use.items()}
        for key in list(self._passed_over)[: -max(_MOST_PATTERNS, len(in_use))]:
            del self._passed_over[key]
            self._patterns.pop(key, None)
        self._traits = {trait for key in in_use for trait in self._passed_over[key]}

    def includes(self, found: Found, content: Content | None = None) -> bool:
        """Whether this rotated file is history. Without `content`, it knows only those that couldn't be read."""
        return (xxh3_64_digest(content.head) if content else _outward_trait(found)) in self._traits

    def _settle(self, new: dict[str, bytes], earlier: list[str]) -> None:
        """A new pattern's rotated files are history, except those that were input under an earlier pattern."""
        if rotated := list(listing.unnamed_rotated_files(new)):
            covered = {found.inode for found, _ in listing.rotated_files(earlier)}
            earlier_traits = {trait for traits in self._passed_over.values() for trait in traits}
            for found, pattern in rotated:
                if (trait := self._trait(found)) in earlier_traits or found.inode not in covered:
                    self._passed_over[new[pattern]].append(trait)

    def _locate(self, keys: Iterable[bytes], new: Iterable[str]) -> list[str]:
        """These earlier patterns. A folder that is gone may have moved, so it stands once for the new ones' folders."""
        patterns, moved_names, exists = [], set(), cache(listing.folders_of)
        for key in keys:
            if exists(os.path.dirname(self._patterns[key])):
                patterns.append(self._patterns[key])
            else:
                moved_names.add(os.path.basename(self._patterns.pop(key)))
        new_folders = set(map(os.path.dirname, new))
        return patterns + [os.path.join(folder, name) for folder in new_folders for name in moved_names]

    def _trait(self, found: Found) -> bytes:
        with suppress(OSError, DamagedArchive), peeking(found.path, self._decoder) as content:
            return xxh3_64_digest(content.head)
        return _outward_trait(found)


def _outward_trait(found: Found) -> bytes:
    """Stands in for the hash of the head where a file can't be read."""
    return xxh3_64_digest(f"{found.status.st_size} {found.status.st_mtime_ns}".encode())
