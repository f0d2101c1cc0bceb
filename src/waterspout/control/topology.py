"""The public `Topology`: a graph that can run itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from waterspout.model.graph import Graph

if TYPE_CHECKING:
    from waterspout.runtime.coordinator import RunResult


class Topology(Graph):
    """Spouts and bolts, the streams between them, and the settings of their run. Times are in seconds."""

    def run(
        self,
        name: str | None = None,
        seconds: float | None = None,
        *,
        workers: int | None = None,
        on_status: Callable[[dict[str, Any]], None] | None = None,
        ray: str | None = None,
        storage: str | None = None,
    ) -> RunResult:
        """Run until the input ends, `seconds` have passed or Ctrl-C is pressed. Raises `RunError` if it fails.

        Args:
            name: Keep state under this name, and resume from it. Without one the run is temporary.
            seconds: Stop after this long, as `waterspout kill` does.
            workers: Overrides the topology's own count.
            on_status: Called a few times a second with what `waterspout status --json` shows.
            ray: Run the workers on the Ray cluster at this address. "local" starts a private one.
            storage: A folder or s3:// URL for a named run's checkpoints. The name remembers it.
        """
        from waterspout.control.run import run

        return run(self, name=name, seconds=seconds, workers=workers, on_status=on_status, ray=ray, storage=storage)
