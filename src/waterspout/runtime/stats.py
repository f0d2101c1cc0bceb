"""What executors measure. It is updated per batch, never per tuple."""

from msgspec import Struct
from msgspec.structs import replace

_MOST_SAMPLES = 64


class TaskStats(Struct):
    task: int
    emitted: int = 0
    transferred: int = 0
    executed: int = 0
    acked: int = 0
    failed: int = 0
    edges: dict[tuple[str, str], int] = {}
    """Tuples transferred, by stream and subscriber."""
    counters: dict[str, float] = {}
    gauges: dict[str, float] = {}
    latencies: list[tuple[str, float, int]] = []
    """Samples since the last report: the kind of latency, seconds, and how many tuples the sample stands for."""

    def sample(self, kind: str, seconds: float, tuples: int) -> None:
        if len(self.latencies) < _MOST_SAMPLES:
            self.latencies.append((kind, seconds, tuples))

    def take(self) -> "TaskStats":
        """A copy for another thread, which takes the samples with it."""
        latencies, self.latencies = self.latencies, []
        return replace(
            self, edges=dict(self.edges), counters=dict(self.counters), gauges=dict(self.gauges), latencies=latencies
        )


class ExecutorStats(Struct):
    executor: int
    tasks: list[TaskStats]
    busy_seconds: float = 0.0
    queue_fill: float = 0.0
    hook: str | None = None
    """The hook that is running."""
    hook_task: int | None = None
    hook_seconds: float = 0.0
    blocked: bool = False
    """It waits for credit from a subscriber."""
