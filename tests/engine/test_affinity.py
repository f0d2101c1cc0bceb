"""Which threads keep to one core."""

import os
import threading
from queue import SimpleQueue

import pytest

from waterspout.runtime import affinity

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
    assert sorted(affinity.home_cores(len(cores))) == sorted(cores)
    assert set(affinity.home_cores(len(cores) - 1) + affinity.home_cores(len(cores) + 1)) == {None}


def test_threads_keep_to_it_only_while_they_call_hooks_often_and_get_the_core(threads, monkeypatch):
    monkeypatch.setattr(affinity, "time", clocks := Clocks())
    (busy, slow, service), home = threads, max(os.sched_getaffinity(0))
    keeper, calls = affinity.Affinity(home), 0
    for new_calls, share, expected in [
        (500_000, 1.0, [busy, service]),
        (500_000, 0.5, []),
        (500_000, 1.0, [busy, service]),
        (100, 1.0, []),
    ]:
        clocks.seconds, clocks.cpu_seconds, calls = clocks.seconds + 1, clocks.cpu_seconds + share, calls + new_calls
        keeper.review({busy: calls, slow: 100}, [service])
        assert [thread for thread in threads if os.sched_getaffinity(thread) == {home}] == expected
