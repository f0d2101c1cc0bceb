"""Kills workers and coordinators at random during named runs, and checks the totals: python -m bench.chaos [KILLS]."""

import os
import random
import signal
import subprocess
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench import answers
from bench.inputs import Workload
from bench.measure import ROOT, WATERSPOUT, BenchError, print_table

_MOST_KILLS_A_ROUND = 6
_TIMEOUT_SECONDS = 150


@dataclass(frozen=True)
class Job:
    command: list[str | Path]
    workload: Workload
    check: Callable[[Workload, str], None]


def jobs(scale: float) -> dict[str, Job]:
    log, text = Workload("access", int(2_000_000 * scale)), Workload("words", int(200_000 * scale))
    flags = ["--name", "chaos", "--workers", "2"]
    return {
        "traffic": Job(["traffic", log.path, "--json", *flags], log, answers.traffic_report),
        "word count": Job(["run", ROOT / "examples/word_count.py", *flags, "--", text.path], text, _last_counts),
    }


def torment(job: Job, kills: int, seed: int) -> Counter[str]:
    """Runs the job from nothing to its end, again and again, until there have been this many kills."""
    chance = random.Random(seed)
    tally: Counter[str] = Counter()
    while (left := kills - tally["worker"] - tally["coordinator"]) > 0:
        with tempfile.TemporaryDirectory(prefix="chaos-") as home:
            run = _Run(job, Path(home))
            try:
                tally.update(run.kill_at_random(chance, min(left, _MOST_KILLS_A_ROUND)))
                job.check(job.workload, run.finish())
            except BenchError as error:
                raise BenchError(f"With seed {seed}: {error}") from None
            finally:
                run.process.kill()
                run.process.wait()
        tally["exact"] += 1
    return tally


class _Run:
    def __init__(self, job: Job, home: Path) -> None:
        self._job = job
        self._home = home
        self._start()

    def kill_at_random(self, chance: random.Random, most: int) -> list[str]:
        """Each kill falls just after a manifest is written, so that starts, commits and endings all get their share."""
        victims: list[str] = []
        while len(victims) < most and self._await_manifests(chance.choice([0, 1, 1, 2])):
            time.sleep(chance.choice([0.002, 0.05, 0.5]) * chance.random())
            with suppress(psutil.Error, ProcessLookupError):
                workers = psutil.Process(self.process.pid).children()
                if workers and chance.random() < 0.6:
                    os.kill(chance.choice(workers).pid, signal.SIGKILL)
                    victims.append("worker")
                elif self.process.poll() is None:
                    self.process.kill()
                    self.process.wait()
                    victims.append("coordinator")
                    self._start()
        return victims

    def finish(self) -> str:
        if self.process.wait(_TIMEOUT_SECONDS) != 0:
            raise BenchError((self._home / "stderr").read_text())
        return (self._home / "stdout").read_text()

    def _start(self) -> None:
        environment = {**os.environ, "WATERSPOUT_HOME": str(self._home)}
        with (self._home / "stdout").open("w") as stdout, (self._home / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                [WATERSPOUT, *self._job.command], stdout=stdout, stderr=stderr, env=environment
            )

    def _await_manifests(self, count: int) -> bool:
        """Returns False if the run ends first."""
        wanted, deadline = self._manifest_number() + count, time.monotonic() + _TIMEOUT_SECONDS
        while self.process.poll() is None and self._manifest_number() < wanted:
            if time.monotonic() > deadline:
                raise BenchError(f"No checkpoint in {_TIMEOUT_SECONDS} s:\n{(self._home / 'stderr').read_text()}")
            time.sleep(0.002)
        return self.process.poll() is None

    def _manifest_number(self) -> int:
        names = (path.name.removeprefix("manifest-") for path in self._home.glob("chaos/checkpoints/manifest-*"))
        return max((int(name) for name in names if name.isdigit()), default=0)


def _last_counts(text: Workload, stdout: str) -> None:
    """A print is no transactional sink: a kill during `finish` has it print again. Each line must be right, though."""
    answers.counts(text, "\n".join(set(stdout.splitlines())))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200, help="in all, shared between the jobs")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    rows = []
    for name, job in (chosen := jobs(scale=1)).items():
        tally = torment(job, options.kills // len(chosen), options.seed)
        rows.append([name, tally["worker"], tally["coordinator"], tally["exact"]])
    print_table(
        f"Chaos, seed {options.seed}", ["job", "workers killed", "coordinators killed", "runs, all exact"], rows
    )


if __name__ == "__main__":
    main()
