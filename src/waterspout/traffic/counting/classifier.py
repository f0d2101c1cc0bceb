"""Applies the counting rules to hits. Text ends here: what goes on is ids, and each batch's distinct names."""

import re
from collections.abc import Sequence
from hashlib import blake2b
from urllib.parse import unquote, unquote_plus

import numpy as np
import polars as pl
import polars_hash

from waterspout import key_hash, key_hashes
from waterspout.traffic.counting import agents
from waterspout.traffic.counting.columns import (
    Column,
    Columns,
    concat,
    constant,
    in_order,
    is_uniform,
    length,
    placed_key,
    run_starts,
    spread,
    summed,
    take,
    with_all_sites,
)
from waterspout.traffic.counting.streams import (
    AGENT_PANELS,
    COUNT_MEASURES,
    COUNTS,
    DAY_SECONDS,
    LINES,
    NAMES,
    NO_ID,
    VIEW_FIELDS,
    VIEWS,
    Panel,
)
from waterspout.traffic.formats import PERCENT_ENCODE
from waterspout.traffic.formats.lines import patched, per_distinct
from waterspout.traffic.rules import STATIC_ENDINGS, Rules

MOST_NAME_CHARACTERS = 1000

_STATIC = rf"(?i-u)\.(?:{'|'.join(STATIC_ENDINGS)})$"
# Escapes beyond ASCII or in lower case, and the session that Java servers put in a path.
_RESPELLED = r"(?:%[89A-Fa-f][0-9A-Fa-f])+|%[0-7][a-f]|;(?:jsessionid|JSESSIONID)=[^/]*"
_REFERRING_HOST = r"^[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#@]*@)?(\[[^\]]*\]|[^/:?#]+)"


