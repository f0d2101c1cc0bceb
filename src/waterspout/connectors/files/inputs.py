"""What a spout reads: the files named to it, their rotations, and files handed to it while it runs."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from waterspout import WaterspoutError
from waterspout.connectors.files import listing
from waterspout.connectors.files.listing import Found
from waterspout.connectors.files.order import oldest_first

_INBOX = "handed-files"


def _working_folder() -> str:
    """Empty if it has been deleted."""
    with suppress(FileNotFoundError):
        return os.getcwd()
    return ""


@dataclass
class Inputs:
    patterns: Sequence[str]
    must_exist: bool
    with_rotated: bool
    run_folder: Path | None
    """Where files are handed over, if the spout takes any."""
    started_in: str = field(default_factory=_working_folder)

    def locate(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.started_in, path))

    def find(self) -> Iterator[Found]:
        files_of = listing.existing_files if self.must_exist else listing.files_of
        patterns = self._anchored_patterns()
        named = oldest_first([found for pattern in patterns for found in files_of(pattern)], set(patterns))
        if self.with_rotated:
            paths, inodes = {found.path for found in named}, {found.inode for found in named}
            beside = listing.unnamed_rotated_files(patterns)
            rotated = [found for found, _ in beside if found.path not in paths and found.inode not in inodes]
            yield from sorted(rotated, key=lambda found: found.status.st_mtime_ns)
        yield from named
        if self.run_folder and (inbox := self.run_folder / _INBOX).is_dir():
            for link in sorted(inbox.iterdir()):
                with suppress(OSError):
                    yield Found(os.readlink(link), link.stat(), handed_ns=link.lstat().st_mtime_ns)

    def paths(self) -> list[str]:
        return [found.path for found in self.find()]

    def _anchored_patterns(self) -> Sequence[str]:
        """A process stays in its working folder when that is moved or deleted, but the logs go to the new one."""
        if _working_folder() == self.started_in:
            return self.patterns
        return [os.path.join(glob.escape(self.started_in), pattern) for pattern in self.patterns]


def hand_over(run_folder: Path, patterns: Sequence[str]) -> list[str]:
    """Each file gets a link in the run's inbox, so that it is still known after a restart."""
    for pipe in filter(listing.is_pipe, patterns):
        name = "standard input" if pipe == "-" else f"the pipe {pipe}"
        raise WaterspoutError(f"A running topology can't be handed {name}. Save the lines to a file, and name that.")
    paths = [os.path.abspath(found.path) for pattern in patterns for found in listing.existing_files(pattern)]
    for path in paths:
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
        link = inbox / xxh3_64_hexdigest(os.fsencode(path))
        with suppress(FileExistsError):
            link.symlink_to(path)
        os.utime(link, follow_symlinks=False)
    return paths
