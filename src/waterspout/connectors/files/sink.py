"""`FileSink`.

Tuples go into a hidden file, which `precommit` makes durable and `commit` renames. A repeated commit finds nothing
left to rename. A hidden file's name has its incarnation, so no task ever removes that of a newer one.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

from waterspout import BatchBolt, Input, TopologyError, Transaction, Transactional, WaterspoutError, suggest
from waterspout.connectors.fields import common_fields
from waterspout.connectors.files.parts import CsvPart, JsonLinesPart, ParquetPart, Part

if TYPE_CHECKING:
    from polars import DataFrame

_FORMATS = ("jsonl", "csv", "parquet")


class FileSink(Transactional, BatchBolt):
    """Writes its input, rows or frames, into a folder, exactly once.

    Each checkpoint adds a file for each task that had input. A file appears whole and never changes.

    Args:
        format: "jsonl", "csv" or "parquet". By default the ending of the folder's name, or else "jsonl".
        escape_formulas: In CSV, put an apostrophe before text that a spreadsheet would run, such as "=1+1".
    """

    transient = ("_ended", "_files_begun")

    def __init__(
        self, folder: str | os.PathLike[str], format: str | None = None, *, escape_formulas: bool = True
    ) -> None:
        self.folder = Path(folder).expanduser()
        ending = self.folder.suffix[1:].lower()
        self.format = format or (ending if ending in _FORMATS else "jsonl")
        if self.format not in _FORMATS:
            raise TopologyError(f"FileSink has no format {format!r}. {suggest(self.format, _FORMATS)}")
        self.escape_formulas = escape_formulas

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        if self.format != "jsonl":
            common_fields(self, (), inputs)

    def local_paths(self) -> list[str]:
        return [str(self.folder)]

    def prepare(self) -> None:
        self._folder = self.folder.absolute()
        if self._folder.is_file():
            raise WaterspoutError(f"FileSink writes into a folder, but {self.folder} is a file.")
        with self._explaining():
            self._folder.mkdir(parents=True, exist_ok=True)
        parts = {"jsonl": JsonLinesPart(), "csv": CsvPart(self.escape_formulas), "parquet": ParquetPart()}
        self._part: Part = parts[self.format]
        self._stem = f"{quote(self.context.component, safe='').replace('.', '%2E')}-{self.context.lineage[:12]}"
        self._file: BinaryIO | None = None
        self._ended: list[str] = []
        self._files_begun = 0

    def execute(self, batch: DataFrame) -> None:
        with self._explaining():
            if self._file is None:
                self._files_begun += 1
                name = f".{self._stem}.{self.context.incarnation}.{self.context.task_index}.{self._files_begun}.pending"
                self._file = (self._folder / name).open("wb")
            self._part.write(self._file, batch)
            if self._part.is_full(self._file):
                self._end_file(self._file)

    def precommit(self, transaction: Transaction) -> list[tuple[str, str]] | None:
        with self._explaining():
            if self._file is not None:
                self._end_file(self._file)
            if not self._ended:
                return None
            self._sync_folder(self._folder)
        stem = self._folder / f"{self._stem}-{transaction.epoch:010}-{transaction.task:03}"
        ended, self._ended = self._ended, []
        return [(hidden, f"{stem}-{number:03}.{self.format}") for number, hidden in enumerate(ended)]

    def commit(self, transaction: Transaction, prepared: list[tuple[str, str]]) -> None:
        with self._explaining(), suppress(FileNotFoundError):
            for hidden, final in prepared:
                with suppress(FileNotFoundError):
                    os.rename(hidden, final)
            self._sync_folder(Path(prepared[0][1]).parent)

    def discard_uncommitted(self) -> None:
        if self.context.task_index == 0:
            for hidden in self._folder.glob(f".{self._stem}.*.pending"):
                if int(hidden.name.split(".")[2]) < self.context.incarnation:
                    hidden.unlink(missing_ok=True)

    def cleanup(self) -> None:
        if self._file is not None:
            self._file.close()
            self._ended.append(self._file.name)
        for hidden in self._ended:
            Path(hidden).unlink(missing_ok=True)

    def _end_file(self, file: BinaryIO) -> None:
        self._part.end(file)
        if self.context.run_name is not None:
            os.fsync(file.fileno())
        file.close()
        self._file = None
        if os.path.getsize(file.name):
            self._ended.append(file.name)
        else:  # Its only batches were refused, under on_error = "skip".
            os.unlink(file.name)

    def _sync_folder(self, folder: Path) -> None:
        if self.context.run_name is not None:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WaterspoutError(f"Can't write to {self.folder}: {error.strerror or error}.") from None
