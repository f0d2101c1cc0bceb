"""What a column means, by its name. One table serves headers, JSON keys, W3C fields and format variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from waterspout import WaterspoutError, suggest
from waterspout.traffic.formats import ReadOptions

# Where a log has several columns for a role, the earliest name here that holds a value wins.
NAMES_BY_ROLE = {
    "time": """StartLocal StartUTC time_iso8601 time_local local_time timestamp datetime event_time event_timestamp
        access_time visit_time view_time track_time log_time EdgeStartTimestamp ts time iso8601 time_utc
        timestamp_utc datetime_utc utc_time timestamp_ms time_ms ts_ms epoch epoch_ms epoch_time unix_time
        unix_timestamp msec created_at visited_at viewed_at logged_at received_at start_time seen when""",
    "date": "date event_date visit_date log_date day",
    "session": "session session_id session_key sess_id sess sid jsessionid phpsessid visitor visitor_id",
    "user": "user_id uid uuid guid client_id cookie_id device_id anonymous_id",
    "forwarded": """x_forwarded_for proxy_add_x_forwarded_for forwarded_for x_forward_for xff forwarded
        cf_connecting_ip true_client_ip x_real_ip real_ip""",
    "client": """client_ip ClientHost c-ip remote_ip remote_addr remote_address ClientAddr client_address ip ip_address
        ip_addr visitor_ip user_ip source_ip src_ip remote_host client remote address addr peer_addr""",
    "agent": "user_agent user_agent_original ClientRequestUserAgent agent ua",
    "request": "request request_line",
    "method": "method verb ClientRequestMethod",
    "target": "request_uri RequestPath request_url ClientRequestURI url_original",
    "path": "uri uri_stem url page_url path url_path page_path pathname page document_uri",
    "query": "uri_query query_string url_query args query",
    "status": """status status_code sc-status DownstreamStatus elb_status_code response_status response_code
        response_status_code EdgeResponseStatus original_status""",
    "referrer": "referer referrer referer_url referrer_url ClientRequestReferer",
    "site": "x_host_header host hostname vhost virtual_host domain site website ClientRequestHost server_name",
}

# What servers put before a header's or a request's own name: http_referer, cs(Referer), request.headers.Referer.
_PREFIXES = re.compile("http(?:request)?|request(?:headers?)?|req(?:headers)?|headers|cs")
_HEADER_ROLES = {"agent", "referrer", "forwarded", "site"}
_REQUEST_ROLES = {"request", "method", "status"}
_HTTP_STATUS = re.compile(r"[1-5](?:\d\d|[.,]\d+E)")


def plain(name: str) -> str:
    """A name without its letter case and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


_MEANINGS = {
    plain(name): (role, rank) for role, names in NAMES_BY_ROLE.items() for rank, name in enumerate(names.split())
}


@lru_cache(maxsize=4096)
def meaning(name: str) -> tuple[str, int] | None:
    """The role of a column, and its rank among the names of that role."""
    word = plain(name)
    if word in _MEANINGS:
        return _MEANINGS[word]
    prefix = _PREFIXES.match(word)
    if not prefix or word[prefix.end() :] not in _MEANINGS:
        return None
    role, rank = _MEANINGS[word[prefix.end() :]]
    if role in _HEADER_ROLES:
        return role, rank
    # `request_time` is a duration, and a header that a client calls Status is not the status.
    is_misleading = role in ("time", "date", "session", "user") or "header" in prefix[0]
    return None if is_misleading else (role, rank + len(_MEANINGS))


def role_of(name: str) -> str | None:
    return found[0] if (found := meaning(name)) else None


class ColumnError(WaterspoutError):
    """A log lacks a column that is needed. The message is a sentence without the log's name."""


@dataclass(frozen=True)
class Roles:
    """Which columns play which role. `session` and `user` have become `visitor`, or have been dropped."""

    positions: dict[str, list[int]]
    tracking: bool

    def used(self) -> list[int]:
        return sorted({position for positions in self.positions.values() for position in positions})


def by_role(names: Sequence[str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for (role, _), position in sorted((known, at) for at, name in enumerate(names) if (known := meaning(name))):
        found.setdefault(role, []).append(position)
    return found


@lru_cache(maxsize=256)
def assign_roles(names: tuple[str, ...], options: ReadOptions) -> Roles:
    found = by_role(names)
    if options.time:
        found["time"] = [position_of(options.time, names, "--time")]
    if dates := found.pop("date", None):
        if "time" not in found:
            found["time"] = dates
        elif options.time or plain(names[found["time"][0]]) in ("time", "timeutc", "localtime"):
            found["date"] = dates
    if "time" not in found:
        raise ColumnError("No column is known to hold the time. Pick one with --time.")

    has_requests, has_address = bool(_REQUEST_ROLES & found.keys()), "client" in found or "forwarded" in found
    sessions, users = found.pop("session", []), found.pop("user", [])
    if options.visitor:
        found["visitor"] = [position_of(options.visitor, names, "--visitor")]
        found["site"] = [position for position in found.get("site", []) if position not in found["visitor"]]
    elif sessions and not (has_requests and has_address):
        found["visitor"] = sessions[:1]
    elif users and not has_address:
        found["visitor"] = users[:1]
    elif not has_address:
        hosts = [position for position in found.get("site", []) if plain(names[position]) in ("host", "hostname")]
        if not hosts:
            raise ColumnError("No column is known to hold a session or an address. Pick one with --visitor.")
        found["client"] = hosts[:1]
        found["site"].remove(hosts[0])
    positions = {role: positions for role, positions in found.items() if positions}
    return Roles(positions, tracking="visitor" in positions and not has_requests)


def without_other_statuses(
    names: Sequence[str], values_at: Callable[[int], Iterable[str]], options: ReadOptions
) -> tuple[str, ...]:
    """A tracking log may have a `status` of its own, such as "active". That column loses its name, and so its role."""
    positions = by_role(names).get("status", [])
    others = tuple("" if at in positions else name for at, name in enumerate(names))
    with suppress(ColumnError):
        if positions and assign_roles(others, options).tracking:
            values = {value for at in positions for value in values_at(at)} - {"", "-", "0", "000"}
            if values and not any(map(_HTTP_STATUS.match, values)):
                return others
    return tuple(names)


def position_of(choice: str, names: Sequence[str], flag: str) -> int:
    """Where the column is that a user chose by name, or by position from 1."""
    if choice.isdecimal():
        if not 1 <= int(choice) <= len(names):
            raise ColumnError(f"{flag} is {choice}, but its columns are 1 to {len(names)}.")
        return int(choice) - 1
    plain_names = [plain(name) for name in names]
    for wanted, among in ((choice, names), (plain(choice), plain_names)):
        if wanted and wanted in among:
            return among.index(wanted)
    if (role := role_of(choice)) and (synonyms := by_role(names).get(role)) and role not in ("session", "user"):
        return synonyms[0]
    known = [name for name in names if name]
    raise ColumnError(
        f"{flag} is {choice!r}, but it has no such column. {suggest(choice, known)} A position works too."
    )
