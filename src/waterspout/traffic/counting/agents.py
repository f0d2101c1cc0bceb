"""Tells bots from people, and names browsers, systems and devices.

Bots come from the crawler-user-agents list, browsers and systems from ua-parser. Upgrading either package updates them.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

if TYPE_CHECKING:
    from ua_parser import OS, Resolver, UserAgent

_MOST_AGENT_CHARACTERS = 400
_MOST_NAME_CHARACTERS = 60
_MOST_CACHED_AGENTS = 50_000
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


class Agent(NamedTuple):
    bot: str | None
    """None for a person."""
    browser: str
    system: str
    device: str


_known: dict[str, Agent] = {}
_lock = Lock()


def describe(agents: Sequence[str | None]) -> list[Agent]:
    texts = [(agent or "")[:_MOST_AGENT_CHARACTERS] for agent in agents]
    with _lock:
        if len(_known) > _MOST_CACHED_AGENTS:
            _known.clear()
        if new := list(set(texts).difference(_known)):
            _known.update(zip(new, _described(new), strict=True))
        return [_known[text] for text in texts]


def _described(agents: list[str]) -> Iterator[Agent]:
    agent = pl.col("agent")
    frame = pl.DataFrame({"agent": agents})
    found = frame.select(
        bot=_bot_name(agent), plain=agent.str.replace_all(_SERIAL_NUMBER, "1000"), device=_device(agent)
    )
    for bot, plain, device in found.iter_rows():
        yield Agent(bot, _BOT, _BOT, _BOT) if bot else Agent(None, *_browser_and_system(plain), device)


def _bot_name(agent: pl.Expr) -> pl.Expr:
    words, pattern = _listed_bots()
    listed = pl.coalesce(agent.str.extract_many(words, leftmost=True).list.first(), agent.str.extract(pattern, 0))
    name = pl.coalesce(
        # The list knows some bots by their URL, which makes a poor name.
        pl.when(~listed.str.contains(r"\..*/.")).then(listed),
        agent.str.replace_all(_PHONE_MAKER, "").str.extract(_SELF_DECLARED),
        listed,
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
    # Importing the package would read its list in the locale's encoding, which fails in some.
    package = find_spec("crawleruseragents")
    assert package and package.origin
    entries = json.loads(Path(package.origin).with_name("crawler-user-agents.json").read_bytes())
    is_plain = re.compile(r"(?:[^\\\[\](){}|^$*+?.]|\\\W)+").fullmatch
    patterns = [entry["pattern"] for entry in entries]
    words = [pattern.replace("\\", "") for pattern in patterns if is_plain(pattern)]
    return sorted(words, key=len, reverse=True), "|".join(pattern for pattern in patterns if not is_plain(pattern))


@lru_cache(_MOST_CACHED_AGENTS)
def _browser_and_system(agent: str) -> tuple[str, str]:
    from ua_parser import Domain

    found = _resolver()(agent, Domain.USER_AGENT | Domain.OS)
    return _family(found.user_agent), _family(found.os)


def _family(found: "UserAgent | OS | None") -> str:
    return found.family[:_MOST_NAME_CHARACTERS] if found and found.family not in ("", "Other") else _UNKNOWN


@cache
def _resolver() -> "Resolver":
    from ua_parser import load_lazy_builtins
    from ua_parser.regex import Resolver

    browsers, systems, _ = load_lazy_builtins()
    # The device rules name makes and models, which no report shows, and they are the slowest to load.
    return Resolver((browsers, systems, []))
