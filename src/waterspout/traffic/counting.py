"""Turns page views into changes of the figures. All views of one visitor and day come to the same `Counter`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from waterspout import Context, key_hashes
from waterspout.traffic import figures, visits
from waterspout.traffic.columns import (
    Columns,
    as_columns,
    by_day,
    concat,
    constant,
    counts,
    joined_key,
    length,
    negated,
    on_day,
    run_starts,
    summed,
    take,
    with_all_sites,
    within,
)
from waterspout.traffic.database import LAST_SEEN_SECONDS
from waterspout.traffic.day_files import DayFiles, contains
from waterspout.traffic.figures import AGENT_PANELS, BUSIEST, COUNTS, DAY_SECONDS, DAYS, NO_ID, VIEW_PANELS, Panel


class Counter:
    def __init__(self, folder: Path, context: Context, busiest_count: int) -> None:
        self._now = context.now
        self._busiest_count = busiest_count
        self._visits = DayFiles("visits", visits.VISIT_TYPES, folder, context)
        self._seen = DayFiles("seen", {}, folder, context)
        """A key for each visitor and page, visitor and hour, and so on."""
        self.files = self._visits, self._seen

    def count(self, batches: Sequence[pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """What these views add, by stream."""
        frame = pl.concat(batches, how="vertical_relaxed")
        views = as_columns(
            frame.select(name for name, kind in frame.schema.items() if kind != pl.Null).fill_null(NO_ID)
        )
        views["key"] = within(key_hashes(frame, ("day", "visitor")), views["site"])
        del views["visitor"]
        changes: dict[str, list[Columns]] = {DAYS: [], COUNTS: [], BUSIEST: []}
        for day, rows in by_day(views):
            rows["hits"] = constant(1, length(rows))
            for stream, change in (*self._count_visits(day, rows), *self._count_panels(day, rows)):
                changes[stream].append(on_day(day, change))
        return {stream: pl.DataFrame(concat(parts)) for stream, parts in changes.items()}

    def _count_visits(self, day: int, views: Columns) -> Iterator[tuple[str, Columns]]:
        spans = with_all_sites(visits.merged(visits.as_spans(views)))
        keys = np.sort(spans["key"])
        before = self._visits.find(day, keys[run_starts(keys)])
        after = visits.merged(concat([spans, before]))
        self._visits.put(day, after)
        visitors = visits.visitors_of(after)
        yield BUSIEST, visits.busiest(visitors, self._busiest_count)
        now = int(self._now())
        window = range(now - LAST_SEEN_SECONDS, now + DAY_SECONDS)
        yield from _visit_figures(day, after, visitors, window)
        if length(before):
            for stream, rows in _visit_figures(day, before, visits.visitors_of(before), window):
                yield stream, negated(rows, figures.DAY_MEASURES if stream == DAYS else figures.COUNT_MEASURES)

    def _count_panels(self, day: int, views: Columns) -> Iterator[tuple[str, Columns]]:
        # These seldom change from one view of a visitor to the next, so one pass shrinks the rows for them all.
        steady = [panel for panel in (Panel.HOUR, *AGENT_PANELS) if panel.field in views]
        rows = {name: views[name] for name in ("key", "site", "hits", *(panel.field for panel in steady))}
        if len(steady) > 1:
            rows = summed(rows, rows["key"] ^ joined_key(*(rows[panel.field] for panel in steady)), ["hits"])
        sources = dict.fromkeys(steady, rows) | {panel: views for panel in VIEW_PANELS if panel.field in views}
        new_keys = []
        for panel, source in sources.items():
            pairs = _pairs(panel, source)
            is_new = ~contains(np.sort(self._seen.find(day, pairs["key"])["key"]), pairs["key"])
            new_keys.append(pairs["key"][is_new])
            yield COUNTS, counts(panel, pairs["site"], pairs["id"], hits=pairs["hits"], uv=is_new)
        self._seen.put(day, {"key": np.sort(np.concatenate(new_keys))})


def _visit_figures(day: int, spans: Columns, visitors: Columns, window: range) -> Iterator[tuple[str, Columns]]:
    yield DAYS, visits.day_figures(visitors)
    yield COUNTS, visits.depth_figures(visitors)
    yield COUNTS, visits.last_seen_figures(visitors, day * DAY_SECONDS, window)
    yield COUNTS, visits.page_figures(spans, "entry", "entries")
    yield COUNTS, visits.page_figures(spans, "exit", "exits")


def _pairs(panel: Panel, views: Columns) -> Columns:
    """One row for each visitor, site and value of the panel, sorted by a key that stands for them."""
    rows = {"key": views["key"], "site": views["site"], "id": views[panel.field]}
    if panel is not Panel.HOUR:
        rows = take(rows | {"hits": views["hits"]}, rows["id"] != NO_ID)
    rows.setdefault("hits", views["hits"])
    rows["key"] = within(rows["key"], joined_key(constant(panel, length(rows)), rows["id"]))
    pairs = summed(rows, rows["key"], ["hits"])
    both = with_all_sites(pairs)
    return pairs if length(both) == length(pairs) else summed(both, both["key"], ["hits"])
