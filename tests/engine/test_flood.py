"""When a worker shortens its queues and lengthens its turns at the GIL."""

import sys

import pytest

from waterspout.runtime import flood
from waterspout.runtime.flood import FloodWatch, Load
from waterspout.runtime.tuning import tuned


class Worker:
    """A row bolt, one other executor, and the clocks."""

    seconds = cpu_seconds = calls = others_seconds = 0

    def monotonic(self):
        return self.seconds

    def process_time(self):
        return self.cpu_seconds

    def live_a_second(self, calls=500_000, core_share=1.0, others_share=0.1):
        self.seconds += 1
        self.cpu_seconds += core_share
        self.calls += calls
        self.others_seconds += others_share
        self.watch.review([Load(self.calls, self.seconds), Load(0, self.others_seconds)])
        assert sys.getswitchinterval() == pytest.approx(0.005 if self.watch.is_flooded else 0.0005)
        return self.watch.is_flooded


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setattr(flood, "time", worker := Worker())
    with tuned():
        worker.watch = FloodWatch(2)
        yield worker


@pytest.mark.parametrize("change", [{"calls": 100_000}, {"core_share": 0.5}, {"others_share": 0.9}])
def test_a_flood_is_many_calls_that_take_a_whole_core_and_starve_nobody(worker, change):
    assert [worker.live_a_second(), worker.live_a_second(), worker.live_a_second(**change)] == [True, True, False]


def test_settings_that_leave_the_core_idle_are_tried_ever_more_rarely(worker):
    tries = [worker.live_a_second(core_share=0.5 if worker.watch.is_flooded else 1.0) for _ in range(150)]
    assert [second for second, tried in enumerate(tries) if tried] == [0, 3, 8, 17, 34, 67, 101, 135]
