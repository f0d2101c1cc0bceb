"""A job's coordinator, with the requests that it answers from outside."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from waterspout.control.home import RunFolder
from waterspout.control.job import Job
from waterspout.control.journal import LocalJournal
from waterspout.control.store import Store
from waterspout.launch.local import LocalLauncher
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
        """`keep_job` is called once the job runs, and whenever it runs with other sizes or code."""
        self.coordinator = Coordinator(job.plan, launcher, journal, folder.name, folder.path, store.part("checkpoints"))
        self.coordinator.ray = job.ray
        self._jobs = [job]
        """The one that runs, and then the updates that are under way."""
        self._journal = journal
        self._launcher = launcher
        self.coordinator.ask(self._keep_current(keep_job))

    def take_over(self, status: dict[str, Any]) -> None:
        """Goes on as the coordinator that wrote this status and then died."""
        self.coordinator.started_at = status["started_at"]
        self.coordinator.restarts = status["restarts"] + 1
        self.coordinator.lifecycle.active = not status["paused"]
        self.coordinator.log("WARNING", "The coordinator died and was restarted. Going back to the last checkpoint.")

    def answer(self, verb: str, *arguments: Any) -> Any:
        if verb == "rebalance" and hasattr(self._launcher, "check_room"):
            self._launcher.check_room(self.coordinator.plan.resized(*arguments[:2]))
        request = self._update(*arguments) if verb == "update" else _REQUESTS[verb](self.coordinator, *arguments)
        return self.coordinator.ask(request).result()

    def _update(self, job: Job) -> Request:
        if not isinstance(self._launcher, LocalLauncher):
            raise WaterspoutError("A topology on Ray can't be updated while it runs. Kill it, and submit the new one.")
        self._journal.passwords = [*job.passwords, *self._journal.passwords]
        self._jobs.append(job)
        try:
            yield from steering.switch(
                self.coordinator, job.plan, self._launcher.with_code(job.program, job.code), None
            )
        finally:
            self._jobs = [one for one in self._jobs if one is not job]

    def _keep_current(self, keep_job: Callable[[Job], None]) -> Request:
        kept_plan = None
        while True:
            if self.coordinator.is_running and (plan := self.coordinator.plan) is not kept_plan:
                job = next((job for job in self._jobs if job.plan is plan), self._jobs[0])
                self._jobs[0], kept_plan = replace(job, plan=plan), plan
                try:
                    keep_job(self._jobs[0])
                except WaterspoutError as error:
                    self.coordinator.log("ERROR", f"A restart would use older code or sizes: {error}")
            yield
