"""One type for each column of a Parquet file, from batches whose types may differ."""

from typing import Any

import polars as pl

from waterspout.bolts.growing_frame import check_fits, common_type

_TEXT = (pl.String, pl.Categorical, pl.Enum)


def common_types(earlier: pl.Schema, later: pl.Schema) -> pl.Schema:
    """Like `common_type`, but it looks into lists and dicts, and mixes what one batch of rows may mix."""
    return pl.Schema({name: _common(name, kind, later[name]) for name, kind in earlier.items()})


def widened(frame: pl.DataFrame, types: pl.Schema) -> pl.DataFrame:
    """The frame in these types, or an error where that would change a value."""
    for column in frame:
        _check_each_fits(column, types[column.name])
    return frame.select(
        _cast(pl.nth(index), column.dtype, types[column.name]).alias(column.name) for index, column in enumerate(frame)
    )


def _common(field: str, earlier: Any, later: Any) -> Any:
    if earlier == later:
        return earlier
    if isinstance(earlier, pl.List | pl.Array) and isinstance(later, pl.List | pl.Array):
        return pl.List(_common(field, earlier.inner, later.inner))
    if isinstance(earlier, pl.Struct) and isinstance(later, pl.Struct):
        old, new = earlier.to_schema(), later.to_schema()
        if old.keys() == new.keys():
            return pl.Struct({name: _common(field, old[name], new[name]) for name in old})
    if earlier in _TEXT and later in _TEXT:
        return pl.String()
    for one, other in (earlier, later), (later, earlier):
        if one == pl.Boolean and other.is_numeric():
            return other
    return common_type(field, earlier, later)


def _check_each_fits(column: pl.Series, kind: Any) -> None:
    if column.dtype in (kind, pl.Null):
        return
    if isinstance(kind, pl.List):
        _check_each_fits(column.explode(), kind.inner)
    elif isinstance(kind, pl.Struct):
        for part in column.struct.unnest():
            _check_each_fits(part.alias(column.name), kind.to_schema()[part.name])
    else:
        check_fits(column, kind)


def _cast(value: pl.Expr, dtype: Any, kind: Any) -> pl.Expr:
    """Polars' own cast refuses dicts whose keys come in another order."""
    if dtype == kind:
        return value
    if isinstance(dtype, pl.List | pl.Array):
        return value.cast(pl.List(dtype.inner)).list.eval(_cast(pl.element(), dtype.inner, kind.inner))
    if isinstance(dtype, pl.Struct):
        old = dtype.to_schema()
        parts = [
            _cast(value.struct[list(old).index(new.name)], old[new.name], new.dtype).alias(new.name)
            for new in kind.fields
        ]
        return pl.when(value.is_not_null()).then(pl.struct(parts))
    return value.cast(kind)
