"""What a spout reads: the files named to it, their rotations, and files handed to it while it runs."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from waterspout import WaterspoutError
from waterspout.connectors.files import listing
from waterspout.connectors.files.content import Content, DamagedArchive, Decoder, peeking
from waterspout.connectors.files.watch import Found

_INBOX = "handed-files"
_MOST_PATTERNS = 20_000


def existing_files(pattern: str) -> list[tuple[str, os.stat_result]]:
    if files := listing.files_of(pattern):
        return files
    raise WaterspoutError(f"No file matches {pattern}." if listing.is_glob(pattern) else f"No such file: {pattern}.")


def hand_over(run_folder: Path, patterns: Sequence[str]) -> list[str]:
    """Each file gets a link in the run's inbox, so that it is still known after a restart."""
    paths = [os.path.abspath(path) for pattern in patterns for path, _ in existing_files(pattern)]
    for path in paths:
        if listing.is_pipe(path):
            raise WaterspoutError(f"{path} is no regular file, so a running topology can't be handed it.")
        try:
            open(path, "rb").close()
        except OSError as error:
            raise listing.unreadable(path, error) from None
    inbox = run_folder / _INBOX
    inbox.mkdir(exist_ok=True)
    for link in inbox.iterdir():
        if not os.path.exists(link):
            link.unlink(missing_ok=True)
    for path in paths:
        with suppress(FileExistsError):
            (inbox / xxh3_64_hexdigest(os.fsencode(path))).symlink_to(path)
    return paths


class Inputs:
    """`passed_over` has, for each pattern ever read, the rotated files that were there already: they aren't input.

    Without it no rotated files are looked for.
    """

    def __init__(
        self,
        patterns: Sequence[str],
        decoder: Decoder,
        passed_over: dict[bytes, list[bytes]] | None,
        run_folder: Path | None,
        must_exist: bool,
    ) -> None:
        self._patterns = patterns
        self._decoder = decoder
        self._inbox = run_folder and run_folder / _INBOX
        self._files_of = existing_files if must_exist else listing.files_of
        self._follows_rotation = passed_over is not None
        self._passed_over = set() if passed_over is None else self._note_rotated_files(passed_over)

    def find(self) -> Iterator[Found]:
        named = [Found(*file) for pattern in self._patterns for file in self._files_of(pattern)]
        if self._follows_rotation:
            paths = {found.path for found in named}
            inodes = {(found.status.st_dev, found.status.st_ino) for found in named}
            rotated = [
                Found(path, status, origin)
                for path, origin, _ in listing.rotated_files(self._patterns)
                if path not in paths and (status := _regular(path)) and (status.st_dev, status.st_ino) not in inodes
            ]
            yield from sorted(rotated, key=lambda found: found.status.st_mtime_ns)
        yield from named
        if self._inbox and self._inbox.is_dir():
            for link in sorted(self._inbox.iterdir()):
                with suppress(OSError):
                    yield Found(os.readlink(link), link.stat(), is_handed=True)

    def is_passed_over(self, found: Found, content: Content | None = None) -> bool:
        if found.origin is None:
            return False
        return (xxh3_64_digest(content.head) if content else _outward_trait(found.status)) in self._passed_over

    def _note_rotated_files(self, passed_over: dict[bytes, list[bytes]]) -> set[bytes]:
        keys = {pattern: xxh3_64_digest(os.fsencode(os.path.abspath(pattern))) for pattern in self._patterns}
        new = [pattern for pattern, key in keys.items() if key not in passed_over]
        passed_over.update({key: passed_over.pop(key, []) for key in keys.values()})
        for path, _, pattern in listing.rotated_files(new):
            passed_over[keys[pattern]] += self._traits(path)
        for key in list(passed_over)[: -max(_MOST_PATTERNS, len(keys))]:
            del passed_over[key]
        return {trait for key in keys.values() for trait in passed_over[key]}

    def _traits(self, path: str) -> list[bytes]:
        with suppress(OSError, DamagedArchive), peeking(path, self._decoder) as content:
            return [xxh3_64_digest(content.head)]
        return [_outward_trait(status)] if (status := _regular(path)) else []


def _outward_trait(status: os.stat_result) -> bytes:
    """Stands in for the hash of the head where a file can't be read."""
    return xxh3_64_digest(f"{status.st_size} {status.st_mtime_ns}".encode())


def _regular(path: str) -> os.stat_result | None:
    status = listing.status_of(path)
    return status if status and stat.S_ISREG(status.st_mode) else None
