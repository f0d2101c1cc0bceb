"""Reads nginx's `log_format` and Apache's `LogFormat`, as they stand in a config, into text and variables."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from waterspout import WaterspoutError

BUILT_IN = ("combined", "common", "vhost_combined")
"""Names that configs use for formats which are recognised anyway."""

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NGINX_DIRECTIVE = re.compile(r"(?:log_format\s+\S+\s+|\w+\s+(?='|escape=))?(?:escape=(\w+)\s+)?(.*?)\s*;?", re.DOTALL)
_NGINX_PIECE = re.compile(rf"{_QUOTED}|#.*|[^\s'\"]+", re.MULTILINE)
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_APACHE_DIRECTIVE = re.compile(rf"(?:LogFormat\s+|CustomLog\s+(?:{_QUOTED}|\S+)\s+)?({_QUOTED})(?:\s+[\w=!-]+)*", re.I)
_APACHE_VARIABLE = re.compile(r"%([!<>,\d]*)(?:\{([^}]*)\})?([<>]?)(\^t[io]|[A-Za-z%])")
_APACHE_NAMES = {
    "a": "client_ip",
    "h": "remote_addr",
    "l": "ident",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "query_string",
    "H": "server_protocol",
    "v": "server_name",
    "V": "host",
    "p": "server_port",
    "b": "bytes",
    "B": "bytes",
    "O": "bytes_sent",
}
_APACHE_PREFIXES = {"i": "http_", "C": "cookie_", "o": "sent_http_", "e": "env_", "n": "note_"}
_APACHE_EPOCHS = ("sec", "msec", "usec")
_STRFTIME_SHORTHANDS = {"%T": "%H:%M:%S", "%X": "%H:%M:%S", "%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%R": "%H:%M"}


class Variable(NamedTuple):
    name: str
    """As nginx calls it. A part of a time keeps its strftime code, such as %Y."""


class FormatString(NamedTuple):
    parts: tuple[str | Variable, ...]
    escapes: bool
    """Whether the server escapes the quotes within a value."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The variables' names, where all parts of a time make one column."""
        names = [part.name for part in self.parts if isinstance(part, Variable)]
        first = next((at for at, name in enumerate(names) if name.startswith("%")), None)
        return tuple("time" if at == first else name for at, name in enumerate(names) if at == first or name[0] != "%")


@lru_cache(maxsize=16)
def parse_format(config: str) -> FormatString:
    config = config.strip()
    if _NGINX_VARIABLE.search(config) and not re.match("LogFormat|CustomLog", config, re.I):
        parts, escapes = _nginx(config)
    else:
        parts, escapes = _apache(config), True
    if not any(isinstance(part, Variable) for part in parts):
        raise WaterspoutError(
            f"--format {config!r} has no variable, such as nginx's $remote_addr or Apache's %h. Give the server's "
            "format string, in single quotes so that the shell leaves it alone."
        )
    return FormatString(tuple(part for part in parts if part != ""), escapes)


def _nginx(config: str) -> tuple[list[str | Variable], bool]:
    directive = _NGINX_DIRECTIVE.fullmatch(config)
    assert directive
    escape, text = directive.groups()
    # A bare format may itself begin with a quoted variable, as in "$time_local" $status.
    if directive.start(2) or text.startswith("'") or re.fullmatch(_QUOTED, text):
        pieces = [piece for piece in _NGINX_PIECE.findall(text) if piece != ";" and not piece.startswith("#")]
        text = "".join(piece[1:-1] if piece[0] in "'\"" else piece for piece in pieces)
    parts: list[str | Variable] = []
    text, done = _unescaped(text), 0
    for variable in _NGINX_VARIABLE.finditer(text):
        parts += text[done : variable.start()], Variable(variable[1] or variable[2])
        done = variable.end()
    return [*parts, text[done:]], escape != "none"


def _apache(config: str) -> list[str | Variable]:
    config = re.sub(r"\\\r?\n", "", config)
    directive = _APACHE_DIRECTIVE.fullmatch(config)
    text, done = _unescaped(directive[1][1:-1] if directive else config), 0
    parts: list[str | Variable] = []
    for variable in _APACHE_VARIABLE.finditer(text):
        before, argument, after, letter = variable.groups()
        parts += text[done : variable.start()], *_apache_variable(letter, argument, ">" in before + after)
        done = variable.end()
    return [*parts, text[done:]]


def _apache_variable(letter: str, argument: str | None, is_final: bool) -> list[str | Variable]:
    if letter == "%":
        return ["%"]
    if letter == "t":
        return _apache_time(re.sub("^(?:begin|end)(?::|$)", "", argument or ""))
    if letter == "s":
        return [Variable("status" if is_final else "original_status")]
    if argument and letter in _APACHE_PREFIXES:
        return [Variable(_APACHE_PREFIXES[letter] + argument.lower().replace("-", "_"))]
    return [Variable("peer_addr" if argument == "c" else _APACHE_NAMES.get(letter, f"field_{letter}"))]


def _apache_time(spelling: str) -> list[str | Variable]:
    if not spelling:
        return ["[", Variable("time_local"), "]"]
    if spelling in _APACHE_EPOCHS or spelling == "%s":
        return [Variable("epoch")]
    if spelling.endswith("sec_frac"):
        return [Variable("%f")]
    spelling = re.sub("%[TXFDR]", lambda code: _STRFTIME_SHORTHANDS[code[0]], spelling)
    return [Variable(piece) if piece.startswith("%") else piece for piece in re.split("(%[A-Za-z])", spelling)]


def _unescaped(text: str) -> str:
    return re.sub(r"""\\(["'\\t])""", lambda escape: "\t" if escape[1] == "t" else escape[1], text)
