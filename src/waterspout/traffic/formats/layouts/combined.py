"""The common and combined formats, with whatever servers put before and after them.

Each line speaks for itself, so a file may mix the variants. Lines are split on the quote, which is several times
faster than one regular expression:

    [site] client ident user [time] "request" status bytes "referrer" "agent" extras
"""

from __future__ import annotations

import re

import polars as pl

from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts import WHOLE, Layout, pick
from waterspout.traffic.formats.lines import Lines, patched, per_distinct
from waterspout.traffic.formats.roles import assign_roles

_COLUMNS = ("remote_addr", "ident", "remote_user", "time_local", "request", "status", "bytes", "referer", "user_agent")
_OPTIONAL_COLUMNS = ("x_forwarded_for", "vhost")
_MOST_PIECES = 41

SIGNATURE = re.compile(r'[^"]{1,999} (?:"" )?\[[^\]"]{1,40}\] "(?:[^"\\]|\\.)*" (?:\d{3}|-) [\d-]')

_PLAIN_HEAD = r"^[^ ,\[\t]+ [^ ,\[]+ [^ \[]+ \[[0-9A-Za-z/: +-]{26}\] $"
_IP = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[?(?:[0-9A-Fa-f:]*::[0-9A-Fa-f:.]*|(?:[0-9A-Fa-f]+:){7}[0-9A-Fa-f]+)\]?)"
_ADDRESSES = rf"(?:unknown, ?)*{_IP}(?::[0-9]+)?(?:, ?[^ ,\"]+)*"
_SYSLOG = r"^(?:<[0-9]+>)?(?:[A-Z][a-z]{2} +[0-9]+ [0-9:]{8}|[0-9-]{10}T[^ ]+) [^ ]+ [^ ]+: "
_SITE = r"[0-9.]+:[0-9]+|[^ ,:]*[A-Za-z_][^ ,:]*(?::[0-9]+)?|\[[^ ]+\]:[0-9]+"
_WHO = (
    rf"^(?:(?P<vhost>{_SITE}) (?P<first>{_ADDRESSES}|[^ ,]+\.[^ ,]+|localhost)|(?P<ported>[^ ,:]*[A-Za-z]:[0-9]+) -"
    rf"|(?:- )?(?P<second>[^ ,\[]+(?:, ?[^ ,]+)*|\[[^ ]+))"
    rf"(?: {_ADDRESSES})? (?P<ident>[^ \[]+) (?P<remote_user>[^\[]+)$"
)
# A private address with a service's port is $upstream_addr, not a visitor.
_UPSTREAM = r"^(?:10|127|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9.]+:[0-9]{1,4}(?:,|$)"
_FORWARDED_NEXT = rf'^ "?({_ADDRESSES})[ "]'
_FORWARDED_LATER = rf'(?: "|(?i:forwarded.?for|xff)[=:]"?)({_IP}(?:, ?[^ ,"]+)*)(?:"| |$)'
_ANOTHER_LINE = r'\] "[^"]*" [0-9]{3} '

_HEAD, _REQUEST, _RESULT, _REFERRER, _GAP, _AGENT, _EXTRA = map(pl.col, "0123456")
_QUOTES, _HAS_AGENT = pl.col("quotes"), pl.col("has_agent")
_FIND_AGENT = (_QUOTES >= 6) & (_GAP == " ") & _RESULT.str.contains(r"^ [^ ]+ [^ ]+ $")


