"""What a spout reads: the files named to it, their rotations, and files handed to it while it runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from waterspout import WaterspoutError
from waterspout.connectors.files import listing
from waterspout.connectors.files.listing import Found

_INBOX = "handed-files"


@dataclass
class Inputs:
    patterns: Sequence[str]
    must_exist: bool
    with_rotated: bool
    run_folder: Path | None
    """Where files are handed over, if the spout takes any."""

    def find(self) -> Iterator[Found]:
        files_of = listing.existing_files if self.must_exist else listing.files_of
        named = [found for pattern in self.patterns for found in files_of(pattern)]
        if self.with_rotated:
            paths, inodes = {found.path for found in named}, {found.inode for found in named}
            beside = listing.unnamed_rotated_files(self.patterns)
            rotated = [found for found, _ in beside if found.path not in paths and found.inode not in inodes]
            yield from sorted(rotated, key=lambda found: found.status.st_mtime_ns)
        yield from named
        if self.run_folder and (inbox := self.run_folder / _INBOX).is_dir():
            for link in sorted(inbox.iterdir()):
                with suppress(OSError):
                    yield Found(os.readlink(link), link.stat(), is_handed=True)

    def paths(self) -> list[str]:
        return [found.path for found in self.find()]


def hand_over(run_folder: Path, patterns: Sequence[str]) -> list[str]:
    """Each file gets a link in the run's inbox, so that it is still known after a restart."""
    paths = [os.path.abspath(found.path) for pattern in patterns for found in listing.existing_files(pattern)]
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
