"""What earlier releases stored, a job's bolts as well as its checkpoints, resumes with the right results."""

import gzip
import pickle
from collections import Counter
from pathlib import Path

import pytest

from tests.bolts.stored_run import ROWS, bolts, first_half


def second_half(run, tasks):
    run.crash(dict.fromkeys(bolts(), tasks))
    run.feed("input", ROWS[60:])
    run.finish()
    results = {name: Counter(map(repr, run.emitted(name))) for name in (*bolts(), "totals")}
    assert all(results.values()) and not run.dead_letters
    return results


@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize("file", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda file: file.name)
def test_a_stored_run_resumes_as_one_of_today_does(file, tasks):
    run = first_half()
    components, run._simulation._storage.files = pickle.loads(gzip.decompress(file.read_bytes()))
    run._simulation.program.components.update(components)
    assert second_half(run, tasks) == second_half(first_half(), tasks)
