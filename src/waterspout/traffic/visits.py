"""Visits, and the figures that follow from them.

A visit is a span of one visitor's views. A single view is a span too, and spans merge in any order to the same
visits. So what new views change is the figures of their visitors' visits afterwards, less the figures before.
"""

import numpy as np

from waterspout.traffic.columns import (
    Column,
    Columns,
    constant,
    counts,
    length,
    run_lengths,
    run_starts,
    spread,
    summed,
    take,
    within,
)
from waterspout.traffic.figures import DAY_MEASURES, NO_ID, Panel

MOST_GAP_SECONDS = 30 * 60

VISIT_TYPES = {"site": "<u8", "entry": "<u8", "exit": "<u8", "pv": "<i8", "first": "<i4", "last": "<i4"}
"""Beside `key`, which stands for the day, the visitor and the site."""


def as_spans(views: Columns) -> Columns:
    count = length(views)
    page = views.get("page", constant(NO_ID, count, np.uint64))
    times = {"first": views["second"], "last": views["second"]}
    return {"key": views["key"], "site": views["site"], "entry": page, "exit": page, "pv": views["hits"], **times}


def merged(spans: Columns) -> Columns:
    """The visits, sorted by key and time. Among views in the same second, the pages' ids settle the order."""
    total = length(spans)
    order = np.argsort(spans["key"])
    # Each visitor gets a stretch of one long time line, so far from the next that no visit reaches across.
    visitors = run_starts(spans["key"][order])
    stretch = spread(np.arange(len(visitors)) << 32, visitors, total)
    first = stretch + spans["first"][order]
    in_time = np.argsort(first)
    order, first = order[in_time], first[in_time]
    last = first if spans["last"] is spans["first"] else stretch + spans["last"][order]
    reach = last if last is first else np.maximum.accumulate(last)
    starts = np.flatnonzero(np.r_[True, first[1:] - reach[:-1] > MOST_GAP_SECONDS])
    ends = starts + run_lengths(starts, total) - 1
    visits = take({name: spans[name] for name in ("key", "site", "first")}, order[starts])
    visits["last"] = (reach[ends] - stretch[ends]).astype(np.int32)
    visits["pv"] = np.add.reduceat(spans["pv"][order], starts)
    if spans["entry"].any() or spans["exit"].any():
        is_first, is_last = first == spread(first[starts], starts, total), last == spread(reach[ends], starts, total)
        visits["entry"] = np.minimum.reduceat(np.where(is_first, spans["entry"][order], ~np.uint64(0)), starts)
        visits["exit"] = np.maximum.reduceat(np.where(is_last, spans["exit"][order], np.uint64(0)), starts)
    else:
        visits["entry"] = visits["exit"] = constant(NO_ID, len(starts), np.uint64)
    return visits


def visitors_of(visits: Columns) -> Columns:
    """One row for each visitor. Their visits must lie together, in time order."""
    starts = run_starts(visits["key"])
    visit_counts = run_lengths(starts, length(visits))
    return {
        "key": visits["key"][starts],
        "site": visits["site"][starts],
        "last": visits["last"][starts + visit_counts - 1],
        "pv": np.add.reduceat(visits["pv"], starts),
        "uv": constant(1, len(starts)),
        "visits": visit_counts,
        "bounces": np.add.reduceat(visits["pv"] == 1, starts, dtype=np.int64),
        "visit_seconds": np.add.reduceat(visits["last"] - visits["first"], starts, dtype=np.int64),
    }


def day_figures(visitors: Columns) -> Columns:
    return summed({name: visitors[name] for name in ("site", *DAY_MEASURES)}, visitors["site"], DAY_MEASURES)


def depth_figures(visitors: Columns) -> Columns:
    return counts(Panel.DEPTH, visitors["site"], visitors["pv"], uv=visitors["uv"])


def last_seen_figures(visitors: Columns, midnight: int, window: range) -> Columns:
    """Visitors by the second of their last view, for the seconds in `window`."""
    seconds = visitors["last"].astype(np.int64) + midnight
    recent = np.flatnonzero((seconds >= window.start) & (seconds < window.stop))
    return counts(Panel.LAST_SEEN, visitors["site"][recent], seconds[recent], uv=visitors["uv"][recent])


def page_figures(visits: Columns, end: str, visit_measure: str) -> Columns:
    """Visits and visitors by their page at one `end`: "entry" or "exit"."""
    rows = take({"key": visits["key"], "site": visits["site"], "id": visits[end]}, visits[end] != NO_ID)
    pairs = summed(rows | {"visits": constant(1, length(rows))}, within(rows["key"], rows["id"]), ["visits"])
    measures = {visit_measure: pairs["visits"], f"{end}_uv": constant(1, length(pairs))}
    return counts(Panel.PAGE, pairs["site"], pairs["id"], **measures)


def busiest(visitors: Columns, most: int) -> Columns:
    """Each site's `most` visitors by views, and then by id. Views only grow, so a day's best are among these."""
    ids = within(visitors["key"], visitors["site"])
    rows = {"site": visitors["site"], "id": ids, "pv": visitors["pv"]}
    # Views alone rule out nearly everyone, and they sort much faster.
    rows = _leading(rows, np.argsort(_site_ranks(rows["site"]) - rows["pv"]), most, with_ties=True)
    return _leading(rows, np.lexsort((rows["id"], -rows["pv"], rows["site"])), most, with_ties=False)


def _site_ranks(sites: Column) -> Column:
    return np.searchsorted(np.unique(sites), sites) << 40


def _leading(rows: Columns, order: Column, most: int, *, with_ties: bool) -> Columns:
    total = len(order)
    starts = run_starts(rows["site"][order])
    last_places = spread(starts + np.minimum(run_lengths(starts, total), most) - 1, starts, total)
    views = rows["pv"][order]
    return take(rows, order[views >= views[last_places] if with_ties else np.arange(total) <= last_places])
