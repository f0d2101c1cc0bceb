"""Visits, and the figures that follow from them.

A visit is a span of one visitor's views. A single view is a span too, and spans merge in any order to the same
visits. So what new views change is the figures of their visitors' visits afterwards, less the figures before.
"""

import numpy as np

from waterspout.traffic.columns import (
    Columns,
    constant,
    counts,
    in_order,
    is_uniform,
    joined_key,
    length,
    pick,
    run_lengths,
    run_starts,
    run_sums,
    spread,
    summed,
    take,
    within,
)
from waterspout.traffic.figures import DAY_MEASURES, NO_ID, Panel

MOST_GAP_SECONDS = 30 * 60

VISIT_TYPES = {"site": "<u8", "entry": "<u8", "exit": "<u8", "pv": "<i8", "first": "<i4", "last": "<i4"}
"""Beside `key`, which stands for the day and the visitor."""


def as_spans(views: Columns) -> Columns:
    count = length(views)
    page = views.get("page", constant(NO_ID, count, np.uint64))
    times = {"first": views["second"], "last": views["second"]}
    return {"key": views["key"], "site": views["site"], "entry": page, "exit": page, "pv": views["hits"], **times}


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
    visits = take({name: spans[name] for name in ("key", "site", "first")}, order[starts])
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
    return {
        "key": visits["key"][starts],
        "site": pick(visits["site"], starts),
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
    pairs = summed(
        rows | {"visits": constant(1, length(rows))},
        within(rows["key"], rows["id"]) ^ joined_key(rows["site"]),
        ["visits"],
    )
    measures = {visit_measure: pairs["visits"], f"{end}_uv": constant(1, length(pairs))}
    return counts(Panel.PAGE, pairs["site"], pairs["id"], **measures)


def busiest(visitors: Columns, most: int) -> Columns:
    """Each site's `most` visitors by views, and then by id. Views only grow, so a day's best are among these."""
    rows = {"site": visitors["site"], "id": visitors["key"], "pv": visitors["pv"]}
    # Views alone rule out nearly everyone, and they sort much faster.
    if is_uniform(rows["site"]) and length(rows) > most:
        rows = take(rows, rows["pv"] >= np.partition(rows["pv"], -most)[-most])
    order = np.lexsort((rows["id"], -rows["pv"], rows["site"]))
    starts = run_starts(rows["site"][order])
    return take(rows, order[np.arange(len(order)) - spread(starts, starts, len(order)) < most])
