"""From the texts that a layout has cut out to the typed, tidy columns of a hit. It is the same for every format."""

from __future__ import annotations

import re
from collections.abc import Callable
from urllib.parse import unquote

import polars as pl

from waterspout.traffic.columns import Column, holding, patched, where
from waterspout.traffic.formats.layouts import Layout
from waterspout.traffic.formats.roles import Roles, plain

UNREADABLE = -1

_NO_VISITOR = ["", "-", "null", "NULL", "\\N"]
_SPACES = " \t\xa0\u200b\ufeff"
_GET = pl.Series(["GET"])
_METHODS = ["GET", "POST", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"]
_REQUEST = r"^(?:(?P<method>[A-Z][A-Z_-]*) +)?(?P<target>(?:/|\*|[^ ]+[.:][^ ]).*?|/|\*)(?: +HTTP/[0-9.]+)? *$"
_URL = r"^[A-Za-z][A-Za-z0-9+]*://(?P<site>[^/?#]*)(?P<target>.*)$"
_ADDRESS = r"^(?:::ffff:)?([0-9.]+)(?::[0-9]+)?$|^\[(?:::ffff:)?([^\]]*)\](?::[0-9]+)?$|^([^:]*):[0-9]+$"


def time_texts(cells: pl.DataFrame) -> pl.Series:
    if "date" not in cells:
        return cells["time"]
    date, time = pl.col("date"), pl.col("time")
    joined = pl.concat_str(date.str.strip_suffix(" 00:00:00"), time, separator=" ")
    return cells.select(pl.when(time.str.contains("^ *[0-9]{1,2}:")).then(joined).otherwise(time)).to_series()


def make_hits(cells: pl.DataFrame, times: pl.DataFrame, layout: Layout, roles: Roles) -> pl.DataFrame:
    """The columns of `HIT_FIELDS`, from cells whose status has been read."""
    cells = _with_target(cells, layout)

    def tidy(role: str, how: Callable[[pl.Series], pl.Series] = pl.Series.clone) -> pl.Series | pl.Expr:
        return how(cells[role]) if role in cells else pl.lit(None, pl.Int64 if role == "status" else pl.String)

    is_w3c_agent = any(plain(name) == "csuseragent" for name in layout.columns)
    return times.with_columns(
        tracking=pl.lit(roles.tracking),
        visitor=tidy("visitor", _visitors),
        client=_clients(cells),
        agent=tidy("agent", (lambda agents: _tidy_each(agents, _w3c_agent)) if is_w3c_agent else _without_dash),
        method=tidy("method"),
        target=tidy("target"),
        status=tidy("status"),
        referrer=tidy("referrer", _without_dash),
        site=tidy("site", lambda sites: _tidy_each(sites, _site)),
    )


def _with_target(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Gather `method`, `target` and `site` from wherever the log has them."""
    methods = [_tidy_each(cells["method"], lambda method: method.strip(" -").upper())] if "method" in cells else []
    targets = [cells["target"]] if "target" in cells else []
    if "request" in cells:
        method, requested = _requests(cells["request"])
        methods.append(method.fill_null("") if layout.verbatim_requests else method)
        targets.append(requested)
    if "path" in cells:
        targets.append(cells["path"])
    if methods:
        cells = cells.with_columns(method=pl.coalesce(methods))
    if not targets:
        return cells
    found = cells.select(target=pl.coalesce(targets), site=pl.lit(None, pl.String))
    found = patched(found, ~found["target"].str.starts_with("/"), lambda rows: _urls(found["target"].gather(rows)))
    cells = cells.with_columns(found["target"])
    if not layout.verbatim_requests and found["site"].null_count() < found.height:
        cells = cells.with_columns(site=pl.coalesce("site", found["site"]) if "site" in cells else found["site"])
    target, query = pl.col("target"), pl.col("query").str.strip_prefix("?")
    if "query" in cells:
        is_apart = (query != "") & (query != "-") & ~target.str.contains("?", literal=True)
        cells = cells.with_columns(pl.when(is_apart).then(target + "?" + query).otherwise(target).alias("target"))
    if "x-edge-location" in layout.columns:
        # CloudFront percent-encodes what the client had already encoded.
        cells = cells.with_columns(pl.col("^(target|referrer)$").str.replace_all("%25", "%", literal=True))
    return cells


def _requests(requests: pl.Series) -> list[pl.Series]:
    """Method and target. Most are a GET, whose target is at known distances from both ends."""
    targets = requests.str.slice(len("GET ")).str.head(-len(" HTTP/1.1"))
    is_plain = requests.str.starts_with("GET /") & (requests.str.slice(-len(" HTTP/1.1"), len(" HTTP/")) == " HTTP/")
    plain = pl.DataFrame({"method": _GET.new_from_index(0, len(requests)), "target": targets})
    odd = ~(is_plain & ~targets.str.ends_with(" ")).fill_null(False)
    return patched(plain, odd, lambda rows: _split_requests(requests.gather(rows))).get_columns()


def _split_requests(requests: pl.Series) -> pl.DataFrame:
    parts = requests.str.splitn(" ", 3).struct.rename_fields(["method", "target", "protocol"]).struct.unnest()
    method, protocol = pl.col("method"), pl.col("protocol")
    is_usual = method.is_in(_METHODS) & protocol.str.starts_with("HTTP/") & (pl.col("target") != "")
    odd = parts.select(~is_usual.fill_null(False) & method.is_not_null()).to_series()
    return patched(parts.drop("protocol"), odd, lambda rows: _odd_requests(requests.gather(rows)))


def _odd_requests(requests: pl.Series) -> pl.DataFrame:
    """A bare target has no method. Junk has an empty method and target."""
    parts = requests.str.extract_groups(_REQUEST).struct.unnest()
    method, target = pl.col("method"), pl.col("target")
    is_sound = target.is_not_null() & (method.is_not_null() | target.str.contains("^(?:/|https?://)"))
    return parts.select(pl.when(is_sound).then(pl.all()).otherwise(pl.lit("")).name.keep())


def _urls(targets: pl.Series) -> pl.DataFrame:
    targets = targets.str.strip_chars(_SPACES)
    path = pl.col("target")
    rooted = pl.when(path.str.starts_with("/")).then(path).otherwise("/" + path)
    parts = targets.str.extract_groups(_URL).struct.unnest()
    return parts.select("site", target=pl.coalesce(rooted, _without_dash(targets)))


def _clients(cells: pl.DataFrame) -> pl.Series | pl.Expr:
    if "forwarded" not in cells:
        return _addresses(cells["client"]) if "client" in cells else pl.lit(None, pl.String)
    forwarded = _addresses(cells["forwarded"]).to_frame("client")
    if "client" not in cells:
        return forwarded["client"]
    # The header is the client's to write, so it may hold anything.
    is_junk = ~forwarded["client"].str.contains(r"^[0-9]+(?:\.[0-9]+){3}$|^[0-9a-f]*:[0-9a-f:.]+$").fill_null(False)
    return patched(forwarded, is_junk, lambda rows: _addresses(cells["client"].gather(rows)).to_frame())["client"]


def _addresses(texts: pl.Series) -> pl.Series:
    """The leftmost address of each list, without its port."""

    def tidy(odd: pl.Series) -> pl.DataFrame:
        leftmost = odd.str.to_lowercase().str.extract(r'^(?:[ ,"-]|unknown|for=|%20)*([^ ,;"%+]*)').to_frame("text")
        text = pl.col("text")
        bare = pl.coalesce(text.str.extract_groups(_ADDRESS).struct.unnest(), text)
        return leftmost.select(client=bare)

    frame = texts.to_frame("client")
    return patched(frame, holding(texts, "[^0-9.]"), lambda rows: tidy(texts.gather(rows)))["client"]


def _visitors(texts: pl.Series) -> pl.Series:
    def tidy(rows: Column) -> pl.DataFrame:
        bare = texts.gather(rows).str.strip_chars(_SPACES)
        return where(~bare.is_in(_NO_VISITOR).fill_null(True), bare).to_frame("visitor")

    odd = (texts.str.len_bytes() <= max(map(len, _NO_VISITOR))) | holding(texts, "[^!-~]")
    return patched(texts.to_frame("visitor"), odd, tidy).to_series()


def read_statuses(texts: pl.Series) -> pl.Series:
    """0 where there is none, and `UNREADABLE` where something else stands in its place."""
    text = pl.col("status").str.strip_chars(_SPACES)
    number = text.str.extract("^[^ ]*", 0).str.replace(",", ".").cast(pl.Float64, strict=False)
    none = pl.when(text.str.contains("^(?:-|$)")).then(0).otherwise(UNREADABLE)
    careful = pl.when(number.is_between(0, 999)).then(number).otherwise(none).cast(pl.Int64).alias("status")
    numbers = texts.cast(pl.Int64, strict=False).alias("status")
    odd = ~numbers.is_between(0, 999).fill_null(False) & texts.is_not_null()
    frame = texts.to_frame("status")
    return patched(numbers.to_frame(), odd, lambda rows: frame[rows].select(careful)).to_series()


def _without_dash(texts: pl.Series) -> pl.Series:
    return where(texts.ne_missing("-"), texts, otherwise="")


def _tidy_each(texts: pl.Series, tidy: Callable[[str], str]) -> pl.Series:
    distinct = texts.head(1) if texts.eq_missing(texts.head(1)).all() else texts.unique()
    changed = {text: tidied for text in distinct.drop_nulls() if (tidied := tidy(text)) != text}
    return texts.replace(changed) if changed else texts


def _site(text: str) -> str:
    """Sites are stored by name, so an address is none: in a column called `host`, it may well be the client's."""
    host = re.sub(r"\.?(?::[0-9]*)?$", "", text.strip(_SPACES).lower())
    return "" if re.fullmatch(r"[-_]|[0-9]+(?:\.[0-9]+){3}|.*:.*", host) else host


def _w3c_agent(text: str) -> str:
    """IIS writes a space as +, and CloudFront as %20 or %2520."""
    decoded = unquote(unquote(text))
    return "" if text == "-" else decoded if " " in decoded else decoded.replace("+", " ")
