"""The common and combined formats, with whatever servers put before and after them.

Each line speaks for itself, so a file may mix the variants. Lines are split on the quote, which is several times
faster than one regular expression:

    [site] client ident user [time] "request" status bytes "referrer" "agent" extras
"""

from __future__ import annotations

import re

import polars as pl

from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.columns import assign_roles
from waterspout.traffic.formats.layout import WHOLE, Layout, pick
from waterspout.traffic.formats.lines import Lines, patched

_COLUMNS = ("remote_addr", "ident", "remote_user", "time_local", "request", "status", "bytes", "referer", "user_agent")
_OPTIONAL_COLUMNS = ("x_forwarded_for", "vhost")
_MOST_PIECES = 41

SIGNATURE = re.compile(r'[^"\[]+(?:\[\d+\]: [^"\[]+)?(?:"" )?\[[^\]"]+\] "(?:[^"\\]|\\.)*" (?:\d{3}|-) [\d-]')

_PLAIN_HEAD = r"^[^ ,\[\t]+ [^ ,\[]+ [^ \[]+ \[[0-9A-Za-z/: +-]{26}\] $"
_IP = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*\]?)"
_ADDRESSES = rf"(?:unknown, ?)*{_IP}(?::[0-9]+)?(?:, ?[^ ,\"]+)*"
_SYSLOG = r"^(?:<[0-9]+>)?(?:[A-Z][a-z]{2} +[0-9]+ [0-9:]{8}|[0-9-]{10}T[^ ]+) [^ ]+ [^ ]+: "
_SITE = r"[0-9.]+:[0-9]+|[^ ,:]*[A-Za-z_][^ ,:]*(?::[0-9]+)?|\[[^ ]+\]:[0-9]+"
_WHO = (
    rf"^(?:(?P<vhost>{_SITE}) (?P<first>{_ADDRESSES}|[^ ,]+\.[^ ,]+|localhost)|(?P<ported>[^ ,:]+:[0-9]+) -"
    rf"|(?:- )?(?P<second>[^ ,\[]+(?:, ?[^ ,]+)*|\[[^ ]+))(?: {_ADDRESSES})? (?P<ident>[^ \[]+) (?P<remote_user>[^\[]+)$"
)
# A private address with a service's port is $upstream_addr, not a visitor.
_UPSTREAM = r"^(?:10|127|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9.]+:[0-9]{1,4}(?:,|$)"
_FORWARDED_NEXT = rf'^ (?:"({_ADDRESSES})"|({_ADDRESSES})(?: |$))'
_FORWARDED_LATER = rf'(?: "|(?i:forwarded.?for|xff)[=:]"?)({_IP}(?:, ?[^ ,"]+)*)(?:"| |$)'


