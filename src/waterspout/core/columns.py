"""Turns rows into a frame without loss, or says which field stands in the way.

Polars infers a column's type from its first values and coerces the rest, so that a late 2.5 becomes 2.
"""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import polars as pl

from waterspout.model.canonical import canonical_key
from waterspout.model.errors import WaterspoutError

_TYPES: dict[type, Any] = {
    bool: pl.Boolean,
    int: pl.Int64,
    float: pl.Float64,
    str: pl.String,
    bytes: pl.Binary,
    date: pl.Date,
    time: pl.Time,
    timedelta: pl.Duration("us"),
    object: pl.Object,
}
_INSPECTED = (list, tuple, dict, Decimal)


class _NotFiniteError(Exception):
    """Polars panics at such a Decimal."""


def rows_to_frame(rows: Sequence[Sequence[Any]], types: Mapping[str, Any]) -> pl.DataFrame:
    """A frame of these rows. `types` names the fields in order, each with a Python or Polars type, or with None."""
    columns = zip(*rows, strict=True) if rows else [()] * len(types)
    return pl.DataFrame(
        [_column(name, values, kind) for (name, kind), values in zip(types.items(), columns, strict=True)]
    )


class FrameBuilder:
    """`rows_to_frame` for one stream. A column that holds only None gets the type that it last had."""

    def __init__(self, types: Mapping[str, Any]) -> None:
        self._types = types
        self._last_types: dict[str, Any] = {}

    def __call__(self, rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
        frame = rows_to_frame(rows, self._types)
        for name, kind in zip(frame.columns, frame.dtypes, strict=True):
            if kind != pl.Null:
                self._last_types[name] = kind
            elif name in self._last_types:
                frame = frame.with_columns(frame.get_column(name).cast(self._last_types[name]))
        return frame


def reduce_objects(frame: pl.DataFrame) -> Any:
    """How to pickle a frame that has columns of Python objects, which Polars refuses to."""
    if pl.Object not in frame.dtypes:
        return NotImplemented
    return _frame_of, ([(column.name, column.to_list()) if column.dtype == pl.Object else column for column in frame],)


def _frame_of(columns: list[Any]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(one[0], one[1], dtype=pl.Object) if type(one) is tuple else one for one in columns])


def conform(frame: pl.DataFrame, types: Mapping[str, Any]) -> pl.DataFrame:
    """The frame with its columns in declared order, and cast to the declared types where that loses nothing."""
    if frame.columns != list(types):
        if set(frame.columns) != set(types):
            raise WaterspoutError(
                f"The frame has the columns {frame.columns}, but the stream's fields are {list(types)}. "
                "Select those columns, or change `outputs`."
            )
        frame = frame.select([pl.selectors.by_name(name) for name in types])
    for name, declared in types.items():
        if (kind := _polars_type(declared)) is not None and (column := frame.get_column(name)).dtype != kind:
            frame = frame.with_columns(_cast(column, kind))
    return frame


def _polars_type(declared: Any) -> Any:
    if isinstance(declared, pl.DataType) or (isinstance(declared, type) and issubclass(declared, pl.DataType)):
        return declared
    return _TYPES.get(declared)


def _column(name: str, values: Sequence[Any], declared: Any) -> pl.Series:
    kind = _polars_type(declared)
    if kind == pl.Object:
        return pl.Series(name, values, dtype=pl.Object)
    found = set(map(type, values)) - {type(None)}
    if not found:
        return pl.Series(name, values, dtype=kind or (pl.Datetime("us") if declared is datetime else pl.Null))
    try:
        column = _infer(name, values, found)
    except _NotFiniteError as error:
        raise WaterspoutError(
            f"Field {name!r} holds {error}, which no column of decimals can. Emit None in its place, or floats."
        ) from None
    except (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
        column = None
    if column is None:
        samples = list({type(value): value for value in values if value is not None}.values())
        raise WaterspoutError(
            f"Field {name!r} can't become a column without loss: it holds values such as {samples[:3]!r:.200}. "
            f"Emit one plain type in it, or declare it as `object`: outputs = {{{name!r}: object, ...}}."
        )
    return column if kind is None or column.dtype == kind else _cast(column, kind)


def _infer(name: str, values: Sequence[Any], found: set[type]) -> pl.Series | None:
    only = next(iter(found)) if len(found) == 1 else None
    if only in (bool, float, str, bytes, date, timedelta):
        return pl.Series(name, values, dtype=_TYPES[only])
    if only is int:
        try:
            return pl.Series(name, values, dtype=pl.Int64)
        except (TypeError, OverflowError):
            unsigned = all(value is None or 0 <= value < 2**64 for value in values)
            return pl.Series(name, values, dtype=pl.UInt64 if unsigned else pl.Int128)
    plain = _in_named_zone(values) if only is datetime else [_plain(value) for value in values]
    column = pl.Series(name, plain, strict=False)
    return column if column.dtype != pl.Object and _same(column.to_list(), plain) else None


def _in_named_zone(times: Sequence[datetime | None]) -> list[datetime | None]:
    """Polars refuses bare offsets beside a named zone, also where they are that zone's own."""
    zone = next((time.tzinfo for time in times if time and type(time.tzinfo) is not timezone), None)

    def named(time: datetime | None) -> datetime | None:
        if time and type(time.tzinfo) is timezone and (there := time.astimezone(zone)).utcoffset() == time.utcoffset():
            return there
        return time

    return list(map(named, times) if zone else times)


def _plain(value: Any) -> Any:
    if isinstance(value, _INSPECTED):
        if isinstance(value, dict):
            return {name: _plain(part) for name, part in value.items()}
        if not isinstance(value, Decimal):
            return [_plain(part) for part in value]
        if not value.is_finite():
            raise _NotFiniteError(repr(value))
    return value.tolist() if type(value).__module__ == "numpy" else value


def _same(left: Any, right: Any) -> bool:
    """Equality under which NaN equals NaN, and a time in a repeated hour equals itself in another zone."""
    if left == right:
        return True
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, datetime) and isinstance(right, datetime):
        return bool(canonical_key(left) == canonical_key(right))
    return bool(left != left and right != right)


def _cast(column: pl.Series, kind: Any) -> pl.Series:
    textual = (pl.String, pl.Categorical, pl.Enum)
    try:
        cast = column.cast(kind)
        same_family = (column.dtype in textual) == (cast.dtype in textual)
        rounds_by_choice = column.dtype.is_float() and cast.dtype.is_float()
        if column.dtype == pl.Null or rounds_by_choice or (same_family and cast.cast(column.dtype).equals(column)):
            return cast
    except pl.exceptions.PolarsError:
        pass
    raise WaterspoutError(
        f"Field {column.name!r} is declared as {kind}, but its {column.dtype} values don't fit that without loss."
    )
