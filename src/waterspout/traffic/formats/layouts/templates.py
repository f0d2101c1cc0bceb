"""Lines that follow a format string: the user's own, or one of those that describe AWS's logs."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from waterspout.traffic.columns import patched
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.format_strings import FormatString, Variable, parse_format
from waterspout.traffic.formats.layouts import WHOLE, Layout, pick
from waterspout.traffic.formats.lines import Lines
from waterspout.traffic.formats.roles import assign_roles, role_of

_LOAD_BALANCER = (
    "$time_iso8601 $elb $client:$client_port $target $request_processing_time $target_processing_time "
    '$response_processing_time $elb_status_code $target_status_code $received_bytes $sent_bytes "$request"'
)
_S3 = (
    '$bucket_owner $bucket [$time_local] $remote_ip $requester $request_id $operation $key "$request" '
    '$http_status $error_code $bytes_sent $object_size $total_time $turn_around_time "$referer" "$user_agent"'
)
_AWS_FORMATS = {
    "AWS ALB": f'$type {_LOAD_BALANCER} "$user_agent"',
    "AWS ELB": f'{_LOAD_BALANCER} "$user_agent"',
    "AWS S3": f"escape=none '{_S3}'",
}
_LOAD_BALANCER_SIGNATURE = r'\d{4}-\d\d-\d\dT\S+Z \S+ \S+:\d+ \S+ (?:[-.\d]+ ){7}"'
AWS_SIGNATURES = {
    "AWS ALB": re.compile(rf"\w+ {_LOAD_BALANCER_SIGNATURE}"),
    "AWS ELB": re.compile(_LOAD_BALANCER_SIGNATURE),
    "AWS S3": re.compile(r'\S+ \S+ \[[^\]]{26}\] \S+ \S+ \S+ [A-Z0-9]+\.\S+ \S+ ["-]'),
}
# S3 leaves out the quotes of an empty field.
_S3_BARE_DASHES = re.compile(rb'(\] (?:\S+ ){5})(?:-|("[^"]*"))( (?:\S+ ){6})(?:-|(".*?")) (?:-|(".*"))(?= |$)')

_OWN_PATTERNS = {"time_local": "[^ ]+ [-+][0-9]{4}", "is_args": r"\??", "%z": "[-+][0-9:]{4,5}", "%Y": "[0-9]{4}"}
_OWN_PATTERNS |= dict.fromkeys(["%y", "%m", "%d", "%H", "%I", "%M", "%S"], "[0-9]{2}")
_OWN_PATTERNS |= dict.fromkeys(["%a", "%A", "%b", "%B", "%h", "%p", "%Z"], "[A-Za-z]+")
_OWN_PATTERNS |= {"%e": "[ 0-9][0-9]", "%f": "[0-9]+"}
_TIME_PARTS = [("", "Yy"), ("-", "mbBh"), ("-", "de"), (" ", "HI"), (":", "M"), (":", "S"), (" ", "p"), (" ", "zZ")]


class Template(Layout, frozen=True):
    """Lines may go on after the format's last field, as AWS adds new ones there."""

    format: str

    @classmethod
    def of(cls, name: str, format: str | None = None) -> Template:
        format = format or _AWS_FORMATS[name]
        return cls(name, parse_format(format).columns, format)

    @property
    def verbatim_requests(self) -> bool:  # type: ignore[override]
        return self.name not in _AWS_FORMATS

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        roles, format = assign_roles(self.columns, options), parse_format(self.format)
        patterns = _compile(format, tuple(roles.used()))
        lines = lines.unescaped() if format.escapes else lines
        groups = lines.texts.str.extract_groups(patterns.strict).struct.unnest()
        groups = patched(
            groups,
            groups[WHOLE].is_null(),
            lambda rows: self._mended(lines.take(rows)).texts.str.extract_groups(patterns.lenient).struct.unnest(),
        )
        return groups.select(pl.col(WHOLE).is_not_null(), **pick(roles.positions, patterns.columns.__getitem__))

    def _mended(self, odd: Lines) -> Lines:
        if self.name == "AWS S3":
            return odd.mended(range(len(odd)), lambda line: _S3_BARE_DASHES.sub(_quote_dashes, line[:16_384], count=1))
        if self.name == "AWS ELB":
            # Its first logs ended with the request.
            return odd.mended(range(len(odd)), lambda line: line + b' "-"' if line.count(b'"') == 2 else line)
        return odd