class Combined(Layout, frozen=True):
    name: str = "common or combined"
    columns: tuple[str, ...] = _COLUMNS + _OPTIONAL_COLUMNS

    verbatim_requests = True

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        roles = assign_roles(self.columns, options)
        lines = lines.unescaped()
        # Apache writes an empty user name as two quotes.
        fields = _fields(lines, width=min(max(lines[len(lines) // 2].count('"') + 1, 7), _MOST_PIECES) | 1)
        fields = patched(fields, fields["overflows"], lambda rows: _fields(_without_empty_user(lines.take(rows))))
        if options.visitor and self.columns[roles.positions["visitor"][0]] in ("ident", "remote_user"):
            fields = fields.with_columns(_odd_heads(fields["head"]).select("ident", "remote_user"))
        fields = (
            fields.with_columns(bytes=pl.col("result").str.extract("^ [^ ]+ ([^ ]+)")) if options.visitor else fields
        )
        positions = {
            role: among
            for role, among in roles.positions.items()
            if role not in ("forwarded", "site") or fields[self.columns[among[0]]].null_count() < fields.height
        }
        return fields.select(WHOLE, **pick(positions, lambda position: pl.col(self.columns[position])))


def _without_empty_user(lines: Lines) -> Lines:
    return Lines(lines.data.replace(b' "" [', b" - ["))


def _fields(lines: Lines, width: int = _MOST_PIECES) -> pl.DataFrame:
    """Lines with more pieces than `width`, or with a quote too early, are marked in `overflows`."""
    pieces = lines.cells('"', width)
    head, request, result, referrer, gap, agent, *extras = map(pl.col, pieces.columns)
    quotes = lines.lengths - pieces.select(pl.sum_horizontal(pl.all().str.len_bytes())).to_series()
    count = pl.col("quotes")
    has_agent = (count >= 6) & (gap == " ") & result.str.contains(r"^ [^ ]+ [^ ]+ $")
    ends_well = (extras[0] == "") & (count == 6) | extras[0].str.starts_with(" ") | extras[0].str.starts_with("\t")
    pieces = pieces.with_columns(quotes=quotes).with_columns(has_agent=has_agent)
    has_agent = pl.col("has_agent")
    fields = pieces.select(
        head=head,
        request=request,
        result=result,
        status=result.str.slice(1, 3),
        referer=pl.when(has_agent).then(referrer),
        user_agent=pl.when(has_agent).then(agent),
        x_forwarded_for=pl.lit(None, pl.String),
        overflows=(count >= width) | (request == "") & result.str.starts_with(" ["),
        whole=result.str.contains(r"^ (?:[0-9]{3}|-) (?:[0-9]+|-)(?:[ \t]|$)")
        & ((count % 2 == 0) | (count >= width))
        & (~has_agent | ends_well),
    )
    has_extras = pieces.select(
        pl.when(has_agent).then((count > 6) | (extras[0] != "")).otherwise(count > 2)
    ).to_series()
    if has_extras.any():
        after_bytes = pl.concat_str(result.str.replace("^ [^ ]+ [^ ]+", ""), referrer, gap, agent, separator='"')
        rest = pl.concat_str(*extras, separator='"')
        if not pieces["has_agent"].all():
            rest = pl.when(has_agent).then(rest).otherwise(pl.concat_str(after_bytes, rest, separator='"'))
        forwarded = patched(
            fields.select("x_forwarded_for"), has_extras, lambda rows: _forwarded(pieces[rows].select(rest).to_series())
        )
        fields = fields.with_columns(forwarded)
    return fields.with_columns(_heads(fields["head"]))


def _heads(heads: pl.Series) -> pl.DataFrame:
    head = pl.col("head").cast(pl.Binary).bin
    is_plain = heads.str.contains(_PLAIN_HEAD)
    plain = heads.to_frame().select(
        remote_addr=head.slice(0, pl.col("head").str.find(" ", literal=True)).cast(pl.String),
        time_local=head.slice(-28, 26).cast(pl.String, strict=False),
        vhost=pl.lit(None, pl.String),
    )
    return patched(plain, ~is_plain, lambda rows: _odd_heads(heads.gather(rows)))


def _odd_heads(heads: pl.Series) -> pl.DataFrame:
    """A head that makes no sense gets no time, which rejects its line."""
    parts = heads.str.replace(_SYSLOG, "").str.strip_chars_start().str.splitn(" [", 2).struct.unnest()
    who, time = parts.get_columns()
    distinct = who.unique().alias("who")
    known = distinct.str.extract_groups(_WHO).struct.unnest().with_columns(distinct)
    found = who.to_frame("who").join(known, on="who", how="left", maintain_order="left").with_columns(time=time)
    time_local = pl.col("time").str.strip_suffix("] ")
    return found.select(
        "ident",
        "remote_user",
        remote_addr=pl.coalesce("first", "second", pl.lit("")),
        time_local=pl.when(pl.col("ident").is_not_null(), pl.col("time").str.ends_with("] ")).then(time_local),
        vhost=pl.coalesce("vhost", "ported"),
    )


def _forwarded(extras: pl.Series) -> pl.DataFrame:
    """Addresses that follow the agent at once, or stand later in quotes or under a name that says what they are."""
    extra = pl.col("extras")
    following = pl.coalesce(extra.str.extract_groups(_FORWARDED_NEXT).struct.unnest())
    found = extras.to_frame("extras").with_columns(extra.str.strip_chars_end('"') + '"').select(extra, next=following)
    return found.select(
        x_forwarded_for=pl.coalesce(
            pl.when(~pl.col("next").str.contains(_UPSTREAM)).then("next"), extra.str.extract(_FORWARDED_LATER)
        )
    )
