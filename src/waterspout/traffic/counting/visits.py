"""Visits, and the figures that follow from them.

A visit is a span of one visitor's views. A single view is a span too, and spans merge in any order to the same
visits. So what new views change is the figures of their visitors' visits afterwards, less the figures before.
"""

import numpy as np

from waterspout.traffic.counting.columns import (
    PLACE,
    Columns,
    constant,
    counts,
    in_order,
    is_uniform,
    joined_key,
    length,
    only,
    placed_key,
    run_lengths,
    run_starts,
    run_sums,
    spread,
    summed,
    take,
    within,
)
from waterspout.traffic.counting.streams import DAY_MEASURES, DAY_SECONDS, NO_ID, Panel

MOST_GAP_SECONDS = 30 * 60

VISIT_TYPES = {"site": "<u8", "entry": "<u8", "exit": "<u8", "pv": "<i8", "first": "<i4", "last": "<i4"}
"""Beside `key`, which stands for the day and the visitor."""


def as_spans(views: Columns) -> Columns:
    count = length(views)
    page = views.get("page", constant(NO_ID, count, np.uint64))
    times = {"first": views["second"], "last": views["second"]}
    return only(views, "key", *PLACE) | {"entry": page, "exit": page, "pv": views["hits"], **times}


def merged(spans: Columns) -> Columns:
    """The visits of each key and site, together and in time order. Within one second, pages' ids settle the order."""
    total = length(spans)
    order, keys = in_order(within(spans["key"], spans["site"]))
    # Each visitor gets a stretch of one long time line, so far from the next that no visit reaches across.
    visitors = run_starts(keys)
    stretch_seconds = int(spans["last"].max()) - int(spans["first"].min()) + MOST_GAP_SECONDS + 1
    stretch = spread(np.arange(len(visitors)) * stretch_seconds, visitors, total)
    in_time, first = in_order(stretch + spans["first"][order])
    order = order[in_time]
    last = first if spans["last"] is spans["first"] else stretch + spans["last"][order]
    reach = last if last is first else np.maximum.accumulate(last)
    starts = np.flatnonzero(np.r_[True, first[1:] - reach[:-1] > MOST_GAP_SECONDS])
    ends = starts + run_lengths(starts, total) - 1
    visits = take(only(spans, "key", *PLACE, "first"), order[starts])
    visits["last"] = (reach[ends] - stretch[ends]).astype(np.int32)
    visits["pv"] = run_sums(spans["pv"], order, starts)
    if not all(is_uniform(spans[end]) and spans[end][0] == NO_ID for end in ("entry", "exit")):
        is_first, is_last = first == spread(first[starts], starts, total), last == spread(reach[ends], starts, total)
        visits["entry"] = np.minimum.reduceat(np.where(is_first, spans["entry"][order], ~np.uint64(0)), starts)
        visits["exit"] = np.maximum.reduceat(np.where(is_last, spans["exit"][order], np.uint64(0)), starts)
    else:
        visits["entry"] = visits["exit"] = constant(NO_ID, len(starts), np.uint64)
    return visits


def visitors_of(visits: Columns) -> Columns:
    """One row for each key and site of `merged` visits."""
    starts = run_starts(within(visits["key"], visits["site"]))
    visit_counts = run_lengths(starts, length(visits))
    return take(only(visits, "key", *PLACE), starts) | {
        "last": visits["last"][starts + visit_counts - 1],
        "pv": np.add.reduceat(visits["pv"], starts),
        "uv": constant(1, len(starts)),
        "visits": visit_counts,
        "bounces": np.add.reduceat(visits["pv"] == 1, starts, dtype=np.int64),
        "visit_seconds": np.add.reduceat(visits["last"] - visits["first"], starts, dtype=np.int64),
    }


def day_figures(visitors: Columns) -> Columns:
    return summed(only(visitors, *PLACE, *DAY_MEASURES), placed_key(visitors, visitors["uv"]), DAY_MEASURES)


def depth_figures(visitors: Columns) -> Columns:
    return counts(Panel.DEPTH, visitors, visitors["pv"], uv=visitors["uv"])


def last_seen_figures(visitors: Columns, window: range) -> Columns:
    """Visitors by the second of their last view, for the seconds in `window`."""
    seconds = visitors["day"].astype(np.int64) * DAY_SECONDS + visitors["last"]
    rows = only(visitors, *PLACE, "uv") | {"id": seconds}
    recent = take(rows, (seconds >= window.start) & (seconds < window.stop))
    return counts(Panel.LAST_SEEN, recent, recent["id"], uv=recent["uv"])


def page_figures(visits: Columns, end: str, visit_measure: str) -> Columns:
    """Visits and visitors by their page at one `end`: "entry" or "exit"."""
    rows = take(only(visits, "key", *PLACE, end), visits[end] != NO_ID)
    rows["visits"] = constant(1, length(rows))
    pairs = summed(rows, placed_key(rows, within(rows["key"], rows[end])), ["visits"])
    measures = {visit_measure: pairs["visits"], f"{end}_uv": constant(1, length(pairs))}
    return counts(Panel.PAGE, pairs, pairs[end], **measures)


def busiest(visitors: Columns, most: int) -> Columns:
    """Each day's and site's `most` visitors, by views and then id. Views only grow, so no final best is missed."""
    rows = only(visitors, *PLACE, "pv") | {"id": visitors["key"]}
    if length(rows) > most and all(is_uniform(rows[name]) for name in PLACE):
        rows = take(rows, rows["pv"] >= np.partition(rows["pv"], -most)[-most])
    places = joined_key(rows["site"], rows["day"])
    order = np.lexsort((rows["id"], -rows["pv"], places))
    starts = run_starts(places[order])
    return take(rows, order[np.arange(len(order)) - spread(starts, starts, len(order)) < most])
