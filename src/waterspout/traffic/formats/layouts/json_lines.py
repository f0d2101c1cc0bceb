"""One JSON object a line, as nginx, Caddy and Traefik write them. A nested key is a column such as `request.uri`.

Keys may differ from line to line. A few lines of each block show which keys to expect; a line that has another, or
isn't plainly JSON, is read in Python and written again as plain JSON. Then Polars reads all at once.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from waterspout.traffic.columns import rows_where
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.layouts import WHOLE, Layout, pick
from waterspout.traffic.formats.lines import Lines
from waterspout.traffic.formats.roles import assign_roles, by_role, role_of, without_other_statuses

Path = tuple[str, ...]

_SAMPLE_LINES = 24
_MOST_DEPTH = 4
_MOST_KEYS = 300
_LONGEST_PATTERN = 200_000
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:[0-9a-cA-Ce-fE-F][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})*"'
_SCALAR = rf"(?:{_STRING}|-?(?:0|[1-9][0-9]{{0,17}})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?|true|false|null)"
_LEAF = rf"(?:{_SCALAR}|\[ *(?:{_SCALAR}(?: *, *{_SCALAR})*)? *\]|\{{ *\}})"
_SETTLED_ROLES = ("time", "date", "session", "user")


class JsonLines(Layout, frozen=True):
    """`columns` are those of the first lines. They decide who the visitor is; later lines may add to the rest."""

    def split(self, lines: Lines, options: ReadOptions) -> pl.DataFrame:
        frame, paths = self._read(lines, options)
        first = assign_roles(self.columns, options)
        names = [*self.columns, *sorted(paths.keys() - set(self.columns))]
        positions = {role: [*among] for role, among in first.positions.items()}
        settled = (*_SETTLED_ROLES, "status") if first.tracking else _SETTLED_ROLES
        for role, among in by_role(names).items():
            if role not in settled and (late := [at for at in among if at >= len(self.columns)]):
                positions[role] = [at for at in among if at in late or at in positions.get(role, ())]
        picked = pick(positions, lambda at: paths.get(names[at], pl.lit(None, pl.String)))
        for role in picked.keys() & first.positions.keys() & {"agent", "referrer"}:
            picked[role] = picked[role].fill_null("")
        # A server's other messages have a time too, but no client or status.
        essential = first.positions.keys() & ({"time"} if first.tracking else {"time", "client", "status"})
        picked[WHOLE] = pl.all_horizontal(picked[role].is_not_null() for role in essential)
        return frame.with_columns(**picked).select(*picked)

    def _read(self, lines: Lines, options: ReadOptions) -> tuple[pl.DataFrame, dict[str, pl.Expr]]:
        sampled = range(0, len(lines), -(-len(lines) // _SAMPLE_LINES))
        leaves = {path: value for row in sampled for path, value in _leaves(decode(lines[row]) or {})}
        leaves = dict(list(leaves.items())[:_MOST_KEYS])
        used = {self.columns[at] for at in assign_roles(self.columns, options).used()}

        def wanted(path: Path) -> bool:
            return bool(role_of(name := ".".join(path))) or name in used

        def rewrite(line: bytes) -> bytes:
            found = {path: value for path, value in _leaves(decode(line.decode()) or {}) if wanted(path)}
            for path, value in found.items():
                if len(leaves) < 2 * _MOST_KEYS:
                    leaves.setdefault(path, value)
            return json.dumps(_nested(found.items()), ensure_ascii=False).encode(errors="replace")

        ordinary = _object_pattern(_nested(leaves.items()))
        if len(lines) > _SAMPLE_LINES and len(ordinary) < _LONGEST_PATTERN:
            odd = rows_where(~lines.texts.str.contains(f"^{ordinary}$"))
        else:
            odd = np.arange(len(lines))
        lines = lines.mended(odd, rewrite)
        types = {path: pl.List(pl.String) if isinstance(value, list) else pl.String for path, value in leaves.items()}
        tree = _nested((path, kind) for path, kind in types.items() if wanted(path))
        if not tree:
            return pl.DataFrame({"none": [None] * len(lines)}), {}
        frame = pl.read_ndjson(lines.data, schema=_schema(tree), ignore_errors=True)
        return frame, {".".join(path): _column(path, kind) for path, kind in _leaves(tree)}


def decode(line: str) -> dict[str, Any] | None:
    r"""The object on a line, which may be an item of an array, or hold the \xHH that nginx writes by default."""
    line = line.strip().removeprefix("[").removesuffix("]").rstrip(", ")
    if not line.startswith("{"):
        return None
    if "\\x" in line:
        line = re.sub(r"\\(?:x([0-9A-Fa-f]{2})|.)", lambda escape: f"%{escape[1]}" if escape[1] else escape[0], line)
    try:
        found: dict[str, Any] = json.loads(line, strict=False, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return found


def recognise(sample: Sequence[str], head: Sequence[str], options: ReadOptions) -> tuple[int, JsonLines] | None:
    """How many lines of the sample are objects, and the columns of all the head."""
    if not (count := sum(bool(decode(line)) for line in sample)):
        return None
    objects = filter(None, map(decode, head))
    # Keys of other messages, such as a server's at its start, would pass for those of requests.
    paths = [[".".join(path) for path, _ in _leaves(found)] for found in objects]
    shapes = list(dict.fromkeys(map(tuple, paths)))
    requests = [shape for shape in shapes if by_role(shape).keys() >= {"client", "status"}]
    columns = tuple(dict.fromkeys(name for shape in requests or shapes for name in shape))[:_MOST_KEYS]

    def values_at(position: int) -> Iterator[str]:
        leaves = (leaf for line in sample for leaf in _leaves(decode(line) or {}))
        return (str(value or "") for path, value in leaves if ".".join(path) == columns[position])

    columns = without_other_statuses(columns, values_at, options)
    name = "Caddy" if "request.uri" in columns else "Traefik" if "RequestPath" in columns else "JSON"
    return count, JsonLines(name, columns)


def _leaves(found: dict[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in found.items():
        if not isinstance(value, dict):
            yield (*above, key), value
        elif not value:
            yield (*above, key, ""), None
        elif len(above) < _MOST_DEPTH:
            yield from _leaves(value, (*above, key))


def _nested(leaves: Iterable[tuple[Path, Any]]) -> dict[str, Any]:
    """The reverse of `_leaves`. Where a key is both a leaf and an object, the object wins."""
    tree: dict[str, Any] = {}
    for (*above, key), value in leaves:
        branch = tree
        for step in above:
            if not isinstance(branch.get(step), dict):
                branch[step] = {}
            branch = branch[step]
        branch.setdefault(key, value)
    return tree


def _object_pattern(tree: dict[str, Any]) -> str:
    """Matches valid JSON that has no other keys than these."""
    names = "|".join(
        pl.escape_regex(key) for key, value in tree.items() if not isinstance(value, dict) and _is_plain(key)
    )
    members = [f'"(?:{names})" *: *{_LEAF}'] + [
        f'"{pl.escape_regex(key)}" *: *{_object_pattern(value)}'
        for key, value in tree.items()
        if isinstance(value, dict) and _is_plain(key)
    ]
    member = f"(?:{'|'.join(members)})"
    return rf"\{{ *(?:{member}(?: *, *{member})*)? *\}}"


def _is_plain(key: str) -> bool:
    return len(key) < 100 and key.isprintable() and '"' not in key and "\\" not in key


def _schema(tree: dict[str, Any]) -> dict[str, Any]:
    return {key: pl.Struct(_schema(kind)) if isinstance(kind, dict) else kind for key, kind in tree.items()}


def _column(path: Path, kind: Any) -> pl.Expr:
    column = pl.col(path[0])
    for key in path[1:]:
        column = column.struct.field(key)
    return column if kind == pl.String else column.list.first()