def _quote_dashes(match: re.Match[bytes]) -> bytes:
    return b"%s%s%s%s %s" % match.groups(b'"-"')


class _Patterns(NamedTuple):
    strict: str
    """Never has to look back, which Polars runs several times faster."""
    lenient: str
    """Lets a value hold the character that ends it."""
    columns: dict[int, pl.Expr]


@lru_cache(maxsize=16)
def _compile(format: FormatString, used: tuple[int, ...]) -> _Patterns:
    strict = lenient = f"^(?P<{WHOLE}>)"
    columns: dict[int, pl.Expr] = {}
    time_parts: dict[str, pl.Expr] = {}
    parts, position, time_position = list(format.parts), -1, None
    for at, part in enumerate(parts):
        if isinstance(part, str):
            strict, lenient = (pattern + pl.escape_regex(part) for pattern in (strict, lenient))
            continue
        group, is_time_part = f"g{at}", part.name.startswith("%")
        if not (is_time_part and time_parts):
            position += 1
        column = pl.col(group)
        following = parts[at + 1 :]
        if is_time_part:
            time_position = position if time_position is None else time_position
            time_parts.setdefault(part.name[1], column.str.strip_chars())
        elif role_of(part.name) == "client" and following[:1] == [":"] and "port" in repr(following[1:2]):
            # An IPv6 address has colons too, so take it together with the port.
            parts[at + 1], column = "", column.str.replace(":[0-9]*$", "")
            following = following[2:]
        columns[position] = columns.get(position, column)
        is_port_taken = at > 0 and parts[at - 1] == ""
        exact, loose = ("", "") if is_port_taken else _value_patterns(part.name, following, format.escapes)
        opening = f"(?P<{group}>" if is_time_part or position in used else "(?:"
        strict, lenient = f"{strict}{opening}{exact})", f"{lenient}{opening}{loose})"
    if time_position is not None:
        columns[time_position] = _joined_time(time_parts)
    return _Patterns(strict + "(?:[ \t]|$)", lenient + "(?:[ \t]|$)", columns)


def _value_patterns(name: str, following: list[str | Variable], escapes: bool) -> tuple[str, str]:
    """What a variable's value looks like, strictly and leniently, given what comes after it."""
    role = role_of(name)
    if name in _OWN_PATTERNS:
        return _OWN_PATTERNS[name], _OWN_PATTERNS[name]
    if role == "status":
        return "[0-9]{3}|-", "[0-9]{1,3}|-|"
    stop = next((part[0] for part in following if isinstance(part, str)), None)
    if stop is None and not following:
        return (".*", ".*") if role in ("agent", "request", "forwarded", "referrer") else ("[^ \t]*", ".*")
    stops = pl.escape_regex(stop or " ")
    if isinstance(following[0], Variable):
        stops += "/" if role_of(following[0].name) in ("target", "path") else "?"
    exact = f"[^{stops}]*"
    if stop == '"':
        return exact, exact if escapes or role not in ("agent", "referrer") else ".*?"
    if stop in (" ", ",") and (role == "forwarded" or name.startswith("upstream_")):
        return "[^ ,]*(?:, ?[^ ,]+)*" if stop == " " else "[^,]*", ".*?"
    if stop == " " and role == "request":
        return "[^ ]+ [^ ]+ [^ ]+", ".*?"
    may_hold_stop = role in ("agent", "referrer", "target", "path", "query", "time") or re.search(
        "user|^http_|^cookie_", name
    )
    return exact, ".*?" if may_hold_stop and isinstance(following[0], str) else exact


def _joined_time(parts: dict[str, pl.Expr]) -> pl.Expr:
    """The parts of a strftime spelling, in an order that can't be misread."""
    pieces: list[pl.Expr] = []
    for separator, codes in _TIME_PARTS:
        if code := next((code for code in codes if code in parts), None):
            pieces += pl.lit("20" if code == "y" else separator), parts[code].str.zfill(2 if code == "e" else 0)
    return pl.concat_str(pieces or list(parts.values()))
