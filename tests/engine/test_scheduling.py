"""Which threads keep to one core, and how long their turns at the GIL are."""

import os
import sys
import threading
from queue import SimpleQueue

import pytest

from waterspout.runtime import scheduling
from waterspout.runtime.scheduling import Load, Scheduler
from waterspout.runtime.tuning import tuned

pytestmark = pytest.mark.skipif(
    len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2, reason="needs Linux and two cores"
)


class Clocks:
    seconds = cpu_seconds = 0.0

    def monotonic(self):
        return self.seconds

    def process_time(self):
        return self.cpu_seconds


@pytest.fixture
def threads():
    ends = SimpleQueue()
    started = [threading.Thread(target=ends.get) for _ in range(3)]
    for thread in started:
        thread.start()
    yield [thread.native_id for thread in started]
    for _ in started:
        ends.put(None)


def test_only_a_worker_for_every_core_gets_a_home():
    cores = os.sched_getaffinity(0)
    assert sorted(scheduling.home_cores(len(cores))) == sorted(cores)
    assert set(scheduling.home_cores(len(cores) - 1) + scheduling.home_cores(len(cores) + 1)) == {None}


def test_tight_threads_keep_to_it_and_get_long_turns_only_while_that_harms_nobody(threads, monkeypatch):
    monkeypatch.setattr(scheduling, "time", clocks := Clocks())
    (tight, other, service), home = threads, max(os.sched_getaffinity(0))
    calls = others_seconds = 0
    with tuned():
        scheduler = Scheduler(2, home)
        for new_calls, core_share, others_share, at_home, turn_seconds in [
            (500_000, 1.0, 0.1, [tight, service], 0.005),
            (500_000, 0.5, 0.1, [], 0.0005),
            (500_000, 1.0, 0.9, [tight, service], 0.0005),
            (100_000, 1.0, 0.1, [tight, service], 0.0005),
            (100, 1.0, 0.1, [], 0.0005),
        ]:
            clocks.seconds, clocks.cpu_seconds = clocks.seconds + 1, clocks.cpu_seconds + core_share
            calls, others_seconds = calls + new_calls, others_seconds + others_share
            scheduler.review({tight: Load(calls, clocks.seconds), other: Load(100, others_seconds)}, [service])
            assert [thread for thread in threads if os.sched_getaffinity(thread) == {home}] == at_home
            assert sys.getswitchinterval() == pytest.approx(turn_seconds)
