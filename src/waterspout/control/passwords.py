"""Finds the passwords that an app was given, and keeps them out of its logs and status."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

_NAME = re.compile(
    r"((?<![a-z])pass|pass(word|wd|phrase)|pwd|secret|token|credentials?|(api|access|secret|private)[-_.]?key)$", re.I
)
_IN_URL = re.compile(r"://[^/:@\s]{0,256}:([^/\s]{1,1024})@")
_SETTING = re.compile(r"([\w.-]{1,64})=([^\s&;]+)")
_LEAST_CHARACTERS = 4
"""Hiding a shorter one would garble the log, and give it away by that."""
_MOST_DEPTH = 8


def find_passwords(arguments: Sequence[str], config: Mapping[str, Any]) -> list[str]:
    """Those in URLs, and the values of flags and keys with names like `password`, `secret` or `token`."""
    flags = [{flag: value} for flag, value in pairwise(arguments) if flag.startswith("-")]
    flags += [dict([argument.split("=", 1)]) for argument in arguments if "=" in argument]
    found = {form for one in _within([*arguments, *flags, config], 0) for form in (one, unquote(one), repr(one)[1:-1])}
    return sorted((one for one in found if len(one) >= _LEAST_CHARACTERS), key=len, reverse=True)


def censored(text: str, passwords: Sequence[str]) -> str:
    for password in passwords:
        text = text.replace(password, "***")
    if "://" in text:
        text = _IN_URL.sub(lambda match: f"{text[match.start() : match.start(1)]}***@", text)
    return text


def _within(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) < 4096:
            yield from _IN_URL.findall(value)
            yield from (secret for name, secret in _SETTING.findall(value) if _NAME.search(name))
    elif isinstance(value, Mapping) and depth < _MOST_DEPTH:
        for name, part in value.items():
            if isinstance(part, str):
                yield from [part] if isinstance(name, str) and _NAME.search(name) else _within(part, depth)
            else:
                yield from _within(part, depth + 1)
    elif isinstance(value, list | tuple) and depth < _MOST_DEPTH:
        for part in value:
            yield from _within(part, depth + 1)
