"""Everything that it takes to start a named run again: its topology, its code and its flags."""

import pickle
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from waterspout.control.home import RunFolder, replace_file
from waterspout.control.passwords import find_passwords
from waterspout.launch.code import Code
from waterspout.model.errors import StateError, WaterspoutError
from waterspout.model.graph import Graph
from waterspout.model.plan import Plan
from waterspout.runtime import pickling
from waterspout.runtime.storage import unwritable

FORMAT_VERSION = 1


class Job(Struct):
    plan: Plan
    program: bytes
    code: Code
    passwords: list[str]
    ray: str | None
    paths: dict[str, list[str]]
    """On Ray, each component's `local_paths()`."""
    stands_in_for: "Job | None" = None
    """What `start` resumes, if this job only borrows the name for one run."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        workers: int | None,
        folder: RunFolder | None,
        ray: str | None,
        stands_in_for: "Job | None" = None,
    ) -> "Job":
        plan, program = graph.compile()
        code = Code.of_this_process(snapshot=folder is not None or ray is not None)
        paths = {
            name: [_resolved(str(path), name, folder) for path in component.local_paths()]
            for name, component in program.components.items()
            if ray is not None
        }
        passwords = find_passwords(sys.argv, graph.config)
        return cls(plan.resized(workers), pickling.dump_program(program), code, passwords, ray, paths, stands_in_for)

    @classmethod
    def load(cls, path: Path) -> "Job":
        again = "Submit or run the app again under this name: it resumes from its checkpoint."
        try:
            header, _, data = path.read_bytes().partition(b"\n")
        except FileNotFoundError:
            raise StateError(f"No code is stored for {path.parent.name!r}. {again}") from None
        if header != _header():
            stored = header[:80].decode(errors="replace")
            raise StateError(f"{path} is a {stored!r}, and only a {_header().decode()!r} can run here. {again}")
        try:
            job: Job = pickle.loads(data)
        except Exception as error:
            raise StateError(f"{path} is damaged ({error}). {again}") from None
        return job

    def save(self, path: Path) -> None:
        try:
            replace_file(path, _header() + b"\n" + pickle.dumps(self), durably=True)
        except OSError as error:
            raise unwritable(str(path), error) from None

    def keep(self, folder: RunFolder) -> None:
        """Call it once the job runs. From then on `start` resumes it, or the one that it stands in for."""
        with suppress(OSError):
            folder.checkpointed.touch()
        (self.stands_in_for or self).save(folder.job)
        if self.stands_in_for:
            # A coordinator's successor looks here first.
            self.save(folder.next_job)
        else:
            folder.next_job.unlink(missing_ok=True)


def _resolved(path: str, component: str, folder: RunFolder | None) -> str:
    if path != "{folder}":
        return path
    if folder is None:
        raise WaterspoutError(f"{component!r} keeps files in the run's folder, so on Ray it needs --name.")
    return str(folder.path)


def _header() -> bytes:
    # The program holds byte code, which only the same minor version of Python can run.
    return f"Waterspout job {FORMAT_VERSION} for Python {sys.version_info.major}.{sys.version_info.minor}".encode()
