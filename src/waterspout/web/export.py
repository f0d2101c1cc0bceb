"""The dashboard as one file: the same scripts and styles as the served page, with its figures inside."""

import re
import secrets
import time
from base64 import b64encode
from datetime import date
from html import escape
from pathlib import Path
from typing import Any

import msgspec

from waterspout.traffic.results import Results
from waterspout.web import dashboard, pages
from waterspout.web.periods import between, presets

_ROWS = 100
_MAIN = "traffic/exported.js"
_RELATIVE_IMPORT = re.compile(r'(?<= from ")\.[^"]+(?=";)')
_FONT_URL = re.compile(r'(?<=url\(")\.\./([^"]+\.woff2)')
_LICENCES = ("preact", "htm", "uplot", "inter")


def dashboard_html(
    database: Path, name: str | None, since: date | None = None, until: date | None = None, site: str | None = None
) -> str:
    """Of other days and sites it holds only the previous period's totals and the count of lines read."""
    title = site or name or "Traffic"
    figures = _figures(Results(database), since, until, site)
    settings = msgspec.to_builtins({"title": title, "exported_at": time.time(), **figures})
    nonce = secrets.token_urlsafe()
    head = [
        f"<!--\n{_licences()}\n-->",
        f'<style nonce="{nonce}">{_styles()}</style>',
        pages.scripts(nonce, settings, _modules(), _MAIN),
    ]
    totals = figures["views"]["all"]["totals"]
    summary = f"{title}: {totals['pv']:,} page views and {totals['uv']:,} visitors. The rest needs JavaScript."
    sources = f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; font-src data:"
    return pages.page(title, sources, "\n".join(head), f"<noscript>{escape(summary)}</noscript>").html


def _figures(results: Results, since: date | None, until: date | None, site: str | None) -> dict[str, Any]:
    stored = dashboard.whole_period(results.overview())
    whole = between(since, until, stored)
    shorter = {name: one for name, one in presets(whole).items() if one.since > whole.since}
    views = {
        name: dashboard.view(results, period, stored, site, _ROWS)
        for name, period in (shorter | {"all": whole}).items()
    }
    for view in views.values():
        if view["earlier"] and view["earlier"].since < whole.since and since is not None:
            view["earlier_chart"] = None
        if site is not None:
            view["sites"] = []
    paths = {row["path"] for view in views.values() for name in dashboard.PAGE_LISTS for row in view[name]}
    histories = [(path, dashboard.page_history(results, path, whole, site)) for path in sorted(paths)]
    return {"views": views, "histories": histories, "is_excerpt": bool(since or until)}


def _modules() -> dict[str, str]:
    """An import map of data URLs. Those have no folder, so each relative import becomes a name in the map."""
    sources: dict[str, str] = {}

    def gather(name: str) -> str:
        if name not in sources:
            path = pages.STATIC / name
            sources[name] = ""
            sources[name] = _RELATIVE_IMPORT.sub(
                lambda match: gather((path.parent / match[0]).resolve().relative_to(pages.STATIC.resolve()).as_posix()),
                path.read_text("utf-8"),
            )
        return name

    gather(_MAIN)
    libraries = {name: (pages.STATIC / path).read_bytes() for name, path in pages.DASHBOARD_LIBRARIES.items()}
    modules = libraries | {name: source.encode() for name, source in sources.items()}
    return {name: _data_url("text/javascript", source) for name, source in modules.items()}


def _styles() -> str:
    styles = "\n".join((pages.STATIC / path).read_text("utf-8") for path in pages.DASHBOARD_STYLES)
    return _FONT_URL.sub(lambda match: _data_url("font/woff2", (pages.STATIC / match[1]).read_bytes()), styles)


def _licences() -> str:
    """Each asks to travel with every copy."""
    return "\n\n".join(
        f"{name}:\n{(pages.STATIC / 'vendor' / name / 'LICENSE').read_text('utf-8')}" for name in _LICENCES
    )


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
