"""Writes frames into one open file, in each of `FileSink`'s formats."""

from __future__ import annotations

from base64 import b64encode
from typing import TYPE_CHECKING, Any, BinaryIO

from waterspout.connectors.fields import to_bytes

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_PART_BYTES = 256 * 2**20
_GATHERED_BYTES = 32 * 2**20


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
        else:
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
            column = pl.Series(column.name, map(_as_text, column.to_list()), pl.String)
        if not self._escape_formulas or column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        column = column.cast(pl.String)
        if not (is_formula := column.str.contains(_FORMULA)).any():
            return column
        return ("'" + column).zip_with(is_formula & ~column.str.contains(_NUMBER), column).alias(column.name)


class ParquetPart(Part):
    """Polars writes a Parquet file in one go, so frames are gathered until it ends."""

    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []
        self._size_bytes = 0.0

    def write(self, file: BinaryIO, frame: pl.DataFrame) -> None:
        self._frames.append(frame)
        self._size_bytes += frame.estimated_size()

    def is_full(self, file: BinaryIO) -> bool:
        return self._size_bytes >= _GATHERED_BYTES

    def end(self, file: BinaryIO) -> None:
        import polars as pl

        frame = pl.concat(self._frames, how="vertical_relaxed")
        frame.write_parquet(file)
        # The empty frame hands the types on, so that a column of nulls in the next file doesn't lose its own.
        self._frames, self._size_bytes = [frame.clear()], 0


def _as_text(value: Any) -> str | None:
    return None if value is None else (b64encode if isinstance(value, bytes) else to_bytes)(value).decode()


def _needs_python(dtype: Any) -> bool:
    """Whether Polars' text writers refuse the type."""
    import polars as pl

    if isinstance(dtype, pl.Struct):
        return any(_needs_python(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _needs_python(dtype.inner)
    return dtype in (pl.Binary, pl.Object, pl.Duration)
