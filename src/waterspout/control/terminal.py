"""Keeps text from tuples and logs from steering a terminal."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """The text with control characters, but for tab and newline, written as escapes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def encodable(text: str, encoding: str) -> str:
    return text.encode(encoding, "backslashreplace").decode(encoding)
