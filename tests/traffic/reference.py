"""The figures of docs/traffic.md, computed a hit at a time with dicts and sets."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

from xxhash import xxh3_64_intdigest

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:125.0) Gecko/20100101 Firefox/125.0"
CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/124.0.0.0 Safari/537.36"
)
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "Version/17.4 Mobile/15E148 Safari/604.1"
)
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
AGENTS = {
    FIREFOX: ("Firefox", "Linux", "Desktop"),
    CHROME: ("Chrome", "Windows", "Desktop"),
    IPHONE: ("Mobile Safari", "iOS", "Phone"),
    GOOGLEBOT: ("Bot", "Bot", "Bot"),
    "": ("Unknown", "Unknown", "Unknown"),
}


def path_of(hit):
    return hit["target"] and hit["target"].partition("?")[0]


def is_page_view(hit):
    if hit["tracking"]:
        return hit["visitor"] is not None
    is_page = path_of(hit) != "" and not path_of(hit).lower().endswith((".css", ".png"))
    answered = hit["status"] // 100 == 2 or hit["status"] == 304
    return hit["method"] == "GET" and answered and is_page and hit["agent"] != GOOGLEBOT


def expected(hits, *, site=None, count_all=False, param=None):
    """What a report must hold, with each ranking as a dict."""
    counted = sum(count_all or is_page_view(hit) for hit in hits)
    lines = {"read": len(hits), "counted": counted, "filtered": len(hits) - counted, "rejected": 0}
    hits = [hit for hit in hits if site in (None, hit["site"])]
    views_of = defaultdict(list)
    for hit in hits:
        if count_all or is_page_view(hit):
            views_of[f"{_clock(hit):%F}", hit["visitor"] or (hit["client"], hit["agent"] or "")].append(hit)
    days, seen = defaultdict(Counter), defaultdict(lambda: defaultdict(list))
    for who, views in views_of.items():
        day = days[who[0]]
        day.update(pv=len(views), uv=1)
        day["max_depth"] = max(day["max_depth"], len(views))
        for visit in _visits(views):
            first, last = _instant(visit[0]), _instant(visit[-1])
            day.update(visits=1, bounces=int(len(visit) == 1), visit_seconds=last - first)
            seen["entry_pages"][min((path_of(v) for v in visit if _instant(v) == first), key=_page_id)].append(who)
            seen["exit_pages"][max((path_of(v) for v in visit if _instant(v) == last), key=_page_id)].append(who)
        for view in views:
            for panel, value in _values(view, param).items():
                seen[panel][value].append(who)
    panels = ("hours", "pages", "entry_pages", "exit_pages", "referrers", "params", "browsers", "systems", "devices")
    return {
        "lines": lines,
        "days": [{"date": date, **days[date]} for date in sorted(days)],
        "depths": Counter(map(len, views_of.values())),
        **{panel: {key: (len(who), len(set(who))) for key, who in seen[panel].items() if key} for panel in panels},
        "statuses": Counter(hit["status"] for hit in hits if hit["status"]),
        "not_found": Counter(path_of(hit) for hit in hits if hit["status"] == 404 and path_of(hit)),
        "bots": Counter("Googlebot" for hit in hits if hit["agent"] == GOOGLEBOT),
        "visitors": sorted((date, len(views)) for (date, _), views in views_of.items()),
    }


def comparable(report):
    """A report in the shape of `expected`."""
    found = {"lines": report["lines"], "days": report["days"]}
    found["hours"] = {(row["date"], row["hour"]): (row["pv"], row["uv"]) for row in report["hours"]}
    found["visitors"] = sorted((row["date"], row["pv"]) for row in report["visitors"])
    for panel in ("pages", "entry_pages", "exit_pages", "referrers", "params", "browsers", "systems", "devices"):
        found[panel] = {name: (amount, uv) for name, amount, uv in map(dict.values, report[panel])}
    for panel in ("depths", "statuses", "not_found", "bots"):
        found[panel] = dict(map(dict.values, report[panel]))
    return found


def _clock(hit):
    return datetime.fromtimestamp(hit["time"], UTC)


def _instant(hit):
    return hit["time"] - hit["offset"]


def _page_id(path):
    return xxh3_64_intdigest(path.encode()) if path else 0


def _visits(views):
    views = sorted(views, key=_instant)
    visits = [[views[0]]]
    for before, view in pairwise(views):
        if _instant(view) - _instant(before) > 1800:
            visits.append([])
        visits[-1].append(view)
    return visits


def _values(view, param):
    values = {"hours": (f"{_clock(view):%F}", _clock(view).hour), "pages": path_of(view)}
    host = urlsplit(view["referrer"] or "").hostname
    if host and host.removeprefix("www.") != (view["site"] or "").removeprefix("www."):
        values["referrers"] = host
    values["params"] = parse_qs(urlsplit(view["target"] or "").query).get(param, [None])[0]
    if view["agent"] is not None:
        values |= zip(("browsers", "systems", "devices"), AGENTS[view["agent"]], strict=True)
    return values
