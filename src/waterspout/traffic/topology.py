"""The traffic counter: read and parse, classify, fields-group by day and visitor, count, sum.

The bolts only gather batches and pass them to the classes that do the work. Those are imported in `prepare`, so the
process that builds the topology needs no Polars.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from waterspout import BatchBolt, Spout, Topology, Transaction, Transactional, WaterspoutError
from waterspout.traffic.counting.streams import BUSIEST, CLASSIFIED, COUNTED, COUNTS, DAYS, LINES, NAMES, VIEWS
from waterspout.traffic.formats import REJECTS, SOURCES, ReadOptions
from waterspout.traffic.results import database_in
from waterspout.traffic.results.database import Database
from waterspout.traffic.rules import Rules

if TYPE_CHECKING:
    from polars import DataFrame

    from waterspout.traffic.counting.day_files import DayFiles

TOPOLOGY_NAME = "traffic"
_MOST_PARALLELISM = 4
_MOST_PATIENCE = 4
_CHECKPOINT_SECONDS = 1.0


@dataclass(frozen=True)
class Job:
    rules: Rules = field(default_factory=Rules)
    may_change_rules: bool = False
    scratch: Path | None = None
    """Where a temporary run keeps its files. A named one has its own folder."""
    following: ReadOptions | None = None
    """How files are read, if they are followed. Such a job can be handed more."""
    busiest_count: int = 100
    """How many visitors are listed for each day."""
    most_listed: int = 50_000
    """Where a day's long tail of pages, referrers and the like begins."""


