"""Checks of what a contender printed against an input's known answer. Each raises `BenchError` at a difference."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from bench.inputs import Workload
from bench.measure import BenchError


def expect_lines(expected: Iterable[str], stdout: str) -> None:
    """The same lines in any order, apart from reported figures."""
    _expect(Counter(expected), Counter(line for line in stdout.splitlines() if not line.startswith("figure ")))


def counts(workload: Workload, stdout: str) -> None:
    """`word count` lines for words, and `date pv uv max_depth` lines for a tracking log."""
    if workload.kind == "words":
        lines = [f"{word} {count}" for word, count in workload.truth["counts"].items()]
    else:
        lines = [f"{date} {day['pv']} {day['uv']} {day['max_depth']}" for date, day in workload.truth["days"].items()]
    expect_lines(lines, stdout)


def days_and_pages(log: Workload, stdout: str) -> None:
    days = [f"{date} {day['pv']} {day['uv']}" for date, day in log.truth["days"].items()]
    expect_lines(days + [f"{path} {views} 0" for path, views in log.truth["pages"].items()], stdout)


def traffic_report(log: Workload, stdout: str) -> None:
    report = json.loads(stdout)
    names = next(iter(log.truth["days"].values()))
    _expect(log.truth["days"], {day["date"]: {name: day.get(name) for name in names} for day in report["days"]})
    if pages := log.truth.get("pages"):
        top = {page["path"]: page["pv"] for page in report["pages"]}
        _expect({path: pages.get(path) for path in [max(pages, key=pages.get), *top]}, top)


def goaccess_report(log: Workload, stdout: str) -> None:
    days = json.loads(stdout)["visitors"]["data"]
    _expect(
        {date.replace("-", ""): (day["pv"], day["uv"]) for date, day in log.truth["days"].items()},
        {day["data"]: (day["hits"]["count"], day["visitors"]["count"]) for day in days},
    )


def _expect(expected: Mapping[str, Any], got: Mapping[str, Any]) -> None:
    if wrong := [key for key in {**expected, **got} if expected.get(key) != got.get(key)]:
        key = wrong[0]
        raise BenchError(f"Wrong in {len(wrong):,} places. At {key!r}: {got.get(key)}, not {expected.get(key)}.")
