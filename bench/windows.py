"""Each kind of window beside a plain count by key, whole process and with checkpoints: python -m bench.windows"""

import argparse

from bench.inputs import Workload
from bench.measure import ROOT, WATERSPOUT, BenchError, Measurement, measure, print_table

# How many windows of each kind a view is in.
OVERLAPS = {"none": 1, "minutes": 1, "hours": 1, "clock": 1, "sliding": 3, "sessions": 1, "count": 1}


def run(form: str, window: str, log: Workload, runs: int) -> tuple[Measurement, int]:
    """The fastest run, and the number of its results."""
    command = [WATERSPOUT, "run", ROOT / "bench/jobs/windows.py", "--name", "bench", "--", form, window, log.path]
    measured = [measure(command) for _ in range(runs)]
    for one in measured:
        views, results = map(int, one.stdout.split())
        if views != log.lines * OVERLAPS[window]:
            raise BenchError(f"{window} on {form} counted {views:,} views in {log.lines:,} lines.")
    return min(measured, key=lambda one: one.wall_seconds), results


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.windows", description=__doc__)
    parser.add_argument("--lines", type=int, default=5_000_000, help="for columns; rows get a fifth")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    rows, plain_rates = [], {}
    for form, lines in ("columns", arguments.lines), ("rows", arguments.lines // 5):
        for window in OVERLAPS:
            best, results = run(form, window, Workload("track", lines), arguments.runs)
            rate = lines / best.wall_seconds
            plain_rate = plain_rates.setdefault(form, rate)
            rows.append((form, window, results, round(rate), rate / plain_rate, best.cpu_seconds, best.peak_mb))
    headings = "form", "window", "results", "lines/s", "of the plain count's", "CPU s", "peak MB"
    print_table("windows, keyed by session", headings, rows)


if __name__ == "__main__":
    main()
