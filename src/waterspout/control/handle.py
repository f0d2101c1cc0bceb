"""Looks at named runs and steers them, from any process of their user."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any

from waterspout.control import channel
from waterspout.control.home import ENDED, RunFolder, home_folder, is_run, run_names
from waterspout.control.sites import LocalSite, holding, site_of
from waterspout.model.errors import RunError, StateError, WaterspoutError, suggest

if TYPE_CHECKING:
    from waterspout.control.logs import LogPage
    from waterspout.control.ray_site import RaySite
    from waterspout.model.graph import Graph

_FOLLOW_SECONDS = 0.2
_RESTART_SECONDS = 30


class NoSuchRun(WaterspoutError):
    """Nothing is kept under this name."""


def runs() -> list[dict[str, Any]]:
    """A summary of each named run, as `waterspout list --json` shows it."""
    return [summary(name) for name in run_names()]


def submit(
    app: Graph | str | PathLike[str],
    name: str,
    arguments: Sequence[str] = (),
    *,
    workers: int | None = None,
    ray: str | None = None,
    storage: str | None = None,
) -> Run:
    """Start a topology in the background. Returns once it runs, and raises `RunError` if it can't.

    Args:
        app: A `Topology`, or a file that defines `topology`.
        name: Keep state under this name, and resume from it.
        arguments: The file's `sys.argv`.
        workers: Overrides the topology's own count.
        ray: Run it on the Ray cluster at this address. "local" starts a private one.
        storage: A folder or s3:// URL for its checkpoints. The name remembers it.
    """
    from waterspout.control.app import loaded
    from waterspout.control.background import start_in_background
    from waterspout.control.job import Job

    folder = RunFolder(name)
    with loaded(app, arguments) as found:
        settings = found.settings(workers=workers, ray=ray, storage=storage)
        job = Job.of(found.graph, settings["workers"], folder, settings["ray"])
    start_in_background(job, folder, settings["storage"])
    return Run(name)


class Run:
    """A named run, running or stopped. Each call that steers it returns once it is in effect."""

    def __init__(self, name: str) -> None:
        if not is_run(name):
            raise NoSuchRun(f"There is no run called {name!r} in {home_folder()}. {suggest(name, run_names())}")
        self.name = name
        self._folder = RunFolder(name)
        self.folder = self._folder.path
        """What its tasks know as `context.folder`."""

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def is_running(self) -> bool:
        return self._site.known_status()["status"] not in ENDED

    def status(self) -> dict[str, Any]:
        """What `waterspout status --json` shows. A stopped run has its last figures."""
        site = self._site
        try:
            status: dict[str, Any] = channel.ask(site.connect(), "status")
        except (channel.Unanswered, RunError):
            status = site.known_status()
            if checkpoint := status["checkpoint"]:
                checkpoint["age_seconds"] = time.time() - checkpoint["time"]
        return status

    def history(self, after: float = 0) -> list[dict[str, Any]]:
        """Each component's rates and latencies for every second of the last ten minutes. A stopped run has none.

        Pass a point's `time` as `after` to get only the later ones.
        """
        try:
            return list(channel.ask(self._site.connect(), "history", after))
        except (channel.Unanswered, RunError):
            return []

    def logs(
        self,
        component: str | None = None,
        task: int | None = None,
        worker: int | None = None,
        level: str | None = None,
        search: str | None = None,
        last: int | None = 200,
        after: str | None = None,
    ) -> LogPage:
        """The `last` records, or all, of at least `level` that contain `search` in any letter case."""
        from waterspout.control.logs import LogFilter, read_log

        site = self._site
        try:
            page = read_log(site.log_files(), LogFilter(component, task, worker, level, search), last, after)
        except OSError as error:
            raise WaterspoutError(f"Can't read the log of {self.name!r}: {error.strerror}") from None
        if not page.records and after is None and (component, task, worker) != (None, None, None):
            self._check_source(site.known_status()["components"], component, task, worker)
        return page

    def follow_logs(self, *, last: int | None = 200, **filters: Any) -> Iterator[dict[str, Any]]:
        """As `logs`, and then each new record until the topology stops."""
        page, is_running = self.logs(last=last, **filters), True
        yield from page.records
        while is_running:
            time.sleep(_FOLLOW_SECONDS)
            is_running = self.is_running()
            page = self.logs(last=None, after=page.cursor, **filters)
            yield from page.records

    def dead_letters(self, last: int = 100) -> list[dict[str, Any]]:
        """Oldest first, each with `time`, `component`, `task`, `reason` and `value`."""
        import json

        from waterspout.control.store import Store

        with (store := Store.of(self._folder).impatient()).explained():
            return [json.loads(line) for line in store.dead_letters().last(last)]

    def peek(self, component: str, stream: str = "default") -> dict[str, Any]:
        """The stream's `fields`, and a few of its latest `tuples` with their values as short text."""
        return dict(self._ask("peek", component, stream))

    def activate(self) -> None:
        self._ask("activate", True)

    def deactivate(self) -> None:
        """Pause the spouts. Tuples in flight, acks and checkpoints go on."""
        self._ask("activate", False)

    def rebalance(
        self, workers: int | None = None, executors: Mapping[str, int] | None = None, wait_seconds: float | None = None
    ) -> None:
        """Drain, and go on with new workers. State follows its keys, and `start` remembers the sizes."""
        try:
            self._ask("rebalance", workers, dict(executors or {}), _checked_wait(wait_seconds))
        except StateError as refusal:
            raise StateError(
                f"The rebalance is refused, and it runs on as it was. With those sizes, {refusal}"
            ) from None

    def kill(self, wait_seconds: float | None = None) -> None:
        """Drain, checkpoint and stop; by force after the wait, which defaults to `message_timeout`. State is kept."""
        site, wait_seconds = self._site, _checked_wait(wait_seconds)
        if not self.is_running():
            site.retire()
            return
        with suppress(_Stopped):
            self._ask("kill", wait_seconds)
        while site.is_alive() and site.known_status()["status"] in ENDED:
            time.sleep(site.poll_seconds)
        if (status := site.known_status())["status"] == "failed":
            raise RunError(status["error"])

    def start(self, *, foreground: bool = False) -> None:
        """Resume with the stored code, flags and sizes. In the foreground it returns when the topology has ended."""
        from waterspout.control.background import start_in_background
        from waterspout.control.job import Job
        from waterspout.control.run import run_until_signalled, serving
        from waterspout.control.store import Store

        folder, plan = self._folder, self._site.last_plan()
        # On Ray, a job may have come to run only after its submitter was interrupted.
        job = Job.load(folder.next_job if plan and folder.next_job.exists() else folder.job)
        job.plan = plan or job.plan
        job = job.stands_in_for or job
        if not foreground:
            start_in_background(job, folder, None)
            return
        with holding(folder), serving(job, folder, Store.chosen(folder, None), foreground=True) as coordinator:
            run_until_signalled(coordinator)

    def forget(self) -> None:
        """Delete a stopped run's checkpoints, results, logs and stored code."""
        import shutil

        from waterspout.control.store import Store

        with holding(self._folder):
            with (store := Store.of(self._folder).impatient()).explained():
                store.clear()
            try:
                shutil.rmtree(self.folder)
            except OSError as error:
                raise WaterspoutError(f"Can't delete {self.folder}: {error}") from None

    @property
    def _site(self) -> LocalSite | RaySite:
        return site_of(self._folder)

    def _check_source(
        self, components: list[dict[str, Any]], component: str | None, task: int | None, worker: int | None
    ) -> None:
        names = [one["name"] for one in components]
        if component is not None and component not in names:
            raise WaterspoutError(f"{self.name!r} has no component {component!r}. {suggest(component, names)}")
        tasks = [task for one in components for task in one["by_task"]]
        for noun, key, wanted in (("task", "id", task), ("worker", "worker", worker)):
            if wanted is not None and (known := [one[key] for one in tasks]) and wanted not in known:
                raise WaterspoutError(
                    f"{self.name!r} has no {noun} {wanted}. Its {noun}s go from {min(known)} to {max(known)}."
                )

    def _ask(self, *request: Any) -> Any:
        """Every request may be repeated, so it waits out a coordinator's restart."""
        site, deadline = self._site, None
        while True:
            try:
                return channel.ask(site.connect(), *request)
            except channel.Unanswered:
                deadline = deadline or time.monotonic() + _RESTART_SECONDS
            if (word := site.known_status()["status"]) in ENDED:
                raise _Stopped(f"{self.name!r} is {word}, not running. Resume it with `waterspout start {self.name}`.")
            if time.monotonic() > deadline:
                raise WaterspoutError(f"The coordinator of {self.name!r} doesn't answer. Is it suspended or cut off?")
            time.sleep(site.poll_seconds)


class _Stopped(WaterspoutError):
    """The request needs a topology that runs."""


def summary(name: str) -> dict[str, Any]:
    status = site_of(RunFolder(name)).known_status()
    return {
        "name": name,
        **{key: status[key] for key in ("topology", "status", "error", "started_at", "restarts")},
        "workers": len(status["workers"]),
        "nodes": sorted({worker["node"] for worker in status["workers"]}),
        "ray": status.get("ray"),
    }


def _checked_wait(seconds: float | None) -> float | None:
    if seconds is not None and not 0 <= seconds <= 86_400:
        raise WaterspoutError(f"The wait must be from 0 to 86,400 seconds, not {seconds!r}.")
    return seconds
