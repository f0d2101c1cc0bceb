"""A file that is written anew around rows that have been read."""

import gzip
import os
from contextlib import suppress
from pathlib import Path

import pytest

from tests.files.rig import Recorder, Rig, append, as_bytes, numbered
from waterspout import WaterspoutError

ROWS, MORE = numbered("row", 3), numbered("row", 2, 3)
MANY = numbered("row", 20_000)
REFUSAL = r"x\.csv was written anew.*only its header and its new rows.*waterspout forget test"


class Tables(Recorder):
    def first_rows(self, head):
        return b"".join([line for line in head.splitlines(keepends=True) if line.startswith(b"row")][:8])


def export(lines, pack=bytes):
    Path("draft").write_bytes(pack(as_bytes(lines)))
    os.replace("draft", "x.csv")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("tasks", [1, 3])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["header", *ROWS, "Total 3"], ["header", *ROWS, *MORE, "Total 5"]),
        (["header", *MANY, "Total"], ["header", *MANY, *MORE, "Total"]),
        (["header", *ROWS], ["header", *MORE, *ROWS]),
        *((["title 0", "header", *ROWS], [f"title {day}", "header", *ROWS, *MORE]) for day in (1, 2, 3, 10)),
    ],
)
def test_no_task_reads_the_old_rows_again(before, after, tasks, pack):
    export(before, pack)
    rig = Rig(Tables("x.csv"), tasks)
    rig.settle()
    assert rig.rerun() == []
    export(after, pack)
    with pytest.raises(WaterspoutError, match=REFUSAL):
        rig.rerun()
    for task in rig.tasks:
        with suppress(WaterspoutError):
            task.step()
    assert rig.lines == before
    export(["header", "row new"], pack)
    assert rig.rerun(tasks=2) == ["header", "row new"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("rows", [ROWS, MANY])
def test_an_export_that_only_grows_adds_its_new_rows(rows, follow, pack):
    export(["header", *rows], pack)
    rig = Rig(Tables("x.csv", follow=follow), 2)
    rig.settle()
    export(["header", *rows, *MORE], pack)
    rig.rest(), rig.rerun()
    assert rig.rest() == ["header", *rows, *MORE]


@pytest.mark.parametrize("clear", [lambda: os.rename("x.csv", "x.csv.1"), lambda: os.truncate("x.csv", 0)])
def test_the_next_log_is_new_though_it_has_the_header_and_a_row_in_common(clear):
    export(["header", *ROWS])
    rig = Rig(Tables("x.csv", follow=True), 2)
    rig.settle()
    clear()
    for line in "header", *MORE, ROWS[0]:
        append("x.csv", [line])
        rig.settle()
    assert rig.rest() == ["header", *ROWS, "header", *MORE, ROWS[0]]


def test_a_follower_waits_for_an_export_that_is_being_written():
    export(["header", *MANY])
    rig = Rig(Tables("x.csv", follow=True))
    rig.settle()
    for lines in [], ["header", *MANY[:100]], ["header", *MANY, *MORE]:
        Path("x.csv").write_bytes(as_bytes(lines))
        rig.settle(1)
    assert rig.rest() == ["header", *MANY, *MORE]
    export(["title", "header", *MANY])
    with pytest.raises(WaterspoutError, match=REFUSAL):
        rig.rest()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("kept_bytes", [22, 100, 1001, 150_003])
def test_an_earlier_state_adds_nothing_however_long_it_lasts(kept_bytes, follow, pack):
    export(["header", *MANY], pack)
    rig = Rig(Tables("x.csv", follow=follow), 2)
    rig.settle()
    Path("x.csv").write_bytes(pack(as_bytes(["header", *MANY])[:kept_bytes]))
    rig.rest(), rig.rerun()
    assert rig.rest() == ["header", *MANY]
    assert "adds nothing" in rig.logs[-1]
    export(["header", *MANY, "row new"], pack)
    rig.rest(), rig.rerun()
    assert rig.rest() == ["header", *MANY, "row new"]


@pytest.mark.parametrize("header", numbered("header", 6))
def test_a_change_of_task_count_forgets_no_table(header):
    export([header, *MANY, "Total"])
    rig = Rig(Tables("x.csv"), 2)
    rig.settle()
    export([header, *MANY, "row new", "Total"])
    with pytest.raises(WaterspoutError, match=REFUSAL):
        rig.rerun(tasks=3)


class Strict(Tables):
    def read_block(self, block):
        if b"fault" in block.data:
            raise WaterspoutError("It has a fault.")
        super().read_block(block)


def hand(rig, lines):
    Path("x.csv").write_bytes(as_bytes(lines))
    rig.logs.clear()
    Strict.hand_over(rig.folder, "x.csv")
    return rig.settle(20)


@pytest.mark.parametrize("tasks", [1, 3])
@pytest.mark.parametrize("header", numbered("header", 6))
def test_a_handed_table_is_refused_only_once_it_has_been_read(tmp_path, header, tasks):
    rig = Rig(Strict("none.csv", follow=True), tasks, folder=tmp_path)
    assert hand(rig, ["header 0", *ROWS, "fault"]) == []
    assert hand(rig, [header, *ROWS, "Total"]) == [header, *ROWS, "Total"]
    assert rig.logs == []
    for first_line in numbered("header", 6):
        assert hand(rig, [first_line, *ROWS, *MORE, "Total"]) == [header, *ROWS, "Total"]
        assert "written anew" in rig.logs[0]


def test_a_table_that_is_repaired_after_the_rows_that_were_read_is_read_on(tmp_path):
    rig = Rig(Strict("none.csv", follow=True), 3, folder=tmp_path)
    hand(rig, ["header", *MANY[:10]]), hand(rig, ["header", *MANY[:20], "fault"])
    assert hand(rig, ["header", *MANY[:30]]) == ["header", *MANY[:30]]
    assert rig.logs == []
