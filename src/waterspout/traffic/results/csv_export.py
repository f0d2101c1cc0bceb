"""A report as one CSV table."""

import csv
from typing import Any, TextIO

from waterspout.connectors.files.parts import is_formula
from waterspout.control import harmless
from waterspout.traffic.results import Row

PANELS = (
    *("days", "months", "hours", "sites", "pages", "entry_pages", "exit_pages", "referrers", "params"),
    *("browsers", "systems", "devices", "depths", "visitors", "statuses", "not_found", "bots"),
)

_NAMING = ("month", "site", "path", "name", "depth", "visitor", "status")
_COLUMNS = ("panel", "date", "hour", "name", "pv", "uv", "max_depth", "visits", "bounces", "visit_seconds", "hits")


def write_csv(report: Row, panel: str | None, file: TextIO) -> None:
    """One panel in its own columns, or all of them, with whatever names a row in the column `name`."""
    if panel is None:
        rows = [
            {"panel": panel} | {"name" if key in _NAMING else key: value for key, value in row.items()}
            for panel in PANELS
            for row in report[panel]
        ]
    else:
        rows = report[panel]
    # Some spreadsheets split at semicolons, which would start a new cell inside unquoted text.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    columns = _COLUMNS if panel is None else list(rows[0] if rows else ())
    print(*columns, sep=",", file=file)
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(value: Any) -> Any:
    """Text that a spreadsheet shows and doesn't run."""
    if not isinstance(value, str):
        return value
    text = harmless(value).replace("\t", r"\t").replace("\n", r"\n")
    return f"'{text}" if is_formula(text) else text
