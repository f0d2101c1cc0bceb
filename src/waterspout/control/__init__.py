"""Starts runs, and finds and steers the named ones: what the commands do, as a Python API.

Starting    `topology` and `app` give a graph, of which `job` makes something to store. Its coordinator runs in this
            process (`run`), under a `parent` that restarts it (`background`), or as a Ray actor (`cluster`).
Inside      `service` answers the requests that come over the `channel`. The `journal` takes the run's output, without
            `passwords`, to the `terminal`, the `logs` and the `dead_letters`.
Outside     `handle` is the API. It reaches the coordinator on this machine (`sites`) or on Ray (`ray_site`).
At rest     `home` is the name's folder, and `store` holds its checkpoints: there, in another folder, or in `s3`.
"""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports

if TYPE_CHECKING:
    from waterspout.control.handle import NoSuchRun, Run, runs, submit
    from waterspout.control.home import home_folder
    from waterspout.control.logs import LogPage
    from waterspout.control.terminal import harmless

__all__ = ["LogPage", "NoSuchRun", "Run", "harmless", "home_folder", "runs", "submit"]

__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys(["NoSuchRun", "Run", "runs", "submit"], "handle")
    | {"LogPage": "logs", "harmless": "terminal", "home_folder": "home"},
)
