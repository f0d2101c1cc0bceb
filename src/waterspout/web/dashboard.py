"""What the traffic dashboard shows, for the served page and the exported file alike."""

from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.routing import Route

from waterspout.model.errors import WaterspoutError
from waterspout.traffic.results import Results
from waterspout.traffic.rules import Rules
from waterspout.web.answers import figures, query
from waterspout.web.periods import Period, Unit, between, plotted, presets

PAGE_LISTS = ("pages", "entry_pages", "exit_pages")
# Rejected lines stay out: they name the server's files, and a dashboard is made to be shared.
_SHOWN = (
    *PAGE_LISTS,
    *("referrers", "params", "sites", "browsers", "systems", "devices", "statuses", "not_found", "bots"),
    *("depths", "visitors", "months", "totals", "previous", "lines", "notes"),
)
_HOUR_FIELDS = ("pv", "uv")
_DAY_FIELDS = (*_HOUR_FIELDS, "visits", "bounces", "visit_seconds")
_USUAL_PRESET = "30d"


class _Choice(Struct, kw_only=True):
    period: Literal["day", "7d", "30d", "month", "year", "all"] | None = None
    since: date | None = None
    until: date | None = None
    site: str | None = None


class _ViewQuery(_Choice):
    top: Annotated[int, Meta(ge=1, le=1000)] = 10
    seen: str | None = None
    """The version that the page already has."""


class _PageQuery(_Choice):
    path: str


def routes(base: str, database_of: Callable[[Request], Path]) -> list[Route]:
    return [
        figures(base, lambda request: _news(Results(database_of(request)), query(request, _ViewQuery))),
        figures(f"{base}/page", lambda request: _page(Results(database_of(request)), query(request, _PageQuery))),
    ]


def whole_period(overview: dict[str, Any]) -> Period:
    """From the first day with views to the last that is not in the future. Before any, today."""
    first = overview["first_date"] or date.today().isoformat()
    return Period(date.fromisoformat(first), date.fromisoformat(overview["last_date"] or first))


def view(results: Results, period: Period, whole: Period, site: str | None, top: int) -> dict[str, Any]:
    report = results.report(period.since, period.until, site, top)
    rules = Rules.of(report["rules"])
    earlier, later = period.shifted(-1), period.shifted(1)
    if earlier is not None and earlier.until < whole.since:
        earlier = None
    if later is not None and later.since > whole.until:
        later = None
    future = (
        results.series(whole.until + timedelta(1), None, site) if period == whole and whole.until < date.max else []
    )
    return {name: report[name] for name in _SHOWN} | {
        "period": period,
        "period_days": period.days,
        "earlier": earlier,
        "earlier_days": earlier and Period(max(earlier.since, whole.since), earlier.until).days,
        "later": later,
        "days": report["days"][-top:],
        "unit": period.unit,
        "chart": _chart(results, period, site),
        "earlier_chart": earlier and _chart(results, earlier, site),
        "rules": None if rules == Rules() else rules.as_flags(),
        "is_latest": period.until == whole.until,
        "future_pv": sum(day["pv"] for day in future),
    }


def page_history(results: Results, path: str, period: Period, site: str | None) -> dict[str, Any]:
    unit: Unit = "month" if period.unit == "month" else "day"
    rows = results.page_history(path, period.since, period.until, site)
    return {"unit": unit, "period": period, "chart": plotted(rows, period, unit, ("pv", "uv", "entries", "exits"))}


def _news(results: Results, asked: _ViewQuery) -> dict[str, Any]:
    overview = results.overview()
    whole = whole_period(overview)
    preset, period = _chosen(asked, whole)
    version = f"{overview['commits']} {overview['updated_at']} {whole.until}"
    news = {"version": version, "recent_visitors": results.recent_visitors(asked.site)}
    if asked.seen == version:
        return news
    return news | {
        "preset": preset,
        "presets": list(presets(whole)),
        "sites": overview["sites"],
        "view": view(results, period, whole, asked.site, asked.top),
    }


def _page(results: Results, asked: _PageQuery) -> dict[str, Any]:
    whole = whole_period(results.overview())
    return page_history(results, asked.path, _history_period(_chosen(asked, whole)[1], whole), asked.site)


def _history_period(period: Period, whole: Period) -> Period:
    """Pages are counted by the day, so the history of a short period reaches a month back."""
    if period.unit != "hour":
        return period
    return Period(min(period.since, max(whole.since, presets(period)["30d"].since)), period.until)


def _chosen(asked: _Choice, whole: Period) -> tuple[str | None, Period]:
    if asked.since or asked.until:
        period = between(asked.since, asked.until, whole)
        if period.days < 1:
            raise WaterspoutError(f"The range ends on {period.until}, before it begins on {period.since}.")
        return None, period
    ranges = presets(whole)
    preset = asked.period or (_USUAL_PRESET if whole.days > ranges[_USUAL_PRESET].days else "all")
    return preset, ranges[preset]


def _chart(results: Results, period: Period, site: str | None) -> dict[str, list[int]]:
    if period.unit == "hour":
        return plotted(results.series(period.since, period.until, site, by="hour"), period, "hour", _HOUR_FIELDS)
    return plotted(results.series(period.since, period.until, site), period, period.unit, _DAY_FIELDS)
