"""Visits, and the figures that follow from them.

A visit is a span of one visitor's views. A single view is a span too, and spans merge in any order to the same
visits. So what new views change is the figures of their visitors' visits afterwards, less the figures before.
"""

import numpy as np

from waterspout.traffic.columns import (
    Column,
    Columns,
    constant,
    in_order,
    is_uniform,
    joined_key,
    length,
    only,
    pick,
    run_lengths,
    run_numbers,
    run_starts,
    run_sums,
    sorted_by,
    spread,
    summed,
    take,
)
from waterspout.traffic.counting.rows import PLACE, counts, placed_key, within
from waterspout.traffic.counting.streams import DAY_MEASURES, NO_ID, Panel
from waterspout.traffic.formats import DAY_SECONDS

MOST_GAP_SECONDS = 30 * 60

VISIT_TYPES = {"site": "<u8", "entry": "<u8", "exit": "<u8", "pv": "<i8", "first": "<i4", "last": "<i4"}
"""Beside `key`, which stands for the day and the visitor."""


def as_spans(views: Columns) -> Columns:
    page = views.get("page", constant(NO_ID, length(views), np.uint64))
    times = {"first": views["second"], "last": views["second"]}
    return only(views, "key", *PLACE) | {"entry": page, "exit": page, "pv": views["hits"], **times}


def in_time_order(rows: Columns, time: str) -> Columns:
    """The rows of each key and site together, and among them by the column `time`."""
    order, keys = in_order(within(rows["key"], rows["site"]))
    if len(visitors := run_starts(keys)) < len(keys):
        seconds = rows[time].take(order)
        line = _stretches(visitors, seconds, seconds) + seconds
        order = sorted_by({"line": line, "order": order}, "line")["order"]
    return take(rows, order)


def merged(spans: Columns) -> Columns:
    """The visits of each key and site, together and in time order."""
    return visits_in(in_time_order(spans, "first"))


def visits_in(spans: Columns) -> Columns:
    """As `merged`, for spans that are `in_time_order`. Within one second, pages' ids settle the order."""
    total, first, last = length(spans), spans["first"], spans["last"]
    visitors = run_starts(spans["key"], spans["site"])
    if len(visitors) == total:
        return spans
    reach = last
    if last is not first:
        stretches = _stretches(visitors, first, last)
        reach = (np.maximum.accumulate(stretches + last) - stretches).astype(last.dtype)
    begins = np.r_[True, first[1:] - reach[:-1] > MOST_GAP_SECONDS]
    begins[visitors] = True
    starts = np.flatnonzero(begins)
    visits = take(only(spans, "key", *PLACE, "first"), starts)
    visits["last"] = reach.take(starts + run_lengths(starts, total) - 1)
    visits["pv"] = run_sums(spans["pv"], starts)
    for end, time, choose, never in (
        ("entry", "first", np.minimum, ~np.uint64(0)),
        ("exit", "last", np.maximum, np.uint64(0)),
    ):
        if is_uniform(spans[end]):
            visits[end] = pick(spans[end], starts)
        else:
            is_at_end = spans[time] == spread(visits[time], starts, total)
            visits[end] = choose.reduceat(np.where(is_at_end, spans[end], never), starts)
    return visits


def _stretches(visitors: Column, first: Column, last: Column) -> Column:
    """Added to the rows' seconds, it puts each visitor on one long time line after the one before."""
    stretch_seconds = int(last.max()) - int(first.min()) + 1
    return run_numbers(visitors, len(first)) * stretch_seconds


def visitors_of(visits: Columns) -> Columns:
    """One row for each key and site of `merged` visits."""
    starts = run_starts(visits["key"], visits["site"])
    visit_counts = run_lengths(starts, length(visits))
    return take(only(visits, "key", *PLACE), starts) | {
        "last": visits["last"][starts + visit_counts - 1],
        "pv": run_sums(visits["pv"], starts),
        "uv": constant(1, len(starts)),
        "visits": visit_counts,
        "bounces": run_sums(visits["pv"] == 1, starts),
        "visit_seconds": run_sums(visits["last"] - visits["first"], starts),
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
        # Where most visitors have one view, nearly all tie for the last place.
        rank = (rows["pv"].astype(np.uint64) << np.uint64(24)) | (~rows["id"] >> np.uint64(40))
        rows = take(rows, rank >= np.partition(rank, -most)[-most])
    places = joined_key(rows["site"], rows["day"])
    order = np.lexsort((rows["id"], -rows["pv"], places))
    starts = run_starts(places[order])
    return take(rows, order[np.arange(len(order)) - spread(starts, starts, len(order)) < most])
