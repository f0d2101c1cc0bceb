"""The common and combined formats, with whatever servers put before and after them.

Each line speaks for itself, so a file may mix the variants. Lines are split on the quote, which is several times
faster than one regular expression:

    [prefix] [site] client ident user [time] "request" status bytes "referrer" "agent" extras
    head                                      request  result        referrer gap agent
"""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from waterspout.traffic.columns import Column, nulls, patched, per_distinct, where
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts import WHOLE, Layout
from waterspout.traffic.formats.layouts.heads import ADDRESSES, IP, read_heads, read_odd_heads
from waterspout.traffic.formats.lines import Lines
from waterspout.traffic.formats.roles import assign_roles

_COLUMNS = ("remote_addr", "ident", "remote_user", "time_local", "request", "status", "bytes", "referer", "user_agent")
_OPTIONAL_COLUMNS = ("x_forwarded_for", "vhost")

SIGNATURE = re.compile(r'[^"]{1,999} (?:"" )?\[[^\]"]{1,40}\] "(?:[^"\\]++|\\.)*+" (?:\d{3}|-) [\d-]')

_PIECES = ("head", "request", "result", "referrer", "gap", "agent")
_USUAL_RESULT = r"^ [0-9]{3} (?:[0-9]+|-) ?$"
_SOUND_RESULT = r"^ (?:[0-9]{3}|[-0]) (?:[0-9]+|-)(?:[ \t]|$)"

# A private address with a service's port is $upstream_addr, not a visitor.
_UPSTREAM = r"^(?:10|127|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9.]+:[0-9]{1,4}(?:,|$)"
_FORWARDED_NEXT = rf'^ "?({ADDRESSES})(?:[ "]|$)'
_FORWARDED_LATER = rf'(?: "|(?i:forwarded.?for|xff)[=:]"?)({IP}(?:, ?[^ ,"]+)*)(?:"| |$)'
_SOUND_EXTRAS = r'^[ \t][^"]*(?:"[^"]*"[^"]*)*$'
_ANOTHER_LINE = r'\] "[^"]*" [0-9]{3} '


class Combined(Layout, frozen=True):
    name: str = "common or combined"
    columns: tuple[str, ...] = _COLUMNS + _OPTIONAL_COLUMNS

    verbatim_requests = True

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        names = {role: self.columns[at] for role, (at,) in assign_roles(self.columns, options).positions.items()}
        fields = _fields(lines.unescaped(), every_column=bool(options.visitor or options.time))

        def is_recorded(name: str) -> bool:
            return name not in _OPTIONAL_COLUMNS or fields[name].count() > 0

        return pl.DataFrame(
            {WHOLE: fields[WHOLE] & fields["remote_addr"].is_not_null()}
            | {role: fields[name] for role, name in names.items() if role == "time" or is_recorded(name)}
        )


def _fields(lines: Lines, *, every_column: bool) -> dict[str, pl.Series]:
    pieces, quotes = _pieces(lines)
    if len(doubled := np.flatnonzero((quotes[1] == quotes[0] + 1) & (quotes[2] < lines.ends))):
        # Apache writes an empty user name as two quotes.
        lines = lines.mended(doubled, lambda line: line.replace(b' "" [', b" - ["))
        pieces, quotes = _pieces(lines)
    is_sound, is_bare = _judged(pieces["result"])
    is_spaced = (lines.bytes_at(quotes[2] - 1) == ord(" ")) & (pieces["gap"] == " ").to_numpy()
    has_agent = is_bare & is_spaced & (quotes[5] < lines.ends)
    has_extras = np.where(has_agent, quotes[5] + 1, quotes[2]) < lines.ends

    def read_extras(rows: Column) -> pl.DataFrame:
        extras = lines.cut(np.where(has_agent, quotes[5], quotes[1])[rows] + 1, lines.ends[rows]).to_frame("extras")
        without_result = pl.col("extras").str.replace('^ [^ \t]+ [^ \t"]+', "")
        after_result = patched(extras, ~has_agent[rows], lambda common: extras[common].select(without_result))
        return per_distinct(after_result["extras"], _extras)

    plain = pl.DataFrame({WHOLE: is_sound, "x_forwarded_for": nulls(len(lines))})
    fields = {
        "request": pieces["request"],
        "status": pieces["result"].str.slice(1, 3),
        "referer": where(has_agent, pieces["referrer"]),
        "user_agent": where(has_agent, pieces["agent"]),
        **read_heads(pieces["head"]).to_dict(),
        **patched(plain, has_extras & is_sound, read_extras).to_dict(),
    }
    if every_column:
        fields |= read_odd_heads(pieces["head"]).select("ident", "remote_user").to_dict()
        fields["bytes"] = pieces["result"].str.extract("^ [^ ]+ ([^ ]+)")
    return fields


def _pieces(lines: Lines) -> tuple[dict[str, pl.Series], list[Column]]:
    """Also where the quote after each piece is. If it is missing, that is at the line's end or beyond."""
    pieces = dict(zip(_PIECES, lines.cells('"', len(_PIECES)), strict=True))
    quotes = [lines.starts - 1]
    for piece in pieces.values():
        quotes.append(quotes[-1] + 1 + piece.str.len_bytes().to_numpy())
    return pieces, quotes[1:]


def _judged(results: pl.Series) -> list[Column]:
    """Whether each begins with a status and a size, and whether it has nothing more."""

    def careful(rows: Column) -> pl.DataFrame:
        odd = results.gather(rows).str
        return pl.DataFrame({"sound": odd.contains(_SOUND_RESULT), "bare": odd.contains("^ [^ ]+ [^ ]+ ?$")})

    is_usual = results.str.contains(_USUAL_RESULT)
    verdicts = patched(pl.DataFrame({"sound": is_usual, "bare": is_usual}), ~is_usual, careful)
    return [column.to_numpy() for column in verdicts]


def _extras(texts: pl.Series) -> pl.DataFrame:
    """Forwarded addresses follow the agent at once, or stand later in quotes or under a name that says so."""
    extras, following = pl.col("extras"), pl.col("following")
    found = texts.to_frame("extras").with_columns(following=extras.str.extract(_FORWARDED_NEXT))
    return found.select(
        whole=extras.str.contains(_SOUND_EXTRAS) & ~extras.str.contains(_ANOTHER_LINE),
        x_forwarded_for=pl.coalesce(
            pl.when(~following.str.contains(_UPSTREAM)).then(following),
            pl.when(following.is_null() | following.str.contains(_UPSTREAM)).then(extras).str.extract(_FORWARDED_LATER),
        ),
    )