def traffic_topology(
    spouts: Mapping[str, Spout], job: Job, *, workers: int = 1, follow: bool = False, counters: int | None = None
) -> Topology:
    """`spouts` emit the streams of `waterspout.traffic.formats`."""
    # Parsing is half of the work, and every further task costs some routing.
    cores = min(os.cpu_count() or 1, _MOST_PARALLELISM)
    readers, parallelism = max(workers, cores), max(workers, cores // 2)
    # A line shows once a checkpoint covers it.
    topology = Topology(TOPOLOGY_NAME, workers=workers, checkpoint_seconds=_CHECKPOINT_SECONDS / (2 if follow else 1))
    classify = topology.bolt("classify", Classify(job.rules), parallelism)
    topology.bolt("count", Count(job), counters or parallelism).fields("classify", "day", "visitor", stream=VIEWS)
    total = topology.bolt("sum", Sum(job))
    for name, spout in spouts.items():
        topology.spout(name, spout, readers)
        classify.local_or_shuffle(name)
        total.global_(name, stream=REJECTS).global_(name, stream=SOURCES)
    for source, streams in ("classify", (COUNTS, NAMES, LINES)), ("count", (DAYS, COUNTS, BUSIEST)):
        for stream in streams:
            total.global_(source, stream=stream)
    return topology


def set_rules(components: Iterable[Any], rules: Rules) -> None:
    """Has the components of a stored topology go on by the rules that a later run has brought."""
    reading: dict[str, Any] = {"visitor": rules.visitor, "time": rules.time, "tz": rules.tz}
    for component in components:
        if hasattr(component, "options"):
            component.options = replace(component.options, **reading)
        elif isinstance(component, Classify):
            component.rules = rules
        elif isinstance(component, _KeepingFiles):
            following = component.job.following and replace(component.job.following, **reading)
            component.job = replace(component.job, rules=rules, following=following)


class _Gathering(BatchBolt):
    """Works on many batches at once, since much of the work is per distinct value and not per row."""

    transient: Sequence[str] = ("_batches", "_rows", "_work")
    most_rows: int
    """For all the tasks of a worker together, so that more cores need no more memory."""
    _work: Callable[[Sequence[DataFrame]], Mapping[str, DataFrame]]

    def prepare(self) -> None:
        self._batches: list[DataFrame] = []
        self._rows = 0
        self._most_rows = self.most_rows // min(self.context.task_count, _MOST_PARALLELISM)

    def execute(self, batch: DataFrame) -> None:
        self._batches.append(batch)
        self._rows += batch.height
        if self._rows >= self._most_rows * self._patience(batch):
            self.flush()

    def _patience(self, batch: DataFrame) -> int:
        """How many times `most_rows` are worth waiting for, if they are like these."""
        return 1

    def flush(self) -> None:
        batches, self._batches, self._rows = self._batches, [], 0
        for stream, frame in self._work(batches).items() if batches else ():
            if frame.height:
                self.emit_batch(frame, stream=stream)


class _KeepingFiles(Transactional, BatchBolt):
    transient: Sequence[str] = ("_files",)
    _files: Sequence[DayFiles]

    def __init__(self, job: Job) -> None:
        self.job = job

    def local_paths(self) -> list[str]:
        return ["{folder}"]

    @property
    def folder(self) -> Path:
        if (folder := self.context.folder or self.job.scratch) is None:
            raise WaterspoutError("A temporary traffic run needs a folder for its results: Job(scratch=...).")
        return folder

    def precommit(self, transaction: Transaction) -> Any:
        return [name for files in self._files for name in files.precommit()] or None

    def commit(self, transaction: Transaction, prepared: Any) -> None:
        self._files[0].delete(prepared or ())


class Classify(_Gathering):
    outputs = CLASSIFIED
    most_rows = 120_000

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def prepare(self) -> None:
        from waterspout.traffic.counting.classifier import Classifier

        super().prepare()
        # The lineage is random, lives as long as the counts do, and is known in every worker.
        self._work = Classifier(self.rules, self.context.lineage if self.context.run_name else None).classify

    def execute(self, batch: DataFrame) -> None:
        self.context.count("lines", batch.height)
        super().execute(batch)


class Count(_KeepingFiles, _Gathering):
    outputs = COUNTED
    most_rows = 240_000

    def prepare(self) -> None:
        from waterspout.traffic.counting.counter import Counter

        super().prepare()
        counter = Counter(self.folder / "days", self.context, self.job.rules, self.job.busiest_count)
        self._work, self._files = counter.count, counter.files

    def _patience(self, batch: DataFrame) -> int:
        """Each day in a gathering has a fixed cost. Views without pages take half the memory, so more of them fit."""
        has_pages = batch["page"].null_count() < batch.height
        return min(max(batch["day"].n_unique() // 2, 1 if has_pages else 2), _MOST_PATIENCE)


class Sum(_KeepingFiles):
    """The only component that touches the database."""

    transient = ("_streams", "_summer", "_database")

    def prepare(self) -> None:
        from waterspout.traffic.counting.summer import Summer

        self._streams: dict[str, list[DataFrame]] = defaultdict(list)
        self._database = Database(database_in(self.folder), self.context, self.job.busiest_count)
        self._database.claim(self.job.rules, self.job.may_change_rules, self.job.following)
        self._summer = Summer(self.folder / "days", self.context, self.job.most_listed)
        self._files = self._summer.files

    def execute(self, batch: Any) -> None:
        self._streams[batch.meta.stream].append(batch)

    def precommit(self, transaction: Transaction) -> Any:
        streams, self._streams = self._streams, defaultdict(list)
        if not streams:
            return None
        self.state["commits"] = number = self.state.get("commits", 0) + 1
        if number == 1:
            self._database.bind_rules()
        return number, self._summer.sum(streams), super().precommit(transaction)

    def commit(self, transaction: Transaction, prepared: Any) -> None:
        number, tables, obsolete_files = prepared
        self._database.apply(number, tables)
        super().commit(transaction, obsolete_files)

    def discard_uncommitted(self) -> None:
        self._database.check_holds(self.state.get("commits", 0))

    def cleanup(self) -> None:
        if hasattr(self, "_database"):
            self._database.close()
