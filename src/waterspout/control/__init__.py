"""Finds and steers named runs: what the commands do, as a Python API."""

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
