"""Finds the passwords that an app was given, and keeps them out of what is written about its run."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import quote, quote_plus, unquote

_NAME = re.compile(
    r"((?<![a-z])(pass|pw)|pass(word|wd|phrase)|pwd|secret|token|credentials?|authorization"
    r"|(api|access|account|secret|private)[-_.]?key)$",
    re.IGNORECASE,
)
_IN_URL = re.compile(r"://[^/:@\s]{0,256}:([^/\s]{1,1024})@")
# name=value, name='a value' or "name": "a value", as in a query, a connection string or JSON. It only looks ahead,
# since a value may hold more of them.
_SETTING = re.compile(r"""(?<![\w.-])(?=([\w.-]{1,64})(?:\s*=|["']\s*:)\s*(?:"([^"]+)"|'([^']+)'|([^\s&;]+)))""")
_LEAST_CHARACTERS = 4
"""Hiding a shorter one would garble the log, and give it away by that."""
_MOST_SETTING_CHARACTERS = 4096
_MOST_DEPTH = 8


def find_passwords(arguments: Sequence[str], config: Mapping[str, Any]) -> list[str]:
    """Those in URLs, and the values of flags and keys with names like `password`, `secret` or `token`."""
    flags = [{flag: value} for flag, value in pairwise(arguments) if flag.startswith("-")]
    flags += [dict([argument.split("=", 1)]) for argument in arguments if "=" in argument]
    found = {one for given in _within([*arguments, *flags, config], 0) for one in (given, unquote(given))}
    spellings = {spelling for one in found if len(one) >= _LEAST_CHARACTERS for spelling in _spellings(one)}
    return sorted(spellings, key=len, reverse=True)


def censored(text: str, passwords: Sequence[str]) -> str:
    for password in passwords:
        text = text.replace(password, "***")
    if "://" in text:
        text = _IN_URL.sub(lambda match: f"{text[match.start() : match.start(1)]}***@", text)
    return text


def _spellings(password: str) -> set[str]:
    """As messages quote it: in Python's notation, in JSON and in URLs."""
    data = password.encode(errors="backslashreplace")
    quoted = (repr(password), ascii(password), repr(data)[1:], json.dumps(password))
    return {password, *(text[1:-1] for text in quoted), quote(data), quote(data, safe=""), quote_plus(data)}


def _within(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) < _MOST_SETTING_CHARACTERS:
            yield from _IN_URL.findall(value)
            yield from ("".join(forms) for name, *forms in _SETTING.findall(value) if _NAME.search(name))
    elif isinstance(value, Mapping) and depth < _MOST_DEPTH:
        for name, part in value.items():
            if isinstance(part, str | bytes) and isinstance(name, str) and _NAME.search(name):
                yield part if isinstance(part, str) else part.decode(errors="replace")
            else:
                yield from _within(part, depth + 1)
    elif isinstance(value, list | tuple) and depth < _MOST_DEPTH:
        for part in value:
            yield from _within(part, depth + 1)
