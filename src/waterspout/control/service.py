"""A job's coordinator, with the requests that it answers from outside."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from waterspout.control.home import RunFolder
from waterspout.control.job import Job
from waterspout.control.journal import LocalJournal
from waterspout.control.store import Store
from waterspout.model.errors import WaterspoutError
from waterspout.runtime import steering
from waterspout.runtime.coordinator import Coordinator, Request
from waterspout.runtime.protocol import Launcher

_REQUESTS: dict[str, Callable[..., Request]] = {
    "status": steering.status,
    "history": steering.history,
    "peek": steering.peek,
    "activate": steering.activate,
    "rebalance": steering.rebalance,
    "kill": steering.kill,
}


class Service:
    def __init__(
        self,
        job: Job,
        folder: RunFolder,
        store: Store,
        journal: LocalJournal,
        launcher: Launcher,
        keep_job: Callable[[Job], None],
    ) -> None:
        """`keep_job` is called once the job runs, and whenever it runs with other sizes."""
        self.coordinator = Coordinator(job.plan, launcher, journal, folder.name, folder.path, store.part("checkpoints"))
        self.coordinator.ray = job.ray
        self._launcher = launcher
        self.coordinator.ask(self._keep_current(job, keep_job))

    def take_over(self, status: dict[str, Any]) -> None:
        """Goes on as the coordinator that wrote this status and then died."""
        self.coordinator.started_at = status["started_at"]
        self.coordinator.restarts = status["restarts"] + 1
        self.coordinator.lifecycle.active = not status["paused"]
        self.coordinator.log("WARNING", "The coordinator died and was restarted. Going back to the last checkpoint.")

    def answer(self, verb: str, *arguments: Any) -> Any:
        if verb == "rebalance" and hasattr(self._launcher, "check_room"):
            self._launcher.check_room(self.coordinator.plan.resized(*arguments[:2]))
        return self.coordinator.ask(_REQUESTS[verb](self.coordinator, *arguments)).result()

    def _keep_current(self, job: Job, keep_job: Callable[[Job], None]) -> Request:
        kept_plan = None
        while True:
            if self.coordinator.is_running and (plan := self.coordinator.plan) is not kept_plan:
                kept_plan = plan
                try:
                    keep_job(replace(job, plan=plan))
                except WaterspoutError as error:
                    self.coordinator.log("ERROR", f"A restart would use older code or sizes: {error}")
            yield
