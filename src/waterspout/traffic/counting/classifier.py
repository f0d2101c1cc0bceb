"""Applies the counting rules to hits. Text ends here: what goes on is ids, and each batch's distinct names."""

import re
from collections.abc import Sequence
from hashlib import blake2b
from urllib.parse import unquote, unquote_plus

import numpy as np
import polars as pl
import polars_hash

from waterspout import key_hash, key_hashes
from waterspout.traffic.columns import (
    Column,
    Columns,
    compacted,
    concat,
    constant,
    distinct,
    holding,
    length,
    patched,
    per_distinct,
    take,
)
from waterspout.traffic.counting import agents
from waterspout.traffic.counting.names import Names, Texts, ids_of
from waterspout.traffic.counting.rows import counts, with_all_sites
from waterspout.traffic.counting.streams import (
    AGENT_PANELS,
    COUNTS,
    LINES,
    NAMES,
    NO_ID,
    VIEW_FIELDS,
    VIEWS,
    Panel,
)
from waterspout.traffic.formats import DAY_SECONDS, PERCENT_ENCODE
from waterspout.traffic.rules import STATIC_ENDINGS, Rules

_STATIC = rf"(?i-u)\.(?:{'|'.join(STATIC_ENDINGS)})$"
# Escapes beyond ASCII or in lower case, and the session that Java servers put in a path.
_RESPELLED = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+|%[0-7][a-f]|;(?:jsessionid|JSESSIONID)=[^/]*")
_REFERRING_HOST = r"^[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#@]*@)?(\[[^\]]*\]|[^/:?#]+)"


