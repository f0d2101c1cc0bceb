"""Compares a lookup's keys with a table's as SQL does, where Python's equality differs."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from math import nan
from typing import Any
from uuid import UUID

from waterspout.connectors.fields import PLAIN, by_instant, is_zoned
from waterspout.connectors.lookup import Row

_KINDS: dict[Any, str] = {str: "text", int | float | Decimal: "numbers", date: "times without a zone"}


def comparable(keys: list[Row], text_forms: Sequence[Callable[[str], str] | None]) -> list[Row]:
    if not any(text_forms) and PLAIN.issuperset(map(type, chain.from_iterable(keys))):
        return keys
    return [tuple(map(_comparable, key, text_forms)) for key in keys]


def kind_of(value: Any) -> str:
    """Values of different kinds never match."""
    if is_zoned(value):
        return "times with a zone"
    return next((name for kind, name in _KINDS.items() if isinstance(value, kind)), f"{type(value).__name__} values")


def kinds_of(values: Sequence[Any]) -> set[str]:
    return {kind_of(next(value for value in values if type(value) is one)) for one in set(map(type, values))}


def _comparable(value: Any, text_form: Callable[[str], str] | None) -> Any:
    if isinstance(value, str | UUID):
        return text_form(str(value)) if text_form else str(value)
    if value != value:
        return nan
    if isinstance(value, float) and not value.is_integer():
        return Decimal(repr(value))
    if isinstance(value, datetime) and not is_zoned(value) and value.time() == time():
        return value.date()
    return by_instant(value)
