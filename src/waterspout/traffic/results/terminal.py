"""The report for a terminal. Whatever came from a log goes through `_text`, so it is neither markup nor control."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from http import HTTPStatus
from itertools import zip_longest
from urllib.parse import unquote

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from waterspout.control import harmless
from waterspout.traffic.results import Row
from waterspout.traffic.rules import Rules

_MOST_WIDTH = 132
_TWO_COLUMN_WIDTH = 100
_GUTTER = 4
_MOST_DAYS = 62
_MOST_REJECTS = 5
_DEPTH_STEPS = (1, 2, 3, 5, 10, 20, 50, 100)
_ACCENT = "cyan"

_HEADINGS = {"pv": "Views", "uv": "Visitors", "visits": "Visits", "hits": "Requests"}
_RANKINGS = {
    "pages": "Top pages",
    "referrers": "Referrers",
    "entry_pages": "Entry pages",
    "exit_pages": "Exit pages",
    "sites": "Sites",
    "params": "Parameter",
    "browsers": "Browsers",
    "systems": "Systems",
    "devices": "Devices",
    "depths": "Depth (views in a day)",
    "visitors": "Busiest visitors",
    "bots": "Bots",
    "statuses": "Status codes",
    "not_found": "Not found (404)",
}


def print_report(report: Row, name: str | None, console: Console) -> None:
    width = min(console.width, _MOST_WIDTH)
    parts: list[RenderableType] = [_title(report, name)]
    if report["days"]:
        parts += [_headline(report, width), *_calendar(report, console, width), _hours(report["hours"], console)]
    parts += _rankings(report, width)
    for part in parts:
        console.print()
        console.print(part, width=width)
    console.print()
    for line in _footer(report):
        # Broken across lines, a file's name could no longer be clicked or searched for.
        console.print(line, soft_wrap=True)


def _title(report: Row, name: str | None) -> Text:
    only_site = next((row["site"] for row in report["sites"] if row["pv"] == report["totals"]["pv"]), None)
    title = _text(report["site"] or name or only_site or "Traffic", "bold")
    if not (days := report["days"]):
        return title + "  No page views" + (" in these dates." if report["since"] or report["until"] else ".")
    first, last = report["since"] or days[0]["date"], report["until"] or days[-1]["date"]
    return title + (f"  {first}" if first == last else f"  {first} to {last}")


def _headline(report: Row, width: int) -> Table:
    totals, previous = report["totals"], report["previous"]
    figures = [
        ("Page views", "pv", "{:,}".format),
        ("Visitors", "uv", "{:,}".format),
        ("Visits", "visits", "{:,}".format),
        ("Views per visit", "views_per_visit", "{:.1f}".format),
        ("Bounce rate", "bounce_rate", "{:.0%}".format),
        ("Visit duration", "mean_visit_seconds", _duration),
    ]
    cells = []
    for heading, key, show in figures:
        cell = Text.assemble((heading, "dim"), "\n", (show(totals[key]), f"bold {_ACCENT}"))
        if previous and previous[key]:
            change = totals[key] / previous[key] - 1
            cell.append(f"\n{change:+.0%}", "green" if (change >= 0) != (key == "bounce_rate") else "red")
        cells.append(cell)
    grid, in_a_row = Table.grid(padding=(0, 3)), len(cells) if width >= 80 else len(cells) // 2
    for start in range(0, len(cells), in_a_row):
        grid.add_row(*cells[start : start + in_a_row])
    if previous and previous["pv"]:
        grid.caption, grid.caption_justify = f"against {previous['since']} to {previous['until']}", "left"
    return grid


def _calendar(report: Row, console: Console, width: int) -> Iterator[Table]:
    days = report["days"] if report["since"] else report["days"][-_MOST_DAYS:]
    table = _periods(
        "Day", [f"{day['date']} {date.fromisoformat(day['date']):%a}" for day in days], days, console, width
    )
    if len(days) < len(report["days"]):
        table.caption, table.caption_justify = "The latest days. --since shows earlier ones.", "left"
    yield table
    if len(months := report["months"]) > 1:
        yield _periods("Month", [month["month"] for month in months], months, console, width)


def _periods(heading: str, labels: Sequence[str], rows: Sequence[Row], console: Console, width: int) -> Table:
    columns = {_HEADINGS[key]: [f"{row[key]:,}" for row in rows] for key in ("pv", "uv", "visits")}
    columns["Bounce"] = [f"{row['bounces'] / row['visits']:.0%}" for row in rows]
    columns["Duration"] = [_duration(row["visit_seconds"] / row["visits"]) for row in rows]
    if "max_depth" in rows[0]:
        columns["Max depth"] = [f"{row['max_depth']:,}" for row in rows]
    widths = [2 + max(map(len, [name, *cells])) for name, cells in columns.items()]
    while (used := len(labels[0]) + sum(widths[: len(columns)])) > width and len(columns) > 1:
        columns.popitem()
    table = _table(heading, list(columns))
    bar_width, most = min(width - used - 2, 40), max(row["pv"] for row in rows)
    mark = "#" if console.options.ascii_only else "▇"
    for label, row, *cells in zip(labels, rows, *columns.values(), strict=True):
        bar = [Text(mark * round(bar_width * row["pv"] / most), _ACCENT)] if bar_width >= 4 else []
        table.add_row(label, *cells, *bar)
    return table


def _hours(hours: Sequence[Row], console: Console) -> Text:
    views: Counter[int] = Counter()
    for row in hours:
        views[row["hour"]] += row["pv"]
    ((busiest, most),) = views.most_common(1)
    blocks, rows = " ..::|||#" if console.options.ascii_only else " ▁▂▃▄▅▆▇█", 3
    eighths = [-(-views[hour] * 8 * rows // most) for hour in range(24)]
    cell = "{0}{0} " if console.width >= 72 else "{0}"
    chart = Text.assemble(("Views by hour of day", "bold"), (f"  most at {busiest:02}:00, {most:,}\n", "dim"))
    for level in reversed(range(rows)):
        chart.append("".join(cell.format(blocks[min(max(top - 8 * level, 0), 8)]) for top in eighths) + "\n", _ACCENT)
    return chart.append("".join(f"{hour:02}".ljust(3 * len(cell.format(" "))) for hour in range(0, 24, 3)), "dim")


def _rankings(report: Row, width: int) -> Iterator[RenderableType]:
    is_paired = width >= _TWO_COLUMN_WIDTH
    # Alone, a table is no wider than its paths need, so that the eye finds their numbers.
    longest = max((len(row["path"]) for panel in _RANKINGS for row in report[panel] if "path" in row), default=0)
    table_width = (width - _GUTTER) // 2 if is_paired else min(width, max(longest, 40) + 24)
    tables = []
    for panel, heading in _RANKINGS.items():
        rows = _in_steps(report[panel]) if panel == "depths" else report[panel]
        if rows and (panel != "sites" or (len(rows) > 1 and not report["site"])):
            heading += f" {report['rules']['param'] or ''}" if panel == "params" else ""
            keys = [key for key in rows[0] if key in _HEADINGS]
            tables.append(table := _table(heading, [_HEADINGS[key] for key in keys], table_width))
            for row in rows:
                table.add_row(_label(row), *(f"{row[key]:,}" for key in keys))
    if not is_paired:
        yield from tables
        return
    for pair in zip_longest(tables[::2], tables[1::2]):
        grid = Table.grid(padding=(0, _GUTTER))
        grid.add_row(*pair)
        yield grid


def _in_steps(depths: Sequence[Row]) -> list[Row]:
    rows = []
    for least, beyond in zip_longest(_DEPTH_STEPS, _DEPTH_STEPS[1:]):
        label = (
            f"{least} or more" if beyond is None else f"{least}" if beyond == least + 1 else f"{least} to {beyond - 1}"
        )
        if visitors := sum(row["uv"] for row in depths if least <= row["depth"] < (beyond or row["depth"] + 1)):
            rows.append({"name": label, "uv": visitors})
    return rows


def _label(row: Row) -> Text:
    if "visitor" in row:
        return Text.assemble((f"{row['date']}  ", "dim"), _text(row["visitor"]))
    if "status" in row:
        label = Text(str(row["status"]), "red" if row["status"] >= 500 else "")
        with suppress(ValueError):
            label.append(f" {HTTPStatus(row['status']).phrase}", "dim")
        return label
    if "path" in row:
        with suppress(UnicodeDecodeError):
            return _text(unquote(row["path"], errors="strict"))
    return _text(next(iter(row.values())))


def _footer(report: Row) -> Iterator[Text]:
    lines, rules = report["lines"], Rules.of(report["rules"])
    yield _text(
        f"{lines['read']:,} lines read: {lines['counted']:,} counted, {lines['filtered']:,} filtered and "
        f"{lines['rejected']:,} rejected, with {rules.as_flags()}."
    )
    if lines["filtered"] and not rules.all:
        yield Text("Filtered lines are no page views: bots, assets, errors and the like. --all counts them.", "dim")
    for reject in report["rejects"][:_MOST_REJECTS]:
        yield _text(f"Rejected {reject['file']}:{reject['line']}: the line {reject['reason']}.", "yellow")
        if reject["text"]:
            yield _text(f"  {reject['text'][:_MOST_WIDTH]}", "dim")
    for description in list(dict.fromkeys(map(_reading, report["sources"])))[:_MOST_REJECTS]:
        yield _text(description, "dim")
    for note in report["notes"]:
        yield _text(note, "dim")


def _reading(source: Row) -> str:
    columns = [
        f"{role} from {source[f'{role}_column']}, such as {source[f'{role}_sample']}"
        for role in ("visitor", "time")
        if source[f"{role}_column"]
    ]
    return "; ".join([f"Format: {source['format']}", *columns]) + "."


def _table(heading: str, number_headings: Sequence[str], width: int | None = None) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", width=width, expand=width is not None)
    table.add_column(_text(heading, "bold not dim"), no_wrap=True, ratio=1)
    for name in number_headings:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(harmless(text).replace("\t", r"\t").replace("\n", r"\n"), style)


def _duration(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {whole:02}s" if minutes else f"{whole}s"