class Combined(Layout, frozen=True):
    name: str = "common or combined"
    columns: tuple[str, ...] = _COLUMNS + _OPTIONAL_COLUMNS

    verbatim_requests = True

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        roles, lines = assign_roles(self.columns, options), lines.unescaped()
        usual_pieces = lines[len(lines) // 2].count('"') + 1
        fields = _fields(lines, min(max(usual_pieces, 7), _MOST_PIECES) | 1)
        fields = patched(fields, fields["is_odd"], lambda rows: _fields(_without_empty_user(lines.take(rows))))
        if options.visitor or options.time:
            fields = fields.with_columns(_odd_heads(fields["head"]).select("ident", "remote_user"))
            fields = fields.with_columns(bytes=_RESULT.str.extract("^ [^ ]+ ([^ ]+)"))
        is_absent = {name: fields[name].null_count() == len(lines) for name in _OPTIONAL_COLUMNS}
        positions = {
            role: among
            for role, among in roles.positions.items()
            if role == "time" or not is_absent.get(self.columns[among[0]])
        }
        return fields.select(WHOLE, **pick(positions, lambda position: pl.col(self.columns[position])))


def _without_empty_user(lines: Lines) -> Lines:
    """Apache writes an empty user name as two quotes."""
    return Lines(lines.data.replace(b' "" [', b" - ["))


def _fields(lines: Lines, width: int = _MOST_PIECES) -> pl.DataFrame:
    """`is_odd` marks the lines that have more pieces than `width`, or a quote before the time."""
    pieces = lines.cells('"', width)
    # A missing piece looks like an empty one, so the quotes are counted by what the pieces leave of the line.
    quotes = lines.lengths - pieces.select(pl.sum_horizontal(pl.all().str.len_bytes())).to_series()
    pieces = pieces.with_columns(quotes=quotes).with_columns(has_agent=_FIND_AGENT)
    fields = pieces.select(
        head=_HEAD,
        request=_REQUEST,
        status=_RESULT.str.slice(1, 3),
        referer=pl.when(_HAS_AGENT).then(_REFERRER),
        user_agent=pl.when(_HAS_AGENT).then(_AGENT),
        is_odd=(width <= _QUOTES) | (_REQUEST == ""),
        has_extras=pl.when(_HAS_AGENT).then((_QUOTES > 6) | (_EXTRA != "")).otherwise(_QUOTES > 2),
        whole=_RESULT.str.contains(r"^ (?:[0-9]{3}|[-0]) (?:[0-9]+|-)(?:[ \t]|$)")
        & ((_QUOTES % 2 == 0) | (width <= _QUOTES)),
    ).with_columns(pieces["2"], x_forwarded_for=pl.lit(None, pl.String))
    extras = patched(
        fields.select(WHOLE, "x_forwarded_for"),
        fields["has_extras"] & fields[WHOLE],
        lambda rows: _extras(pieces[rows]),
    )
    return fields.with_columns(*extras, *_heads(fields["head"]))


def _heads(heads: pl.Series) -> pl.DataFrame:
    head = pl.col("head").str
    is_plain = heads.str.contains(_PLAIN_HEAD)
    plain = heads.to_frame().select(
        remote_addr=head.head(head.find(" ", literal=True)),
        time_local=head.slice(-28, 26),
        vhost=pl.lit(None, pl.String),
    )
    return patched(plain, ~is_plain, lambda rows: _odd_heads(heads.gather(rows)))


def _odd_heads(heads: pl.Series) -> pl.DataFrame:
    """A head that makes no sense gets no time, which rejects its line."""
    parts = heads.str.replace(_SYSLOG, "").str.strip_chars_start().str.splitn(" [", 2).struct.unnest()
    who, time = parts.get_columns()
    found = per_distinct(who, lambda distinct: distinct.str.extract_groups(_WHO).struct.unnest()).with_columns(
        time=time
    )
    time_local = pl.col("time").str.strip_suffix("] ")
    return found.select(
        "ident",
        "remote_user",
        remote_addr=pl.coalesce("first", "second", pl.lit("")),
        time_local=pl.when(pl.col("ident").is_not_null(), pl.col("time").str.ends_with("] ")).then(time_local),
        vhost=pl.coalesce("vhost", "ported"),
    )


def _extras(pieces: pl.DataFrame) -> pl.DataFrame:
    """Forwarded addresses follow the agent at once, or stand later in quotes or under a name that says so."""
    rest = pl.concat_str(pl.col(r"^(?:[6-9]|\d\d)$"), pl.lit(""), separator='"')
    if not pieces["has_agent"].all():
        after_bytes = _RESULT.str.replace("^ [^ \t]+ [^ \t]+", "")
        common_rest = pl.concat_str(after_bytes, _REFERRER, _GAP, _AGENT, rest, separator='"')
        rest = pl.when(_HAS_AGENT).then(rest).otherwise(common_rest)
    extras, following = pl.col("extras"), pl.col("following")
    found = pieces.select(extras=rest).with_columns(following=extras.str.extract(_FORWARDED_NEXT))
    return found.select(
        whole=extras.str.contains("^[ \t]") & ~extras.str.contains(_ANOTHER_LINE),
        x_forwarded_for=pl.coalesce(
            pl.when(~following.str.contains(_UPSTREAM)).then(following),
            pl.when(following.is_null() | following.str.contains(_UPSTREAM)).then(extras).str.extract(_FORWARDED_LATER),
        ),
    )
