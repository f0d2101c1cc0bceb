"""Times contenders by one rule, checks their answers, and holds the figures against targets.

A contender's rate leaves out start-up: it is the records over the time of the full run less that of the same
command on a tiny input. A figure that could not be measured is NaN, and so is any ratio made from it.
"""

import math
import re
import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from bench.inputs import Workload
from bench.measure import BenchError, Command, Measurement, measure, print_table

# A file, or how many tuples a job should make for itself.
Input = TypeVar("Input", Workload, int)

_TINY_TUPLES = 100
# Runs that together took this long are steady enough without another.
_ENOUGH_SECONDS = 8
_FIGURE = re.compile(r"^figure (\w+) (\S+)$", re.MULTILINE)


class Unavailable(Exception):
    """A peer can't run on this machine. The message says why."""


@dataclass(frozen=True)
class Contender(Generic[Input]):
    name: str
    command: Callable[[Input], Command]
    check: Callable[[Input, str], None]
    """Gets the standard output, and raises `BenchError` if it is wrong."""
    peer: str | None = None
    """The other engine's name, in lower case, or None for Waterspout."""


@dataclass(frozen=True)
class Result:
    name: str
    peer: str | None = None
    outcome: Literal["right", "failed", "skipped"] = "right"
    reason: str = ""
    records: float = math.nan
    wall_seconds: float = math.nan
    cpu_seconds: float = math.nan
    peak_mb: float = math.nan
    start_up_seconds: float = math.nan
    rate: float = math.nan
    """Records a second after start-up."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """What the command wrote as `figure NAME VALUE` lines."""

    def figure(self, name: str) -> float:
        return self.figures.get(name, math.nan)


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    bound: str
    verdict: Literal["met", "missed", "not measured"]


@dataclass(frozen=True)
class Options:
    scale: float = 1
    most_runs: int = 3
    peers: frozenset[str] = frozenset()


class Race:
    """One job's results and targets. `known` holds earlier jobs' results, so that nothing is timed twice."""

    def __init__(self, job: str, options: Options, known: dict[object, Result]) -> None:
        self.job = job
        self.results: list[Result] = []
        self.targets: list[Target] = []
        self._options = options
        self._known = known

    def scaled(self, size: int) -> int:
        return max(round(size * self._options.scale), 1)

    def run(self, contender: Contender[Input], given: Input, name: str | None = None) -> Result:
        """Time a contender on an input. A failure or a wrong answer becomes a result without figures."""
        name = name or contender.name
        if contender.peer and contender.peer not in self._options.peers:
            return Result(name, contender.peer, "skipped")
        if (contender, given) not in self._known:
            print(f"{self.job}: {name}", file=sys.stderr)
            try:
                result = self._time(contender, given)
            except Unavailable as error:
                result = Result(name, contender.peer, "skipped", str(error))
            except BenchError as error:
                result = Result(name, contender.peer, "failed", str(error))
            self._known[contender, given] = result
        self.results.append(replace(self._known[contender, given], name=name))
        return self.results[-1]

    def rate_ratio(self, one: Contender[Input], other: Contender[Input], given: Input, names: tuple[str, str]) -> float:
        """The median over runs in turn, for a difference that is smaller than the machine's drift."""
        pair, ratios = Race(self.job, replace(self._options, most_runs=1), {}), []
        for _ in range(self._options.most_runs):
            pair._known.clear()
            ratios.append(pair.run(one, given, names[0]).rate / pair.run(other, given, names[1]).rate)
        self.results += pair.results
        return math.nan if any(map(math.isnan, ratios)) else statistics.median(ratios)

    def run_once(self, name: str, command: Command, env: Mapping[str, str] | None = None) -> Result:
        """Time a command that has no input and can't be repeated."""
        try:
            run = measure(command, env)
        except BenchError as error:
            result = Result(name, outcome="failed", reason=str(error))
        else:
            result = Result(name, wall_seconds=run.wall_seconds, cpu_seconds=run.cpu_seconds, peak_mb=run.peak_mb)
        self.results.append(result)
        return result

    def at_most(self, name: str, value: float, bound: float) -> None:
        self._judge(name, value, f"at most {bound:,}", value <= bound)

    def at_least(self, name: str, value: float, bound: float) -> None:
        self._judge(name, value, f"at least {bound:,}", value >= bound)

    def print_results(self) -> None:
        first_rate = self.results[0].rate if self.results else math.nan
        print_table(
            self.job,
            ["", "records", "wall s", "CPU s", "peak MB", "start-up s", "records/s", "first row / this", "answer"],
            [
                [
                    *(result.name, result.records, result.wall_seconds, result.cpu_seconds, result.peak_mb),
                    *(result.start_up_seconds, result.rate, first_rate / result.rate, result.outcome),
                ]
                for result in self.results
            ],
        )
        for result in self.results:
            if result.reason:
                print(f"{result.name} {result.outcome}: {result.reason}\n")

    def _judge(self, name: str, value: float, bound: str, met: bool) -> None:
        self.targets.append(
            Target(name, value, bound, "not measured" if math.isnan(value) else "met" if met else "missed")
        )

    def _time(self, contender: Contender[Input], given: Input) -> Result:
        records = given if isinstance(given, int) else given.lines * given.copies
        idle = self._median_run(contender, _tiny(given))
        if isinstance(given, Workload):
            given.warm()
        run = self._median_run(contender, given)
        working_seconds = _clock_seconds(run) - _clock_seconds(idle)
        return Result(
            contender.name,
            contender.peer,
            records=records,
            wall_seconds=run.wall_seconds,
            cpu_seconds=run.cpu_seconds,
            peak_mb=run.peak_mb,
            start_up_seconds=idle.wall_seconds,
            # A difference this small is the noise of starting a process.
            rate=records / working_seconds if working_seconds > _clock_seconds(idle) / 10 else math.nan,
            figures=_figures(run),
        )

    def _median_run(self, contender: Contender[Input], given: Input) -> Measurement:
        command = contender.command(given)
        runs: list[Measurement] = []
        while len(runs) < self._options.most_runs and sum(run.wall_seconds for run in runs) < _ENOUGH_SECONDS:
            runs.append(measure(command))
            try:
                contender.check(given, runs[-1].stdout)
            except (KeyError, ValueError) as error:
                raise BenchError(f"The answer can't be read ({error!r}): {runs[-1].stdout[:200]!r}") from error
        median_seconds = statistics.median_low(map(_clock_seconds, runs))
        return next(run for run in runs if _clock_seconds(run) == median_seconds)


def _tiny(given: Any) -> Any:
    return min(given, _TINY_TUPLES) if isinstance(given, int) else given.tiny()


def _figures(run: Measurement) -> dict[str, float]:
    return {name: float(value) for name, value in _FIGURE.findall(f"{run.stdout}\n{run.stderr}")}


def _clock_seconds(run: Measurement) -> float:
    """A JVM cluster's start varies by a second, too much to subtract, so those jobs clock from their first record."""
    return _figures(run).get("working_seconds", run.wall_seconds)
