"""Reads the results, also while they are written. Each call sees one commit, and any thread may make it."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import date, timedelta
from itertools import groupby, repeat
from pathlib import Path
from typing import Any, Literal, TypeAlias

from xxhash import xxh3_64_digest

from waterspout import StateError, WaterspoutError, suggest
from waterspout.traffic.counting.streams import DAY_MEASURES
from waterspout.traffic.results.database import LATEST_DATE, OTHER, SCHEMA, check_version, stored_rules
from waterspout.traffic.rules import Rules

Row: TypeAlias = dict[str, Any]

RECENT_SECONDS = 300
_CLOCK_SKEW_SECONDS = 60
_IN_RANGE = "site = :site AND date BETWEEN :since AND :until"

_SERIES = {
    "day": f"SELECT date, pv, uv, max_depth, visits, bounces, visit_seconds FROM days WHERE {_IN_RANGE} ORDER BY date",
    "hour": f"SELECT date, hour, pv, uv FROM hours WHERE {_IN_RANGE} ORDER BY date, hour",
}

_PAGE_TOTALS = f"""
    CREATE TEMP TABLE page_totals AS
    SELECT path, sum(pv) AS pv, sum(uv) AS uv,
        sum(entries) AS entries, sum(entry_uv) AS entry_uv, sum(exits) AS exits, sum(exit_uv) AS exit_uv
    FROM pages WHERE {_IN_RANGE} GROUP BY id"""


def _ranked_pages(columns: str, by: str) -> str:
    return f"SELECT path, {columns} FROM page_totals WHERE {by} > 0 ORDER BY {by} DESC, path LIMIT :top"


def _ranked(panel: str, columns: str) -> str:
    return f"""
        SELECT {columns} FROM breakdowns WHERE panel = '{panel}' AND {_IN_RANGE}
        GROUP BY breakdowns.name HAVING sum(hits) > 0 ORDER BY sum(hits) DESC, breakdowns.name LIMIT :top"""


_VIEWS = "name, sum(hits) AS pv, sum(uv) AS uv"
_LISTS = {
    "hours": _SERIES["hour"],
    "depths": f"SELECT depth, sum(uv) AS uv FROM depths WHERE {_IN_RANGE} GROUP BY depth ORDER BY depth",
    "visitors": f"SELECT date, visitor, pv FROM visitors WHERE {_IN_RANGE} ORDER BY pv DESC, date, id LIMIT :top",
    "pages": _ranked_pages("pv, uv", "pv").replace(":top", ":top_pages"),
    "entry_pages": _ranked_pages("entries AS visits, entry_uv AS uv", "entries"),
    "exit_pages": _ranked_pages("exits AS visits, exit_uv AS uv", "exits"),
    "referrers": _ranked("referrer", _VIEWS),
    "browsers": _ranked("browser", _VIEWS),
    "systems": _ranked("system", _VIEWS),
    "devices": _ranked("device", _VIEWS),
    "params": _ranked("param", _VIEWS),
    "statuses": _ranked("status", "CAST(name AS INTEGER) AS status, sum(hits) AS hits"),
    "not_found": _ranked("not_found", "name AS path, sum(hits) AS hits"),
    "bots": _ranked("bot", "name, sum(hits) AS hits"),
    "sites": """
        SELECT site, sum(pv) AS pv, sum(uv) AS uv FROM days WHERE site > '' AND date BETWEEN :since AND :until
        GROUP BY site ORDER BY pv DESC, site LIMIT :top""",
    "rejects": "SELECT source AS file, line, reason, text FROM rejects ORDER BY source, line LIMIT :top",
    "sources": "SELECT * FROM sources ORDER BY source",
}


def database_in(folder: Path) -> Path:
    """Where a run keeps its results. The file exists if the run is a traffic job."""
    return folder / "traffic.sqlite"


class Results:
    """Dates are inclusive, and None leaves an end open. A `site` of None means all sites together."""

    def __init__(self, database: Path) -> None:
        self.database = database

    def exists(self) -> bool:
        """Until it does, every query answers as if nothing had been counted."""
        return self.database.exists()

    def overview(self) -> Row:
        """`commits` grows with every change."""
        with self._reading() as sql:
            days = f"SELECT min(date) AS first_date, ({LATEST_DATE}) AS last_date FROM days WHERE site = ''"
            sites = [row["site"] for row in _rows(sql, _LISTS["sites"], _range() | {"top": 1000})]
            return _rows(sql, days)[0] | {"sites": sites} | _rows(sql, "SELECT commits, updated_at FROM job")[0]

    def rules(self) -> Rules | None:
        with self._reading() as sql:
            return stored_rules(sql)

    def following(self) -> Row | None:
        """The `ReadOptions` of the latest run, if it followed files."""
        with self._reading() as sql:
            options: Row | None = json.loads(sql.execute("SELECT following FROM job").fetchone()[0])
            return options

    def recent_visitors(self, site: str | None = None) -> int:
        now = time.time()
        with self._reading() as sql:
            if sql.execute("SELECT max(has_zone) FROM sources").fetchone()[0] == 0:
                now = (stored_rules(sql) or Rules()).wall_clock(now)
            query = "SELECT total(uv) FROM last_seen WHERE site = ? AND time BETWEEN ? AND ?"
            return int(sql.execute(query, (site or "", now - RECENT_SECONDS, now + _CLOCK_SKEW_SECONDS)).fetchone()[0])

    def series(
        self,
        since: date | None = None,
        until: date | None = None,
        site: str | None = None,
        by: Literal["day", "hour"] = "day",
    ) -> list[Row]:
        """Only the days or hours that have views."""
        with self._reading() as sql:
            return _rows(sql, _SERIES[by], _range(since, until, site))

    def page_history(
        self, path: str, since: date | None = None, until: date | None = None, site: str | None = None
    ) -> list[Row]:
        page_id = 0 if path == OTHER else int.from_bytes(xxh3_64_digest(path.encode(errors="replace")), signed=True)
        query = f"""
            SELECT date, pv, uv, entries, exits FROM pages
            WHERE site = :site AND id = :id AND date IN (SELECT date FROM days WHERE {_IN_RANGE}) ORDER BY date"""
        with self._reading() as sql:
            return _rows(sql, query, _range(since, until, site) | {"id": page_id})

    def check_site(self, site: str) -> None:
        with self._reading() as sql:
            if sql.execute("SELECT 1 FROM days WHERE site = ?", (site,)).fetchone() is None:
                raise WaterspoutError(
                    f"No view of the site {site!r} is counted. {suggest(site, self.overview()['sites'])}"
                )

    def report(
        self,
        since: date | None = None,
        until: date | None = None,
        site: str | None = None,
        top: int = 10,
        top_pages: int | None = None,
    ) -> Row:
        """Everything, as `waterspout traffic --json` prints it. Each ranking has up to `top` rows."""
        values = _range(since, until, site) | {"top": top, "top_pages": top_pages or top}
        with self._reading() as sql:
            days = _rows(sql, _SERIES["day"], values)
            sql.execute(_PAGE_TOTALS, values)
            report = {
                "since": since and since.isoformat(),
                "until": until and until.isoformat(),
                "site": site,
                "totals": _totals(days),
                "previous": _previous(sql, since, until, site),
                "days": days,
                "months": [{"month": month} | _sums(list(rows)) for month, rows in groupby(days, _month)],
                **{name: _rows(sql, query, values) for name, query in _LISTS.items()},
                "lines": _rows(sql, "SELECT counted + filtered + rejected AS read, * FROM lines")[0],
                "rules": asdict(stored_rules(sql) or Rules()),
                "rule_changes": [
                    row | {"rules": json.loads(row["rules"])}
                    for row in _rows(sql, "SELECT date, changed_at, rules FROM rules ORDER BY rowid")[1:]
                ],
            }
        return report | {"notes": list(_notes(report))}

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        exists = self.exists()
        place = f"{self.database.absolute().as_uri()}?mode=ro" if exists else ":memory:"
        try:
            with closing(sqlite3.connect(place, timeout=30, uri=True, isolation_level=None)) as sql:
                if exists:
                    check_version(sql, self.database)
                else:
                    sql.executescript(SCHEMA.read_text())
                sql.execute("PRAGMA cache_size = -32000")
                sql.execute("BEGIN")
                yield sql
        except sqlite3.DatabaseError as error:
            raise StateError(f"Can't read {self.database}: {error}.") from None


def _range(since: date | None = None, until: date | None = None, site: str | None = None) -> Row:
    return {"since": str(since or date.min), "until": str(until or date.max), "site": site or ""}


def _rows(sql: sqlite3.Connection, query: str, values: Row | None = None) -> list[Row]:
    cursor = sql.execute(query, values or {})
    names = [column[0] for column in cursor.description]
    return list(map(dict, map(zip, repeat(names), cursor)))


def _month(day: Row) -> str:
    month: str = day["date"][:7]
    return month


def _sums(days: list[Row]) -> Row:
    return {name: sum(day[name] for day in days) for name in DAY_MEASURES}


def _totals(days: list[Row]) -> Row:
    sums = _sums(days)
    ratios = {"bounce_rate": "bounces", "mean_visit_seconds": "visit_seconds", "views_per_visit": "pv"}
    per_visit = {name: sums[amount] / sums["visits"] if days else None for name, amount in ratios.items()}
    return sums | {"max_depth": max((day["max_depth"] for day in days), default=0)} | per_visit


def _previous(sql: sqlite3.Connection, since: date | None, until: date | None, site: str | None) -> Row | None:
    """The totals of as many days just before."""
    if since is None:
        return None
    until = until or max(since, date.fromisoformat(sql.execute(LATEST_DATE).fetchone()[0] or str(since)))
    if (span := until - since + timedelta(1)) > since - date.min or until < since:
        return None
    values = _range(since - span, since - timedelta(1), site)
    return {"since": values["since"], "until": values["until"]} | _totals(_rows(sql, _SERIES["day"], values))


def _notes(report: Row) -> Iterator[str]:
    if len(report["days"]) > 1:
        yield "Visitors are distinct within a day. Over several days they are the sum of each day's."
    for change in report["rule_changes"]:
        yield f"The rules changed to {Rules.of(change['rules']).as_flags()} for lines read after {change['date']}."
    lists = (report[name] for name in ("pages", "referrers", "params", "not_found"))
    if any(OTHER in row.values() for rows in lists for row in rows):
        yield f"{OTHER} sums the rarely seen values of days that have very many."
