"""Adds up what the other bolts sent between two checkpoints, into rows for the database's tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from waterspout import Context
from waterspout.traffic.columns import Columns, as_columns, concat, joined_key, summed, take
from waterspout.traffic.counting.long_tail import LongTail
from waterspout.traffic.counting.rows import by_day
from waterspout.traffic.counting.streams import (
    ALL_SITES,
    BUSIEST,
    COUNT_MEASURES,
    COUNTS,
    DAY_MEASURES,
    DAYS,
    LINES,
    NAMES,
    NO_ID,
    Panel,
)
from waterspout.traffic.formats import REJECTS, SOURCES
from waterspout.traffic.results.database import MOST_REJECTS, OTHER

_DATE = pl.col("day").cast(pl.Date).cast(pl.String)


class Summer:
    def __init__(self, folder: Path, context: Context, most_listed: int) -> None:
        self._tail = LongTail(folder, context, most_listed)
        self._names = pl.DataFrame()
        self.files = (self._tail.files,)

    def sum(self, streams: Mapping[str, Sequence[pl.DataFrame]]) -> list[tuple[str, pl.DataFrame]]:
        """Rows for `Database.apply`, each with the name of their table."""
        empty = pl.DataFrame(schema={"id": pl.UInt64, "name": pl.String})
        self._names = pl.concat(streams.get(NAMES, [empty]))
        frames = {name: pl.concat(parts, how="diagonal") for name, parts in streams.items() if name != NAMES}
        tables = [(name, rows) for name, rows in self._tables(frames) if rows.height]
        self._names = empty
        return tables

    def _tables(self, frames: Mapping[str, pl.DataFrame]) -> Iterator[tuple[str, pl.DataFrame]]:
        if (lines := frames.get(LINES)) is not None:
            yield "lines", lines.select("counted", "filtered", rejected=pl.lit(0)).sum()
        if (rejects := frames.get(REJECTS)) is not None:
            yield "lines", pl.DataFrame({"counted": [0], "filtered": [0], "rejected": [rejects.height]})
            first = rejects.select("source", "line", "reason", "text").sort("source", "line").head(MOST_REJECTS)
            yield "rejects", first
        if (sources := frames.get(SOURCES)) is not None:
            yield "sources", sources
        if (days := frames.get(DAYS)) is not None:
            net = pl.DataFrame(_net(days, ("day", "site"), DAY_MEASURES))
            yield "days", self._placed(net).select("site", "date", *DAY_MEASURES)
        if (busiest := frames.get(BUSIEST)) is not None:
            yield "visitors", self._visitors(busiest)
        if (counts := frames.get(COUNTS)) is not None:
            yield from self._panels(counts)

    def _visitors(self, busiest: pl.DataFrame) -> pl.DataFrame:
        # A site comes without its name if nothing has changed on it.
        rows = self._placed(self._with_names(busiest, "id", "name")).drop_nulls("site")
        short = pl.Series([f"{id >> 16:012x}" for id in rows["id"]], dtype=pl.String)
        # Halved, an id keeps its order as one of SQLite's signed numbers.
        return rows.select("site", "date", pl.col("id") // 2, pl.col("name").fill_null(short), "pv")

    def _panels(self, frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
        counts = _net(frame, ("day", "panel", "site", "id"), COUNT_MEASURES)
        is_named = counts["panel"] >= Panel.PAGE
        listed = [self._tail.listed(day, rows) for day, rows in by_day(take(counts, is_named))]
        rows = self._placed(pl.DataFrame(concat([take(counts, ~is_named), *listed])))
        panel, id = pl.col("panel"), pl.col("id")
        yield "hours", rows.filter(panel == Panel.HOUR).select("site", "date", id, "hits", "uv")
        yield "depths", rows.filter(panel == Panel.DEPTH).select("site", "date", id, "uv")
        yield "last_seen", rows.filter(panel == Panel.LAST_SEEN).select("site", id, "uv")
        named = self._with_names(rows.filter(panel >= Panel.PAGE), "id", "name")
        # A page that only loses an entry or an exit comes without its name, and has its row already.
        name = pl.when(id == NO_ID).then(pl.lit(OTHER)).otherwise(pl.col("name").fill_null("")).alias("name")
        # In the table's order, rows go in faster.
        pages = named.filter(panel == Panel.PAGE).with_columns(id.reinterpret(signed=True), name).sort("day", "id")
        yield "pages", pages.select("site", "date", "id", "name", *COUNT_MEASURES)
        panel_name = panel.replace_strict({int(one): one.field for one in Panel}, return_dtype=pl.String)
        yield "breakdowns", named.filter(panel > Panel.PAGE).select("site", panel_name, "date", name, "hits", "uv")

    def _placed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With the site and the date as the database writes them."""
        site = pl.when(pl.col("site") == ALL_SITES).then(pl.lit("")).otherwise("site_name")
        return self._with_names(rows, "site", "site_name").with_columns(site=site, date=_DATE)

    def _with_names(self, rows: pl.DataFrame, field: str, name: str) -> pl.DataFrame:
        names = self._names.filter(pl.col("id").is_in(rows[field].unique().implode())).unique("id")
        return rows.join(names.rename({"id": field, "name": name}), on=field, how="left")


def _net(frame: pl.DataFrame, keys: Sequence[str], measures: Sequence[str]) -> Columns:
    """The changes that don't cancel out, sorted by a `key` that stands for `keys`."""
    rows = as_columns(frame)
    rows["key"] = joined_key(*(rows[name] for name in keys))
    rows = summed(rows, rows["key"], measures)
    return take(rows, np.any([rows[name] != 0 for name in measures], axis=0))
