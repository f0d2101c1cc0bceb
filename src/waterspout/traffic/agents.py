"""Tells bots from people, and names browsers, systems and devices.

Bots come from the crawler-user-agents list, browsers and systems from ua-parser. Upgrading either package updates them.
"""

import re
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from ua_parser import OS, Resolver, UserAgent

_MOST_AGENT_CHARACTERS = 400
_MOST_NAME_CHARACTERS = 60
_MOST_CACHED_AGENTS = 100_000
_UNKNOWN = "Unknown"
_BOT = "Bot"

# What no list has caught up with usually says what it is, or gives an address to complain to. Cubot makes phones.
_SELF_DECLARED = r"([A-Za-z0-9_-]*(?i:bot|crawler|spider|scraper|fetcher|feedparser))(?:[/;)]|$| v?[0-9])"
_LINKING = r"^(?:Mozilla/[0-9.]+ \(compatible; ?)?([^/;( ]+).*https?://"
_PHONE_MAKER = r"(?i-u)cubot"

# Build and serial numbers make agents distinct without changing their browser or system.
_SERIAL_NUMBER = r"(?-u:\b)[0-9A-Fa-f-]{8,}(?-u:\b)|[0-9]{4,}"
_TABLET = r"iPad|Tablet[;)]|Kindle|Silk/|PlayBook"
_PHONE = r"Mobi|iPhone|iPod|Windows Phone|BlackBerry|Opera Mini|Symbian"
_TELEVISION = r"(?i-u)smart-?tv|hbbtv|appletv|crkey|roku|playstation|xbox|nintendo"
_DESKTOP = r"Windows|Macintosh|X11|CrOS"

_families: dict[str, tuple[str, str]] = {}
_lock = Lock()


def describe(agents: pl.Series) -> pl.DataFrame:
    """For each agent its `bot`, which is null for a person, and its `browser`, `system` and `device`."""
    agent = pl.col("agent")
    frame = agents.str.head(_MOST_AGENT_CHARACTERS).alias("agent").to_frame().with_columns(bot=_bot_name(agent))
    is_person = pl.col("bot").is_null()
    plain = frame.select(pl.when(is_person).then(agent.str.replace_all(_SERIAL_NUMBER, "1000")).fill_null(""))
    browsers, systems = zip(*_browsers_and_systems(plain.to_series().to_list()), strict=True)
    names = {"browser": pl.Series(browsers), "system": pl.Series(systems), "device": _device(agent)}
    return frame.select(
        "bot", **{field: pl.when(is_person).then(name).otherwise(pl.lit(_BOT)) for field, name in names.items()}
    )


def _bot_name(agent: pl.Expr) -> pl.Expr:
    words, pattern = _listed_bots()
    name = pl.coalesce(
        agent.str.extract_many(words, leftmost=True).list.first(),
        agent.str.extract(pattern, 0),
        agent.str.replace_all(_PHONE_MAKER, "").str.extract(_SELF_DECLARED),
        agent.str.extract(_LINKING),
    )
    return name.str.strip_chars(" /;:()+-").str.head(_MOST_NAME_CHARACTERS)


def _device(agent: pl.Expr) -> pl.Expr:
    devices = [(_TELEVISION, "TV or console"), (_TABLET, "Tablet"), (_PHONE, "Phone")]
    devices += [("Android", "Tablet"), (_DESKTOP, "Desktop")]
    return pl.coalesce(
        *(pl.when(agent.str.contains(sign)).then(pl.lit(name)) for sign, name in devices), pl.lit(_UNKNOWN)
    )


@cache
def _listed_bots() -> tuple[list[str], str]:
    """The list's plain words, longest first, and one pattern for the rest: as a pattern, all take long to compile."""
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    is_plain = re.compile(r"(?:[^\\\[\](){}|^$*+?.]|\\\W)+").fullmatch
    patterns = [entry["pattern"] for entry in CRAWLER_USER_AGENTS_DATA]
    words = [pattern.replace("\\", "") for pattern in patterns if is_plain(pattern)]
    return sorted(words, key=len, reverse=True), "|".join(pattern for pattern in patterns if not is_plain(pattern))


def _browsers_and_systems(agents: list[str]) -> list[tuple[str, str]]:
    from ua_parser import Domain

    wanted = Domain.USER_AGENT | Domain.OS
    with _lock:
        if len(_families) > _MOST_CACHED_AGENTS:
            _families.clear()
        for agent in set(agents).difference(_families):
            found = _resolver()(agent, wanted)
            _families[agent] = _family(found.user_agent), _family(found.os)
        return [_families[agent] for agent in agents]


def _family(found: "UserAgent | OS | None") -> str:
    return found.family[:_MOST_NAME_CHARACTERS] if found and found.family not in ("", "Other") else _UNKNOWN


@cache
def _resolver() -> "Resolver":
    from ua_parser import load_lazy_builtins
    from ua_parser.regex import Resolver

    browsers, systems, _ = load_lazy_builtins()
    # The device rules name makes and models, which no report shows, and they are the slowest to load.
    return Resolver((browsers, systems, []))
