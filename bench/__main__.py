"""Run Waterspout and its peers in turn, check every answer, and hold the figures against the targets.

Exits with 1 if a command failed or gave a wrong answer. A missed target is only reported.
"""

import argparse
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from bench import peers, suite, wide
from bench.measure import CACHE, print_table
from bench.race import Options, Race, Result


def _by_name(jobs: list[Callable[[Race], None]]) -> dict[str, Callable[[Race], None]]:
    return {job.__name__.replace("_", "-"): job for job in jobs}


GROUPS = {"standard": _by_name(suite.JOBS), "wide": _by_name(wide.JOBS)}
JOBS = GROUPS["standard"] | GROUPS["wide"]


def main() -> int:
    arguments = _parse_arguments()
    options = Options(arguments.scale, arguments.runs, frozenset(arguments.peer or peers.NAMES) - {*arguments.skip})
    known: dict[object, Result] = {}
    races: list[Race] = []
    for name in dict.fromkeys(name for asked in arguments.jobs for name in GROUPS.get(asked, [asked])):
        race = Race(name, options, known)
        JOBS[name](race)
        race.print_results()
        races.append(race)
        _save(races, options, arguments.json)
    rows = [(race.job, goal.name, goal.value, goal.bound, goal.verdict) for race in races for goal in race.targets]
    if rows:
        title = "targets" if options.scale == 1 else f"targets, which are set for scale 1, at scale {options.scale:g}"
        print_table(title, ["job", "figure", "measured", "target", ""], rows)
    print(f"The results are in {arguments.json}")
    if arguments.chart:
        from bench.chart import draw

        draw(arguments.json, arguments.chart)
    return any(result.outcome == "failed" for race in races for result in race.results)


def _parse_arguments() -> argparse.Namespace:
    listing = "\n\n".join(
        f"{group} jobs:\n" + "\n".join(f"  {name:19}{job.__doc__}" for name, job in jobs.items())
        for group, jobs in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog=f"{listing}\n\nInputs and peers are kept in {CACHE}, which is safe to delete.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("jobs", nargs="*", default=["standard"], metavar="JOB", help="a job below, `standard` (the default) or `wide`")
    add("--scale", type=float, default=1, help="multiply every input's size")
    add("--runs", type=int, default=3, help="take the median of this many runs, fewer of slow ones (default: 3)")
    add("--peer", action="append", choices=peers.NAMES, help="race only this peer; may be repeated")
    add("--ours", action="store_const", dest="skip", const=peers.NAMES, default=(), help="race no peer")
    add("--json", type=Path, default=CACHE / "results.json", metavar="FILE", help="where to write the results")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the rates")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS | GROUPS]:
        parser.error(f"there is no job {unknown[0]!r}. Choose from: {', '.join(GROUPS | JOBS)}")
    if not (arguments.scale > 0 and arguments.runs > 0):
        parser.error("--scale and --runs must be above 0")
    return arguments


def _save(races: list[Race], options: Options, path: Path) -> None:
    """What was not measured is written as null."""
    report = {
        "version": 1,
        "machine": {"system": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()},
        "scale": options.scale,
        "jobs": {race.job: {"results": race.results, "targets": race.targets} for race in races},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(report)))


if __name__ == "__main__":
    sys.exit(int(main()))
