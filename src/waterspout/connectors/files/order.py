"""Puts the rotations of a log oldest first. Names alone decide, since copying resets times."""

import os
import re
from collections.abc import Container, Sequence

from waterspout.connectors.files import listing
from waterspout.connectors.files.listing import Found

# A longer number is a date, and one with leading zeros is a part of a split file.
_COUNTER = re.compile(r"\.(0|[1-9]\d{0,2})(?:\.[a-z]\w+)?")
_PUNCTUATION = re.compile(r"[\W_]")


def oldest_first(files: Sequence[Found], named: Container[str]) -> list[Found]:
    """Each log's files swap places among themselves. Those `named` one by one do so only if a shell seems to have."""
    by_path = {found.path: found for found in files}
    paths = list(by_path)
    places_by_log: dict[str, list[int]] = {}
    for place, path in enumerate(paths):
        log = next((base for base in listing.bases_of(path) if base in by_path or base.endswith("log")), path)
        places_by_log.setdefault(log, []).append(place)
    for log, places in places_by_log.items():
        if len(places) == 1:
            continue
        given = [paths[place] for place in places]
        if not all(path in named for path in given) or _is_sorted_by_name(given):
            for place, path in zip(places, sorted(given, key=lambda path: _recency(path[len(log) :])), strict=True):
                paths[place] = path
    return [by_path[path] for path in paths]


def _is_sorted_by_name(paths: list[str]) -> bool:
    """Some locales pass over punctuation."""
    return paths in (sorted(paths), sorted(paths, key=lambda path: _PUNCTUATION.sub("", os.path.basename(path))))


def _recency(suffix: str) -> tuple[bool, int, str]:
    counter = _COUNTER.fullmatch(suffix)
    return not suffix, -int(counter[1]) if counter else 0, suffix