class Classifier:
    """With a `secret`, visitors leave only as fingerprints keyed by it. Without one their names go along."""

    def __init__(self, rules: Rules, secret: str | None) -> None:
        self._rules = rules
        self._names_visitors = secret is None
        self._seed = int.from_bytes(blake2b((secret or "").encode(), digest_size=8, person=b"visitor").digest())
        self._names = Names()

    def classify(self, batches: Sequence[pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """What these hits come to, by stream."""
        read = pl.concat(batches)
        hits, streams, counted = self._matching(read), {}, 0
        if hits.height:
            rows = self._place_and_time(hits) | self._agents(hits["agent"]) | self._targets(hits["target"])
            is_view = self._is_view(hits, rows)
            streams = {COUNTS: self._requests(hits, rows), VIEWS: self._views(hits, rows, is_view)}
            counted = streams[VIEWS].height
        lines = pl.DataFrame({"counted": [counted], "filtered": [read.height - counted]})
        return streams | {NAMES: self._names.take(), LINES: lines}

    def _matching(self, hits: pl.DataFrame) -> pl.DataFrame:
        if not (self._rules.match or self._rules.exclude):
            return hits
        subjects = pl.coalesce(_paths(hits["target"]), "site", pl.lit("")), pl.col("target")

        def matches(patterns: Sequence[str]) -> pl.Expr:
            found = (subject.str.contains(pattern) for pattern in patterns for subject in subjects)
            return pl.any_horizontal(False, *found).fill_null(False)

        return hits.filter(matches(self._rules.match) | (not self._rules.match), ~matches(self._rules.exclude))

    def _place_and_time(self, hits: pl.DataFrame) -> Columns:
        time = hits["time"].to_numpy()
        day = time // DAY_SECONDS
        clock = (time - day * DAY_SECONDS).astype(np.int32)
        site = constant(NO_ID, hits.height, np.uint64)
        if _is_recorded(hits["site"]):
            sites = Texts(hits["site"])
            site = sites.for_rows(self._names.ids(sites.values))
        return {
            "day": compacted(day.astype(np.int32)),
            "site": site,
            "second": clock - hits["offset"].to_numpy().astype(np.int32),
            "hour": (clock // 3600).astype(np.uint8),
        }

    def _agents(self, column: pl.Series) -> Columns:
        if not _is_recorded(column):
            return {}
        texts, panels = Texts(column), (Panel.BOT, *AGENT_PANELS)
        names = [name for agent in agents.describe(texts.values.to_list()) for name in agent]
        ids = self._names.ids(pl.Series(names, dtype=pl.String)).reshape(-1, len(panels))
        rows = {panel.field: texts.for_rows(ids[:, at]) for at, panel in enumerate(panels)}
        if column.has_nulls():
            # An empty agent is an unknown one, and a line without the field says nothing.
            is_there = column.is_not_null().to_numpy()
            rows = {field: np.where(is_there, ids, np.uint64(NO_ID)) for field, ids in rows.items()}
        return rows | {"agent": texts.ids}

    def _targets(self, column: pl.Series) -> Columns:
        if not _is_recorded(column):
            return {}
        targets = Texts(column)
        paths = Texts(_paths(targets.values))
        of_paths = {"page": self._names.ids(paths.values), "is_static": _holds(paths.values.str.contains(_STATIC))}
        found = {field: paths.for_rows(values) for field, values in of_paths.items()}
        if self._rules.param is not None:
            found["param"] = self._params(targets.values, self._rules.param)
        return {field: targets.for_rows(values) for field, values in found.items()}

    def _params(self, targets: pl.Series, name: str) -> Column:
        values = Texts(targets.str.extract(rf"^[^?#]*\?(?:[^&#]*&)*?{pl.escape_regex(name)}=([^&#]*)"))
        decoded = [value and unquote_plus(value, errors="backslashreplace") for value in values.values.to_list()]
        return values.for_rows(self._names.ids(pl.Series(decoded, dtype=pl.String)))

    def _is_view(self, hits: pl.DataFrame, rows: Columns) -> Column:
        """A test that a line has no field for is passed."""
        is_page = np.ones(hits.height, bool)
        if self._rules.all:
            return is_page
        if _is_recorded(hits["method"]):
            is_page &= ~_holds(hits["method"] != "GET")
        if _is_recorded(hits["status"]):
            status = hits["status"].fill_null(200).to_numpy()
            is_page &= ((status >= 200) & (status < 300)) | (status == 304)
        if "page" in rows:
            is_page &= ~rows["is_static"] & ((rows["page"] != NO_ID) | hits["target"].is_null().to_numpy())
        if "bot" in rows:
            is_page &= rows["bot"] == NO_ID
        is_tracked = hits["tracking"].to_numpy()
        return np.where(is_tracked, hits["visitor"].is_not_null().to_numpy(), is_page) if is_tracked.any() else is_page

    def _views(self, hits: pl.DataFrame, rows: Columns, is_view: Column) -> pl.DataFrame:
        if not is_view.any():
            return pl.DataFrame(schema=VIEW_FIELDS)
        rows = take(rows, is_view)
        hits = hits if is_view.all() else hits.select("visitor", "client", "referrer", "site").filter(is_view)
        rows["visitor"] = self._visitors(hits, rows)
        if _is_recorded(hits["referrer"]):
            rows["referrer"] = self._referrers(hits)
        absent = pl.Series(dtype=pl.Null).clear(hits.height)
        views = pl.DataFrame({field: rows.get(field, absent) for field in VIEW_FIELDS})
        if self._names_visitors:
            keys = key_hashes(views, ("day", "visitor"))
            firsts, _ = distinct(keys)
            names = hits.select("visitor", "client")[firsts].select(pl.coalesce("visitor", "client", pl.lit("-")))
            self._names.note(keys.take(firsts), names.to_series())
        return views

    def _visitors(self, hits: pl.DataFrame, rows: Columns) -> Column:
        def keyed(field: str, seed: int) -> Column:
            hashes = hits[field].to_frame().select(polars_hash.col(field).nchash.xxh3_64(seed=seed)).to_series()
            return (hashes.fill_null(0) if hashes.has_nulls() else hashes).to_numpy()

        if not hits["visitor"].has_nulls():
            return keyed("visitor", self._seed)
        by_address = keyed("client", self._seed ^ 1)
        if "agent" in rows:
            by_address = by_address ^ rows["agent"]
        if not _is_recorded(hits["visitor"]):
            return by_address
        return np.where(hits["visitor"].is_null().to_numpy(), by_address, keyed("visitor", self._seed))

    def _referrers(self, hits: pl.DataFrame) -> Column:
        """The referring hosts, but for links within the site."""
        referrers = Texts(hits["referrer"])
        hosts = referrers.values.str.extract(_REFERRING_HOST).str.to_lowercase()
        bare = ids_of(hosts.str.strip_prefix("www."))
        own = [key_hash(host.lower().removeprefix("www.")) for host in self._rules.own_host]
        is_own = np.isin(bare, np.array(own, np.uint64))
        ids = referrers.for_rows(np.where(is_own, np.uint64(NO_ID), self._names.ids(hosts)))
        if not _is_recorded(hits["site"]):
            return ids
        sites = Texts(hits["site"])
        is_own = referrers.for_rows(bare) == sites.for_rows(ids_of(sites.values.str.strip_prefix("www.")))
        return np.where(is_own, np.uint64(NO_ID), ids)

    def _requests(self, hits: pl.DataFrame, rows: Columns) -> pl.DataFrame:
        """The panels that count every request."""

        def tally(panel: Panel, ids: Column) -> Columns:
            found = take({"day": rows["day"], "site": rows["site"], "id": ids}, ids != NO_ID)
            return counts(panel, found, found["id"], hits=constant(1, length(found)))

        parts = [tally(Panel.BOT, rows["bot"])] if "bot" in rows else []
        if _is_recorded(hits["status"]):
            status = hits["status"].fill_null(NO_ID).to_numpy()
            codes = tally(Panel.STATUS, compacted(status))
            parts.append(codes | {"id": self._names.ids(pl.Series(codes["id"]).cast(pl.String))})
            if "page" in rows:
                parts.append(tally(Panel.NOT_FOUND, rows["page"] * (status == 404)))
        return pl.DataFrame(with_all_sites(concat(parts)) if parts else None)


def _is_recorded(column: pl.Series) -> bool:
    return column.null_count() < len(column)


def _holds(test: pl.Series) -> Column:
    return (test.fill_null(False) if test.has_nulls() else test).to_numpy()


def _paths(targets: pl.Series) -> pl.Series:
    """One spelling for each page, so that /caf%C3%A9, /caf%c3%a9 and /café count together."""
    paths = targets.str.splitn("?", 2).struct[0].alias("path")
    return patched(paths.to_frame(), holding(paths, "[%;]"), lambda rows: _respelled(paths.gather(rows)))["path"]


def _respelled(paths: pl.Series) -> pl.DataFrame:
    def usual(found: re.Match[str]) -> str:
        if found[0].startswith(";"):
            return ""
        return found[0].upper() if found[0][1] < "8" else unquote(found[0], errors=PERCENT_ENCODE)

    def respell(odd: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"path": [_RESPELLED.sub(usual, path) for path in odd.to_list()]})

    is_odd = paths.str.contains(_RESPELLED.pattern)
    return patched(paths.to_frame(), is_odd, lambda rows: per_distinct(paths.gather(rows), respell))
