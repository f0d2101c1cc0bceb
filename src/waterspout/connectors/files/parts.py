"""Writes frames into one open file, in each of `FileSink`'s formats."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from waterspout import WaterspoutError
from waterspout.connectors.fields import to_bytes, to_json

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^(\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_PART_BYTES = 256 * 2**20
_GATHERED_BYTES = 32 * 2**20


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run the text."""
    return bool(re.match(_FORMULA, text)) and not re.fullmatch(_NUMBER, text)


class Part:
    """Writes one file after another: `write` any number of times, then `end`."""

    def write(self, file: BinaryIO, frame: pl.DataFrame) -> None:
        raise NotImplementedError

    def is_full(self, file: BinaryIO) -> bool:
        return file.tell() >= _PART_BYTES

    def end(self, file: BinaryIO) -> None:
        """Writes what has been held back."""


class JsonLinesPart(Part):
    def write(self, file: BinaryIO, frame: pl.DataFrame) -> None:
        if any(map(_needs_python, frame.dtypes)):
            file.writelines([to_bytes(row) + b"\n" for row in frame.iter_rows(named=True)])
            return
        if any(map(_has_naive_times, frame.dtypes)):
            import polars as pl

            frame = frame.select(_with_iso_times(pl.nth(index), dtype) for index, dtype in enumerate(frame.dtypes))
        frame.write_ndjson(file)


class CsvPart(Part):
    def __init__(self, escape_formulas: bool) -> None:
        self._escape_formulas = escape_formulas

    def write(self, file: BinaryIO, frame: pl.DataFrame) -> None:
        import polars as pl

        if not file.tell():
            names = self._cell(pl.Series(frame.columns))
            pl.DataFrame([list(names)], orient="row").write_csv(file, include_header=False)
        pl.DataFrame([self._cell(column) for column in frame]).write_csv(file, include_header=False)

    def _cell(self, column: pl.Series) -> pl.Series:
        import polars as pl

        if column.dtype.is_nested() or _needs_python(column.dtype):
            column = _encoded(column, _as_cell)
        if not self._escape_formulas or column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        column = column.cast(pl.String)
        if not (has_sign := column.str.contains(_FORMULA)).any():
            return column
        return ("'" + column).zip_with(has_sign & ~column.str.contains(_NUMBER), column).alias(column.name)


class ParquetPart(Part):
    """Polars writes a Parquet file in one go, so frames are gathered until it ends."""

    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []
        self._size_bytes = 0.0

    def write(self, file: BinaryIO, frame: pl.DataFrame) -> None:
        import polars as pl

        from waterspout.connectors.files.parquet_types import common_types, widened

        if pl.Object in frame.dtypes:
            frame = pl.DataFrame([_encoded(one, to_json) if one.dtype == pl.Object else one for one in frame])
        for name, dtype in frame.schema.items():
            if any(isinstance(leaf, pl.Struct) for leaf in _leaves(dtype)):
                raise WaterspoutError(
                    f"Field {name!r} holds an empty dict, which Parquet has no type for. Emit None in its place, "
                    f"or have it written as JSON: outputs = {{{name!r}: object, ...}}."
                )
        if self._frames and (types := self._frames[0].schema) != frame.schema:
            common = common_types(types, frame.schema)
            frame = widened(frame, common)
            if common != types:
                self._frames = [widened(earlier, common) for earlier in self._frames]
        self._frames.append(frame)
        self._size_bytes += frame.estimated_size()

    def is_full(self, file: BinaryIO) -> bool:
        return self._size_bytes >= _GATHERED_BYTES

    def end(self, file: BinaryIO) -> None:
        import polars as pl

        if not any(map(len, self._frames)):
            return
        frame = pl.concat(self._frames)
        frame.write_parquet(file)
        # The empty frame hands the types on, so that a column of nulls in the next file doesn't lose its own.
        self._frames, self._size_bytes = [frame.clear()], 0


def _encoded(column: pl.Series, encode: Callable[[Any], bytes]) -> pl.Series:
    import polars as pl

    try:
        texts = [None if value is None else encode(value).decode() for value in column.to_list()]
    except (TypeError, ValueError) as error:
        raise WaterspoutError(f"Field {column.name!r} holds a value that can't be written as text: {error}.") from None
    return pl.Series(column.name, texts, pl.String)


def _as_cell(value: Any) -> bytes:
    return b64encode(value) if isinstance(value, bytes) else to_bytes(value)


def _with_iso_times(value: pl.Expr, dtype: Any) -> pl.Expr:
    """Polars' JSON has a space in place of the T in a time without a zone."""
    import polars as pl

    if not _has_naive_times(dtype):
        return value
    if isinstance(dtype, pl.Struct):
        parts = [_with_iso_times(value.struct[index], field.dtype) for index, field in enumerate(dtype.fields)]
        return value.struct.with_fields(parts)
    if isinstance(dtype, pl.List | pl.Array):
        return value.cast(pl.List(dtype.inner)).list.eval(_with_iso_times(pl.element(), dtype.inner))
    return value.dt.to_string("%Y-%m-%dT%H:%M:%S%.f")


def _has_naive_times(dtype: Any) -> bool:
    import polars as pl

    return any(isinstance(leaf, pl.Datetime) and leaf.time_zone is None for leaf in _leaves(dtype))


def _needs_python(dtype: Any) -> bool:
    """Whether Polars' text writers refuse the type."""
    import polars as pl

    return any(leaf in (pl.Binary, pl.Object, pl.Duration) for leaf in _leaves(dtype))


def _leaves(dtype: Any) -> Iterator[Any]:
    """The types in a type that hold no others."""
    import polars as pl

    if isinstance(dtype, pl.Struct) and dtype.fields:
        for field in dtype.fields:
            yield from _leaves(field.dtype)
    elif isinstance(dtype, pl.List | pl.Array):
        yield from _leaves(dtype.inner)
    else:
        yield dtype
