"""The harness can be trusted: it sees every process, and a wrong answer never gets a time."""

import math
import sys

import pytest

from bench import answers, peers
from bench.inputs import Workload
from bench.measure import BenchError, measure
from bench.race import Contender, Options, Race

LOG = Workload("track", 300, days=2)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.inputs.CACHE", tmp_path)


@pytest.fixture
def race():
    return Race("test", Options(most_runs=1, peers=frozenset({"duckdb", "goaccess"})), {})


def test_memory_and_cpu_of_children_are_added_up():
    child = "import time\nheld = b'x' * 2**26\nwhile time.process_time() < 0.6: pass"
    run = measure(["sh", "-c", '"$0" -c "$1" & "$0" -c "$1"; wait', sys.executable, child])
    assert run.peak_mb > 128
    assert run.cpu_seconds > 1.15


def test_a_command_that_hangs_is_ended():
    with pytest.raises(BenchError, match="timed out"):
        measure(["sleep", 100], timeout_seconds=0.1)


@pytest.mark.parametrize(
    "workload",
    [
        Workload("track", 300, keys="hot", shuffled=True, copies=3, days=1),
        Workload("track", 300, keys="non-ascii", files=7, gzipped=True, days=2),
        Workload("words", 50, keys="distinct"),
    ],
)
def test_drawn_answers_are_what_duckdb_counts(workload):
    peers.DUCKDB.check(workload, measure(peers.DUCKDB.command(workload)).stdout)


@pytest.mark.parametrize(
    ("command", "check", "reason"),
    [
        (["echo", "2019-06-29 1 1 1"], answers.counts, "Wrong"),
        (["echo", '{"days": []}'], answers.traffic_report, "Wrong"),
        (["echo", "no report"], answers.traffic_report, "can't be read"),
        (["false"], answers.counts, "exited with 1"),
    ],
)
def test_a_wrong_answer_meets_no_target(race, command, check, reason):
    result = race.run(Contender("wrong", lambda _: command, check), LOG)
    race.at_most("seconds", result.wall_seconds, 100)
    assert (result.outcome, race.targets[0].verdict) == ("failed", "not measured")
    assert reason in result.reason


def test_a_line_printed_twice_is_wrong():
    with pytest.raises(BenchError):
        answers.expect_lines(["a 1"], "a 1\na 1\n")


def test_a_missing_peer_is_skipped_with_the_reason(race, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = race.run(peers.GOACCESS, LOG)
    assert (result.outcome, result.reason) == ("skipped", "Not on PATH: goaccess")
    assert math.isnan(result.rate)


def test_the_rate_leaves_out_start_up(race):
    def five_seconds_and_one_per_thousand(tuples):
        return ["echo", f"figure working_seconds {5 + tuples / 1000}"]

    result = race.run(Contender("steady", five_seconds_and_one_per_thousand, lambda *_: None), 100_000)
    race.at_least("rate", result.rate, 990)
    race.at_least("rate", result.rate, 1_010)
    assert [target.verdict for target in race.targets] == ["met", "missed"]
