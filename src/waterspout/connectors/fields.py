"""How connectors name a stream's fields, and turn their values into the keys and bytes that stores take."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from string import Formatter
from typing import Any, TypeAlias

import msgspec

from waterspout import Input, TopologyError, suggest

Fields: TypeAlias = str | Sequence[str] | Mapping[str, Any]
"""One name, several, or a dict of name to type."""

PLAIN = frozenset({str, int, type(None)})
"""Values of these types are equal in Python just where a store takes them for one key."""


def is_zoned(value: Any) -> bool:
    return isinstance(value, datetime) and value.utcoffset() is not None


def by_instant(value: Any) -> Any:
    """Python compares times of one zone by their clock reading, which repeats when clocks go back."""
    return value.astimezone(UTC) if is_zoned(value) else value


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def typed(fields: Fields, default: Any = None) -> dict[str, Any]:
    return dict(fields) if isinstance(fields, Mapping) else dict.fromkeys(names(fields), default)


def check_fields(connector: object, used: Sequence[str | None], inputs: Sequence[Input]) -> None:
    for edge in inputs:
        for name in used:
            if name is not None and name not in edge.fields:
                raise TopologyError(
                    f"{type(connector).__name__} uses {name!r}, no field of {edge.source!r}. "
                    f"{suggest(name, edge.fields)}"
                )


def common_fields(connector: object, used: Sequence[str | None], inputs: Sequence[Input]) -> tuple[str, ...]:
    """The fields of a connector whose inputs must all have the same ones, with `used` among them."""
    check_fields(connector, used, inputs)
    for edge in inputs:
        if edge.fields != inputs[0].fields:
            raise TopologyError(
                f"The inputs of {type(connector).__name__} must have the same fields, but {inputs[0].source!r} has "
                f"{inputs[0].fields} and {edge.source!r} has {edge.fields}. Give each its own bolt."
            )
    return inputs[0].fields


def _from_numpy(value: Any) -> Any:
    if type(value).__module__ != "numpy":
        raise TypeError(f"{value!r:.100} ({type(value).__name__}) can't be written as JSON")
    return value.tolist()


to_json = msgspec.json.Encoder(enc_hook=_from_numpy).encode


def to_bytes(value: Any) -> bytes:
    """Bytes as they are, text as UTF-8, dates and the like as their text, and all else as JSON."""
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return value
    encoded = to_json(value)
    return msgspec.json.decode(encoded, type=str).encode() if encoded.startswith(b'"') else encoded


def _key_part(value: Any, has_precision: bool) -> Any:
    """One form for a tuple's value and for whatever a frame's column makes of it."""
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, list | tuple):
        return [part if isinstance(part, bytes) else _key_part(part, has_precision) for part in value]
    if isinstance(value, datetime):
        # A column keeps a zone that has a name, as those of zoneinfo, pytz and dateutil do, but no bare offset.
        is_named = any(getattr(value.tzinfo, name, None) for name in ("key", "zone", "_filename"))
        return value if is_named else by_instant(value)
    if isinstance(value, Decimal) and value.is_finite():
        whole, _, fraction = f"{value:f}".partition(".")
        return Decimal(f"{whole}.{fraction.rstrip('0')}") if has_precision or fraction.strip("0") else int(value)
    return int(value) if isinstance(value, float) and value.is_integer() and not has_precision else value


class KeyTemplate:
    """A key such as "views_{day:%Y%m%d}_{qid}", in the syntax of `str.format`."""

    def __init__(self, template: str) -> None:
        self.text = template
        try:
            parts = list(Formatter().parse(template))
        except ValueError as error:
            raise TopologyError(f"The key {template!r} is malformed: {error}. Double a brace to keep it.") from None
        self.fields = tuple(dict.fromkeys(name for _, name, _, _ in parts if name is not None))
        by_position = ""
        for literal, name, style, conversion in parts:
            by_position += literal.replace("{", "{{").replace("}", "}}")
            if name is not None:
                by_position += f"{{{self.fields.index(name)}{'!' + conversion if conversion else ''}:{style}}}"
        self._by_position = by_position

    @cached_property
    def _has_precision(self) -> list[bool]:
        """For each field. An int refuses a format such as `.3`."""
        rounded = {name for _, name, style, _ in Formatter().parse(self.text) if re.search(r"\.\d", style or "")}
        return [name in rounded for name in self.fields]

    def fill(self, values: Sequence[Any]) -> bytes | None:
        """The key for these values of `fields`, or None if one of them is null."""
        if None in values:
            return None
        if not PLAIN.issuperset(map(type, values)):
            values = list(map(_key_part, values, self._has_precision))
        return self._by_position.format(*values).encode(errors="surrogateescape")

    @property
    def null_reason(self) -> str:
        return f"A field of the key {self.text!r} is null."
