"""The HTML around the scripts, and the content security policy that goes with it."""

import json
import secrets
from html import escape
from pathlib import Path
from string import Template
from typing import Any, NamedTuple
from urllib.parse import quote

STATIC = Path(__file__).with_name("static")
DASHBOARD_LIBRARIES = {
    "htm": "vendor/htm/htm.mjs",
    "preact": "vendor/preact/preact.mjs",
    "preact/hooks": "vendor/preact/hooks.mjs",
    "uplot": "vendor/uplot/uPlot.esm.js",
}
DASHBOARD_STYLES = ("vendor/uplot/uPlot.min.css", "shared/theme.css", "shared/parts.css", "traffic/traffic.css")
_LIBRARIES = DASHBOARD_LIBRARIES | {"dagre": "vendor/dagre/dagre.esm.js"}
_STYLES = (*DASHBOARD_STYLES, "topology/topology.css")
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; require-trusted-types-for 'script'"


class Page(NamedTuple):
    html: str
    policy: str

    @property
    def headers(self) -> dict[str, str]:
        return {"Content-Security-Policy": f"{self.policy}; frame-ancestors 'none'"}


def served_page(settings: dict[str, Any]) -> Page:
    nonce = secrets.token_urlsafe()
    links = [f'<link rel="stylesheet" href="static/{path}">' for path in _STYLES]
    imports = {name: f"./static/{path}" for name, path in _LIBRARIES.items()}
    head = "\n".join([*links, scripts(nonce, settings, imports, "./static/main.js")])
    sources = f"script-src 'self' 'nonce-{nonce}'; style-src 'self'; font-src 'self'; connect-src 'self'"
    return page("Waterspout", sources, head, "<noscript>This page needs JavaScript.</noscript>")


def locked_page() -> Page:
    """Stands alone, since its visitor may fetch nothing else."""
    nonce = secrets.token_urlsafe()
    style = (
        "html { color-scheme: light dark; font: 16px/1.6 system-ui, sans-serif; margin: 30vh 1em; text-align: center }"
    )
    body = (
        "<h1>This page needs its token</h1>"
        "<p>Open the link that Waterspout printed when the server started. It ends in <code>?token=…</code></p>"
    )
    return page("Waterspout", f"style-src 'nonce-{nonce}'", f'<style nonce="{nonce}">{style}</style>', body)


def page(title: str, sources: str, head: str, body: str) -> Page:
    """`sources` are the policy's directives for what this page may load."""
    policy = f"{_POLICY}; {sources}"
    template = Template(Path(__file__).with_name("page.html").read_text("utf-8"))
    icon = quote((STATIC / "icon.svg").read_bytes())
    return Page(template.substitute(title=escape(title), policy=policy, icon=icon, head=head, body=body), policy)


def scripts(nonce: str, settings: dict[str, Any], imports: dict[str, str], main: str) -> str:
    return "\n".join(
        [
            f'<script type="application/json" id="settings">{_inert_json(settings)}</script>',
            f'<script type="importmap" nonce="{nonce}">{_inert_json({"imports": imports})}</script>',
            f'<script type="module" nonce="{nonce}">import "{main}";</script>',
        ]
    )


def _inert_json(value: Any) -> str:
    """Without "<", no text in it can end its script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
