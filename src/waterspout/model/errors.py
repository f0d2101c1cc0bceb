"""The errors that users meet. Each message names the cause and, where one is known, the fix."""

from collections.abc import Iterable


class WaterspoutError(Exception):
    """A problem whose message says it all, so it is shown without a traceback."""


class TopologyError(WaterspoutError, ValueError):
    """A topology is wired wrongly."""


class StateError(WaterspoutError):
    """Kept state is damaged, or can't be carried over to this topology."""


class RunError(WaterspoutError):
    """A run stopped before its end."""


class Failed(Exception):
    """Raise this in `execute` to fail the input. Its spout hears `fail`; an untracked tuple is dead-lettered."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them all."""
    from difflib import get_close_matches

    names = list(known)
    by_folded = {name.casefold(): name for name in names}
    if near := get_close_matches(str(wrong).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    return f"There are: {', '.join(map(repr, names))}." if names else "There are none."
