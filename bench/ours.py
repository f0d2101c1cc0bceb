"""Waterspout's contenders. All run under a name, so with checkpoints on, unless they say otherwise."""

from functools import cache

from bench import answers
from bench.inputs import Workload
from bench.measure import ROOT, WATERSPOUT, Command
from bench.race import Contender

PV_UV = "examples/pv_uv.py"
WORD_COUNT = "examples/word_count_columns.py"
PV_UV_ROWS = "bench/jobs/pv_uv_rows.py"
WORD_COUNT_ROWS = "bench/jobs/word_count_rows.py"
PIPELINE = "bench/jobs/pipeline.py"

_NAMED = ("--name", "bench")

TRAFFIC: Contender[Workload] = Contender(
    "Waterspout", lambda log: [WATERSPOUT, "traffic", log.path, "--json", *_NAMED], answers.traffic_report
)
LATENCY: Contender[int] = Contender(
    "Waterspout",
    lambda tuples: _run("bench/jobs/latency.py", tuples),
    lambda tuples, stdout: answers.expect_lines([f"received {tuples}"], stdout),
)


@cache
def counting(app: str, *, named: bool = True) -> Contender[Workload]:
    return Contender("Waterspout", lambda workload: _run(app, workload.path, named=named), answers.counts)


@cache
def pipeline(form: str, *, tracked: bool = False, **options: int | str) -> Contender[int]:
    """jobs/pipeline.py, with its options as keywords."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()] + ["--tracked"] * tracked

    def check(tuples: int, stdout: str) -> None:
        copies = int(options["tasks"]) if options.get("grouping") == "all" else 1
        total = copies * (tuples * (tuples - 1) // 2 + tuples * int(options.get("relays", 1)))
        answers.expect_lines([f"acked {tuples if tracked else 0}", f"sum {total}"], stdout)

    name = f"Waterspout, {form}" + ", tracked" * tracked
    return Contender(name, lambda tuples: _run(PIPELINE, form, tuples, *flags), check)


def large_state(form: str) -> Contender[int]:
    return Contender(
        f"Waterspout, {form}",
        lambda keys: _run("bench/jobs/large_state.py", form, keys),
        lambda keys, stdout: answers.expect_lines([f"keys {keys}"], stdout),
    )


def _run(app: str, *arguments: object, named: bool = True) -> Command:
    return [WATERSPOUT, "run", ROOT / app, *(_NAMED if named else ()), "--", *map(str, arguments)]