class Classifier:
    """With a `secret`, visitors leave only as fingerprints keyed by it. Without one their names go along."""

    def __init__(self, rules: Rules, secret: str | None) -> None:
        self._rules = rules
        self._names_visitors = secret is None
        self._seed = int.from_bytes(blake2b((secret or "").encode(), digest_size=8, person=b"visitor").digest())
        self._names: list[pl.DataFrame] = []

    def classify(self, batches: Sequence[pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """What these hits come to, by stream."""
        read = pl.concat(batches)
        hits = self._matching(read.with_columns(path=_path(read["target"])))
        streams = {}
        if hits.height:
            rows = self._as_ids(hits)
            is_view = self._is_view(hits, rows)
            streams = {COUNTS: self._requests(hits, rows), VIEWS: self._views(hits, rows, is_view)}
        if self._names:
            streams[NAMES], self._names = pl.concat(self._names), []
        counted = streams[VIEWS].height if streams else 0
        return streams | {LINES: pl.DataFrame({"counted": [counted], "filtered": [read.height - counted]})}

    def _matching(self, hits: pl.DataFrame) -> pl.DataFrame:
        def matches(patterns: Sequence[str]) -> pl.Expr:
            subjects = pl.coalesce("path", "site", pl.lit("")), pl.col("target")
            found = (subject.str.contains(pattern) for pattern in patterns for subject in subjects)
            return pl.any_horizontal(found).fill_null(False)

        if self._rules.match:
            hits = hits.filter(matches(self._rules.match))
        return hits.filter(~matches(self._rules.exclude)) if self._rules.exclude else hits

    def _as_ids(self, hits: pl.DataFrame) -> Columns:
        """The columns that every hit needs, whether or not it is a page view."""
        time = hits["time"].to_numpy()
        day = time // DAY_SECONDS
        clock = (time - day * DAY_SECONDS).astype(np.int32)
        rows = {
            "day": day.astype(np.int32),
            "second": clock - hits["offset"].to_numpy().astype(np.int32),
            "hour": (clock // 3600).astype(np.uint8),
            "site": self._named(hits["site"]),
        }
        if _is_recorded(hits["agent"]):
            rows["agent"] = _ids(hits["agent"])
            firsts, places = _distinct(rows["agent"])
            described = agents.describe(hits["agent"].gather(firsts).to_list())
            panels = (Panel.BOT, *AGENT_PANELS)
            ids = self._named(pl.Series([name for names in described for name in names], dtype=pl.String))
            for panel, panel_ids in zip(panels, ids.reshape(-1, len(panels)).T, strict=True):
                rows[panel.field] = panel_ids[places]
                if hits["agent"].has_nulls():
                    rows[panel.field][hits["agent"].is_null().to_numpy()] = NO_ID
        return rows

    def _is_view(self, hits: pl.DataFrame, rows: Columns) -> Column:
        if self._rules.all:
            return np.ones(hits.height, bool)
        status = pl.col("status")
        tests = {
            "method": pl.col("method") == "GET",
            "status": status.is_between(200, 299) | (status == 304),
            "path": (pl.col("path") != "") & ~pl.col("path").str.contains(_STATIC),
        }
        passed = [test.fill_null(True) for field, test in tests.items() if _is_recorded(hits[field])]
        is_page = pl.all_horizontal(pl.lit(pl.Series(rows["bot"] == NO_ID) if "bot" in rows else True), *passed)
        is_view = pl.when("tracking").then(pl.col("visitor").is_not_null()).otherwise(is_page)
        return hits.select(is_view).to_series().to_numpy()

    def _views(self, hits: pl.DataFrame, rows: Columns, is_view: Column) -> pl.DataFrame:
        if not is_view.any():
            return pl.DataFrame(schema=VIEW_FIELDS)
        rows = take(rows, is_view)
        hits = hits if is_view.all() else hits.filter(is_view)
        rows["visitor"] = self._visitors(hits, rows)
        if _is_recorded(hits["path"]):
            rows["page"] = self._named(hits["path"])
            if self._rules.param is not None:
                rows["param"] = self._params(hits["target"], self._rules.param)
        if _is_recorded(hits["referrer"]):
            rows["referrer"] = self._referrers(hits)
        views = pl.DataFrame({field: rows[field] for field in VIEW_FIELDS if field in rows})
        if self._names_visitors:
            self._name_visitors(views, hits)
        return views.with_columns(pl.lit(None).alias(field) for field in VIEW_FIELDS if field not in rows)

    def _visitors(self, hits: pl.DataFrame, rows: Columns) -> Column:
        def keyed(field: str, seed: int) -> Column:
            return hits.select(polars_hash.col(field).nchash.xxh3_64(seed=seed).fill_null(0)).to_series().to_numpy()

        if not hits["visitor"].has_nulls():
            return keyed("visitor", self._seed)
        by_address = keyed("client", self._seed ^ 1)
        if "agent" in rows:
            by_address = by_address ^ rows["agent"]
        if not _is_recorded(hits["visitor"]):
            return by_address
        return np.where(hits["visitor"].is_null().to_numpy(), by_address, keyed("visitor", self._seed))

    def _name_visitors(self, views: pl.DataFrame, hits: pl.DataFrame) -> None:
        keys = key_hashes(views, ("day", "visitor"))
        firsts = _firsts(keys)
        names = hits.select("visitor", "client")[firsts].select(pl.coalesce("visitor", "client", pl.lit("-")))
        self._add_names(keys[firsts], names.to_series())

    def _params(self, targets: pl.Series, name: str) -> Column:
        literal = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name)
        values = targets.str.extract(rf"^[^?#]*\?(?:[^&#]*&)*?{literal}=([^&#]*)")
        firsts, places = _distinct(_ids(values))
        decoded = [value and unquote_plus(value, errors="backslashreplace") for value in values.gather(firsts)]
        ids: Column = self._named(pl.Series(decoded, dtype=pl.String))[places]
        return ids

    def _referrers(self, hits: pl.DataFrame) -> Column:
        """The referring hosts, but for links within the site."""
        firsts, places = _distinct(_ids(hits["referrer"]))
        hosts = hits["referrer"].gather(firsts).str.extract(_REFERRING_HOST).str.to_lowercase()
        bare = hosts.str.strip_prefix("www.")
        is_own = bare.is_in([host.lower().removeprefix("www.") for host in self._rules.own_host]).fill_null(False)
        ids = np.where(is_own.to_numpy(), np.uint64(NO_ID), self._named(hosts))[places]
        if _is_recorded(hits["site"]):
            ids[_ids(bare)[places] == _ids(hits["site"].str.strip_prefix("www."))] = NO_ID
        return ids

    def _requests(self, hits: pl.DataFrame, rows: Columns) -> pl.DataFrame:
        """The panels that count every request."""
        place = {"day": rows["day"], "site": rows["site"]}
        panels = {}
        if "bot" in rows:
            panels[Panel.BOT] = _tally(take(place | {"id": rows["bot"]}, rows["bot"] != NO_ID))
        if _is_recorded(hits["status"]):
            status = hits["status"].fill_null(0).to_numpy()
            codes = _tally(take(place | {"id": status}, status != 0))
            panels[Panel.STATUS] = codes | {"id": self._named(pl.Series(codes["id"]).cast(pl.String))}
            missing = take(place, status == 404) | {"id": self._named(hits["path"].filter(status == 404))}
            panels[Panel.NOT_FOUND] = _tally(take(missing, missing["id"] != NO_ID))
        if not panels:
            return pl.DataFrame()
        parts = [part | {"panel": constant(panel, length(part), np.uint8)} for panel, part in panels.items()]
        found = with_all_sites(concat(parts))
        return pl.DataFrame({name: constant(0, length(found)) for name in COUNT_MEASURES} | found)

    def _named(self, texts: pl.Series) -> Column:
        """The ids of these texts, whose names are sent on."""
        if not _is_recorded(texts):
            return np.full(len(texts), NO_ID, np.uint64)
        ids = _ids(texts)
        firsts = _firsts(ids)
        names = texts.gather(firsts)
        if (names.str.len_chars() > MOST_NAME_CHARACTERS).any():
            return self._named(texts.str.head(MOST_NAME_CHARACTERS))
        self._add_names(ids[firsts], names)
        return ids

    def _add_names(self, ids: Column, names: pl.Series) -> None:
        # Adding to a string copies it. As a view it would keep its whole block of the log in memory.
        self._names.append(pl.DataFrame({"id": ids, "name": names + ""}))


def _is_recorded(column: pl.Series) -> bool:
    return column.null_count() < len(column)


def _path(targets: pl.Series) -> pl.Series:
    """One spelling for each page, so that /caf%C3%A9, /caf%c3%a9 and /café count together."""
    if not _is_recorded(targets):
        return targets
    paths = targets.str.splitn("?", 2).struct[0].alias("path")
    is_odd = paths.str.contains(_RESPELLED)
    return patched(paths.to_frame(), is_odd, lambda rows: per_distinct(paths.gather(rows), _respelled))["path"]


def _respelled(paths: pl.Series) -> pl.DataFrame:
    def usual(found: re.Match[str]) -> str:
        if found[0].startswith(";"):
            return ""
        return found[0].upper() if found[0][1] < "8" else unquote(found[0], errors=PERCENT_ENCODE)

    respell = re.compile(_RESPELLED).sub
    return pl.DataFrame({"path": [respell(usual, path) for path in paths]})


def _ids(texts: pl.Series) -> Column:
    ids = key_hashes(texts.to_frame(), [texts.name])
    is_empty = (ids == key_hash("")) | (ids == key_hash(None))
    return np.where(is_empty, np.uint64(NO_ID), ids) if is_empty.any() else ids


def _firsts(ids: Column) -> Column:
    """A row for each distinct id."""
    return np.arange(min(len(ids), 1)) if is_uniform(ids) else pl.Series(ids).arg_unique().to_numpy()


def _distinct(ids: Column) -> tuple[Column, Column]:
    """A row for each distinct id, and for each row the place of its id among those."""
    order, ordered = in_order(ids)
    starts = run_starts(ordered)
    places = np.empty(len(ids), np.intp)
    places[order] = spread(np.arange(len(starts)), starts, len(ids))
    return order[starts], places


def _tally(rows: Columns) -> Columns:
    return summed(rows | {"hits": constant(1, length(rows))}, placed_key(rows, rows["id"]), ["hits"])
