"""Finds out which nodes see the submitter's files, so that nothing is ever read or written in part.

A path that exists on another node may be another file there. So the submitter leaves a mark in the folder, and each
node looks for it.
"""

import glob
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from waterspout.core.placement import Placement
from waterspout.model.errors import WaterspoutError
from waterspout.runtime.storage import FolderStorage, Storage


@dataclass(frozen=True)
class Sight:
    """Who sees a folder as the submitter does."""

    folder: str
    inode: int
    nodes: frozenset[str]
    is_shared: bool
    """All nodes saw it, and they were several."""

    def includes(self, node: str) -> bool:
        """Call it on that node, which may have joined since."""
        with suppress(OSError):
            return (self.is_shared or node in self.nodes) and os.stat(self.folder).st_ino == self.inode
        return False


@dataclass(frozen=True)
class Survey:
    needs: Mapping[str, Sequence[Sight]]
    """By component."""
    cwd: Sight | None
    store_folder: Path | None

    def needs_of(self, placement: Placement, worker: int) -> list[Sight]:
        components = {seat.component for seat in placement.seats if seat.worker == worker}
        return [sight for component in components for sight in self.needs.get(component, ())]

    def pin(self, placement: Placement, worker: int) -> str | None:
        """The node that the worker must run on, if any."""
        if not (sights := [sight for sight in self.needs_of(placement, worker) if not sight.is_shared]):
            return None
        if not (nodes := sorted(frozenset.intersection(*(sight.nodes for sight in sights)))):
            raise WaterspoutError(f"No node sees all of {', '.join(sorted({sight.folder for sight in sights}))}.")
        return nodes[worker % len(nodes)]


def take_survey(paths: Mapping[str, Sequence[str]], cwd: str, store: Storage | None) -> Survey:
    """Raises unless all nodes see the store, and some node with slots sees each component's paths."""
    nodes = [node for node in living_nodes() if _has_slots(node) or not is_head(node)]
    if not (working := {node["NodeManagerAddress"] for node in nodes if _has_slots(node)}):
        raise WaterspoutError("The cluster has no node with slots. Add one: waterspout supervisor --address ...")
    folders = {name: _folders(name, own, cwd) for name, own in paths.items()}
    asked = sorted({cwd, *(folder for own in folders.values() for folder in own)})
    mark = f".waterspout-{secrets.token_hex(8)}"
    with ExitStack() as marks:
        for folder in asked:
            with suppress(OSError):
                Path(folder, mark).touch()
                marks.callback(os.remove, Path(folder, mark))
        if store is not None:
            store.names()
            store.write(mark, b"")
            marks.callback(store.delete, mark)
        ours = _evidence(asked, mark)
        answers = _ask_nodes(nodes, asked, mark, store)
    for node, (problem, _) in answers.items():
        if store is not None and problem:
            raise WaterspoutError(
                f"Node {node} doesn't see the store {store.locate('')}: {problem}. "
                "Give --storage a folder that all nodes share, or an s3:// URL."
            )
    sights = {}
    for folder, evidence in ours.items():
        seen = frozenset(node for node in working if answers[node][1].get(folder) == evidence)
        sights[folder] = Sight(folder, os.stat(folder).st_ino, seen, is_shared=seen == working and len(seen) > 1)
    for name, own in folders.items():
        if unseen := [folder for folder in own if folder not in sights or not sights[folder].nodes]:
            raise WaterspoutError(
                f"{name!r} uses files in {unseen[0]}, which no node with slots sees. "
                "Put them in a folder that all nodes share, or submit from a node that has slots."
            )
    needs = {name: [sights[folder] for folder in own] for name, own in folders.items()}
    return Survey(needs, sights.get(cwd), store.folder if isinstance(store, FolderStorage) else None)


def living_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def own_node() -> str:
    return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]


def is_head(node: Mapping[str, Any]) -> bool:
    return "node:__internal_head__" in node["Resources"]


def _has_slots(node: Mapping[str, Any]) -> bool:
    return bool(node["Resources"].get("CPU"))


def _folders(component: str, paths: Iterable[str], cwd: str) -> list[str]:
    """One folder for each file system that a path or its matches lie on."""
    found = set()
    for path in paths:
        if path == "-" or path.startswith(("/dev/fd/", "/dev/stdin")) or Path(cwd, path).is_fifo():
            raise WaterspoutError(f"{component!r} reads {path!r}, a pipe that no worker on Ray can have. Use a file.")
        if not os.path.isabs(path := os.path.expanduser(path)):
            found.add(cwd)
        path = os.path.join(cwd, path)
        by_device: dict[int, str] = {}
        for match in map(Path, map(os.path.realpath, [path, *glob.glob(path, recursive=True)])):
            folder = next(one for one in (match, *match.parents) if os.path.isdir(one))
            by_device.setdefault(folder.stat().st_dev, str(folder))
        found.update(by_device.values())
    return sorted(found)


def _ask_nodes(nodes: list[dict[str, Any]], *question: Any) -> dict[str, tuple[str | None, dict[str, Any]]]:
    look = ray.remote(num_cpus=0, max_retries=0)(_look)
    asked = [look.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(*question) for node in nodes]
    alive = {node["NodeID"] for node in nodes}
    # Installing requirements may take minutes, so the wait ends only if a node is lost.
    while ray.wait(asked, num_returns=len(asked), timeout=2)[1]:
        if alive - {node["NodeID"] for node in living_nodes()}:
            raise WaterspoutError("A node has just left the cluster. Try again.")
    try:
        return dict(zip((node["NodeManagerAddress"] for node in nodes), ray.get(asked), strict=True))
    except RayError as error:
        raise WaterspoutError(
            f"A node can't run the app. Does it have Waterspout and its requirements?\n{error}"
        ) from None


def _look(folders: list[str], mark: str, store: Storage | None) -> tuple[str | None, dict[str, Any]]:
    try:
        if store is not None:
            store.read(mark)
    except OSError as error:
        return error.strerror or str(error), {}
    return None, _evidence(folders, mark)


def _evidence(folders: list[str], mark: str) -> dict[str, Any]:
    """The mark, or for a folder that takes none, the identity and age of all that is in it."""
    found: dict[str, Any] = {}
    for folder in folders:
        with suppress(OSError):
            if Path(folder, mark).exists():
                found[folder] = os.stat(folder).st_ino
            else:
                entries = [Path(folder), *Path(folder).iterdir()]
                found[folder] = {str(one): (one.lstat().st_ino, one.lstat().st_ctime_ns) for one in entries}
    return found
