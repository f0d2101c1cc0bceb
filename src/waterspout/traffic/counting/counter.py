"""Turns page views into changes of the figures. All views of one visitor and day come to the same `Counter`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from waterspout import Context, key_hashes
from waterspout.traffic.columns import (
    Column,
    Columns,
    compacted,
    concat,
    constant,
    contains,
    is_uniform,
    joined_key,
    length,
    negated,
    only,
    run_lengths,
    run_starts,
    sorted_by,
    spread,
    summed,
    take,
)
from waterspout.traffic.counting import visits
from waterspout.traffic.counting.day_files import DayFiles
from waterspout.traffic.counting.rows import PLACE, by_day, counts, on_day, with_all_sites, within
from waterspout.traffic.counting.streams import (
    AGENT_PANELS,
    ALL_SITES,
    BUSIEST,
    COUNT_MEASURES,
    COUNTS,
    DAY_MEASURES,
    DAYS,
    NO_ID,
    VIEW_PANELS,
    Panel,
)
from waterspout.traffic.formats import DAY_SECONDS
from waterspout.traffic.results.database import LAST_SEEN_SECONDS
from waterspout.traffic.rules import Rules

_LEAST_ROWS = 20_000
"""Days with fewer views are counted together, or years of a quiet site would be all overhead."""


class Counter:
    def __init__(self, folder: Path, context: Context, rules: Rules, busiest_count: int) -> None:
        self._now = context.now
        self._rules = rules
        self._busiest_count = busiest_count
        self._visits = DayFiles("visits", visits.VISIT_TYPES, folder, context)
        self._seen = DayFiles("seen", {}, folder, context)
        """A key for each visitor and page, visitor and hour, and so on."""
        self.files = self._visits, self._seen

    def count(self, batches: Sequence[pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """What these views add, by stream."""
        changes: dict[str, list[Columns]] = {DAYS: [], COUNTS: [], BUSIEST: []}
        for _, views in by_day(_keyed_views(batches), _LEAST_ROWS):
            views = visits.in_time_order({name: compacted(column) for name, column in views.items()}, "second")
            spans = visits.visits_in(visits.as_spans(views))
            before = self._stored_visits(spans)
            for stream, change in (*self._count_visits(spans, before), *self._count_panels(views, before)):
                changes[stream].append(change)
        return {stream: pl.DataFrame(concat(parts)) for stream, parts in changes.items()}

    def _stored_visits(self, spans: Columns) -> Columns:
        visitors = sorted_by(only(spans, "key", "day"), "key")
        visitors = take(visitors, run_starts(visitors["key"]))
        return concat([on_day(day, self._visits.find(day, rows["key"])) for day, rows in by_day(visitors)])

    def _count_visits(self, spans: Columns, before: Columns) -> Iterator[tuple[str, Columns]]:
        after = visits.merged(concat([spans, before])) if length(before) else spans
        for day, rows in by_day(sorted_by(after, "key")):
            self._visits.put(day, rows)
        now = int(self._now())
        window = range(self._rules.earliest_clock(now) - LAST_SEEN_SECONDS, now + DAY_SECONDS)
        figures_of = partial(self._visit_figures, window)
        yield from _by_site_and_in_all(after, figures_of)
        if not length(before):
            return
        for stream, rows in _by_site_and_in_all(visits.in_time_order(before, "first"), figures_of):
            if stream != BUSIEST:
                yield stream, negated(rows, DAY_MEASURES if stream == DAYS else COUNT_MEASURES)

    def _visit_figures(self, window: range, spans: Columns) -> Iterator[tuple[str, Columns]]:
        visitors = visits.visitors_of(spans)
        yield DAYS, visits.day_figures(visitors)
        yield BUSIEST, visits.busiest(visitors, self._busiest_count)
        yield COUNTS, visits.depth_figures(visitors)
        yield COUNTS, visits.last_seen_figures(visitors, window)
        yield COUNTS, visits.page_figures(spans, "entry", "entries")
        yield COUNTS, visits.page_figures(spans, "exit", "exits")

    def _count_panels(self, views: Columns, before: Columns) -> Iterator[tuple[str, Columns]]:
        # Nothing has been seen of a visitor who has no earlier visit, which spares most look-ups.
        visitors = run_starts(views["key"])
        is_back = contains(np.sort(before["key"]), views["key"].take(visitors))
        views = views | {"is_back": compacted(spread(is_back, visitors, length(views)))}
        new_keys: dict[int, list[Column]] = defaultdict(list)
        for panel in (Panel.HOUR, *AGENT_PANELS, *VIEW_PANELS):
            if panel.field not in views:
                continue
            pairs, are_new = sorted_by(_pairs(panel, views), "day"), [np.empty(0, bool)]
            for day, part in by_day(only(pairs, "key", "day", "is_back")):
                is_new, doubtful = np.ones(length(part), bool), np.flatnonzero(part["is_back"])
                is_new[doubtful] = ~self._seen.has(day, part["key"].take(doubtful))
                are_new.append(is_new)
                new_keys[day].append(part["key"][is_new])
            yield COUNTS, counts(panel, pairs, pairs["id"], hits=pairs["hits"], uv=np.concatenate(are_new))
        for day, keys in new_keys.items():
            self._seen.put(day, {"key": np.sort(np.concatenate(keys))})


def _keyed_views(batches: Sequence[pl.DataFrame]) -> Columns:
    """With a `key` for the day and the visitor, and without the fields that no log has."""
    frame = pl.concat(batches, how="vertical_relaxed")
    views = {"key": key_hashes(frame, ("day", "visitor")), "hits": constant(1, frame.height)}
    for column in frame.drop("visitor"):
        if column.dtype != pl.Null:
            views[column.name] = (column.fill_null(NO_ID) if column.has_nulls() else column).to_numpy()
    return views


def _by_site_and_in_all(
    spans: Columns, figures_of: Callable[[Columns], Iterator[tuple[str, Columns]]]
) -> Iterator[tuple[str, Columns]]:
    if is_uniform(spans["site"]):
        yield from ((stream, with_all_sites(rows)) for stream, rows in figures_of(spans))
    else:
        yield from figures_of(take(spans, spans["site"] != ALL_SITES))
        yield from figures_of(visits.merged(spans | {"site": constant(ALL_SITES, length(spans), np.uint64)}))


def _pairs(panel: Panel, views: Columns) -> Columns:
    """A row for each visitor and value of the panel, on each site and in all, sorted by a key for the three."""
    rows = only(views, "key", *PLACE, "hits", "is_back") | {"id": views[panel.field]}
    if panel is not Panel.PAGE:
        # The value seldom changes from one view of a visitor to the next, so there is far less to sort.
        starts = run_starts(rows["key"], rows["site"], rows["id"])
        rows = take(rows, starts) | {"hits": run_lengths(starts, length(rows))}
    if panel is not Panel.HOUR:
        rows = take(rows, rows["id"] != NO_ID)
    rows["key"] = within(rows["key"], joined_key(rows["id"], constant(panel, length(rows))))
    pairs = summed(rows, within(rows["key"], rows["site"]), ["hits"])
    if not pairs["site"].any():
        return pairs
    both = with_all_sites(pairs)
    both["key"] = within(both["key"], both["site"])
    return summed(both, both["key"], ["hits"])
