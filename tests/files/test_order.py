"""The rotations of a log are read oldest first."""

import pytest

from tests.files.rig import Recorder, Rig, append

OLDEST_FIRST = ["w.log.10.gz", "w.log.2.gz", "w.log.1.gz", "w.log"]


def read(names, *paths, **options):
    for name in names:
        append(name, [name])
    return Rig(Recorder(*paths, follow=options.pop("follow", False)), **options).settle()


@pytest.mark.parametrize("options", [{"name": None}, {}, {"follow": True}])
@pytest.mark.parametrize(
    "paths",
    [["w.log*"], ["w.log", "w.log.*"], sorted(OLDEST_FIRST), ["w.log", "w.log.10.gz", "w.log.1.gz", "w.log.2.gz"]],
)
def test_a_glob_is_read_oldest_first_whoever_expands_it(paths, options):
    assert read(OLDEST_FIRST[::-1], *paths, **options) == OLDEST_FIRST


@pytest.mark.parametrize(
    "names",
    [
        ["a.log.1", "a.log", "b.log.1", "b.log"],
        ["w.log-20240512.gz", "w.log-20240513", "w.log"],
        ["w.log.2023", "w.log.2024", "w.log"],
        ["w.log.2", "w.log.1", "w.log.0"],
        ["events.2", "events.1", "events"],
        ["w.log.001", "w.log.002"],
        ["chunk.1", "chunk.2", "part-1", "part-2"],
    ],
)
def test_counters_count_back_while_dates_and_parts_count_on(names):
    assert read(names, "*") == names


def test_an_order_that_no_shell_gives_is_kept():
    names = ["b.txt", "w.log.1", "w.log", "w.log.2.gz", "a.txt"]
    assert read(names, *names) == names


@pytest.mark.parametrize("name", [None, "test"])
def test_tasks_agree_on_who_reads_which_rotation(name):
    assert sorted(read(OLDEST_FIRST, "w.log*", tasks=3, name=name)) == sorted(OLDEST_FIRST)
