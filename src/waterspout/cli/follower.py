"""Keeps a name's follower as the job that `start` resumes, while `traffic` runs under the name only to add files."""

from contextlib import suppress

from waterspout import StateError, Topology
from waterspout.control.home import RunFolder
from waterspout.control.job import Job
from waterspout.runtime.pickling import dump_program, load_program
from waterspout.traffic.rules import Rules
from waterspout.traffic.topology import TOPOLOGY_NAME, set_rules


def stored_follower(name: str, rules: Rules, stand_in: Topology) -> Job | None:
    """The name's job if it follows logs, set to go on by these rules.

    It can go on from the checkpoints of `stand_in` only if both have the same components.
    """
    with suppress(StateError):
        job = Job.load(RunFolder(name).job)
        if job.plan.name == TOPOLOGY_NAME:
            program = load_program(job.program)
            follows = any(getattr(component, "follow", False) for component in program.components.values())
            if follows and job.plan.components.keys() == stand_in.compile()[0].components.keys():
                set_rules(program.components.values(), rules)
                job.program = dump_program(program)
                return job
    return None


def submit_in_place_of(
    follower: Job | None, topology: Topology, name: str, ray: str | None, storage: str | None
) -> None:
    from waterspout.control.background import start_in_background

    folder = RunFolder(name)
    start_in_background(Job.of(topology, None, folder, ray, follower), folder, storage)
