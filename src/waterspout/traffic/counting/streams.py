"""The streams between the counter's bolts. They carry numbers only: `NAMES` gives the text behind each id."""

from enum import IntEnum

ALL_SITES = 0
"""The site id under which every figure is also counted, since one visitor may be on several sites."""

NO_ID = 0
"""Stands for a value that the line lacks."""


class Panel(IntEnum):
    """What a row of `COUNTS` is about. The numbers are part of the day files' format."""

    HOUR = 1
    DEPTH = 2
    LAST_SEEN = 3
    # From here on an id is the fingerprint of a name.
    PAGE = 4
    REFERRER = 5
    PARAM = 6
    BROWSER = 7
    SYSTEM = 8
    DEVICE = 9
    STATUS = 10
    NOT_FOUND = 11
    BOT = 12

    @property
    def field(self) -> str:
        return self.name.lower()


AGENT_PANELS = (Panel.BROWSER, Panel.SYSTEM, Panel.DEVICE)
VIEW_PANELS = (Panel.PAGE, Panel.REFERRER, Panel.PARAM)

VIEWS = "views"
"""One row for each page view. `second` counts from the day's midnight in UTC, so that gaps are true ones."""
VIEW_FIELDS = ("day", "visitor", "site", "second", "hour", *(panel.field for panel in VIEW_PANELS + AGENT_PANELS))

DAYS = "days"
"""Amounts to add. A late line can join two visits, so they may be negative."""
DAY_MEASURES = ("pv", "uv", "visits", "bounces", "visit_seconds")

COUNTS = "counts"
"""Amounts to add, like `DAYS`. Only pages have entries and exits."""
COUNT_MEASURES = ("hits", "uv", "entries", "entry_uv", "exits", "exit_uv")

BUSIEST = "busiest"
"""Candidates for a day's busiest visitors, with their views so far."""

NAMES = "names"
"""Sent for every id that gains hits, before the same checkpoint as the gain."""

LINES = "lines"

_COUNT_FIELDS = ("day", "site", "panel", "id", *COUNT_MEASURES)
CLASSIFIED = {VIEWS: VIEW_FIELDS, COUNTS: _COUNT_FIELDS, NAMES: ("id", "name"), LINES: ("counted", "filtered")}
COUNTED = {DAYS: ("day", "site", *DAY_MEASURES), COUNTS: _COUNT_FIELDS, BUSIEST: ("day", "site", "id", "pv")}
