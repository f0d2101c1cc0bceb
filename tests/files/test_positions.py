"""A file is known by its content."""

import gzip
import os
import pickle
import shutil
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files.rig import Recorder, Rig, append, as_bytes, numbered
from waterspout import StateError, WaterspoutError
from waterspout.connectors import FileSpout
from waterspout.connectors.files import alarms, claims, content, watch
from waterspout.connectors.files.fingerprint import MARK_BYTES, Fingerprint, first_mark
from waterspout.connectors.files.lines import STRIPE_BYTES
from waterspout.connectors.files.text import Text

OLD, NEW = numbered("old", 200), numbered("new", 300)


def following(*paths, **options):
    rig = Rig(Recorder(*paths, follow=True), **options)
    rig.settle()
    return rig


def finished(*paths, **options):
    rig = Rig(Recorder(*paths), **options)
    rig.settle()
    return rig


def compress(path):
    append(f"{path}.gz", gzip.compress(Path(path).read_bytes()))
    os.remove(path)


@contextmanager
def without_privileges():
    """Root may read anything."""
    user = os.geteuid()
    os.chmod(".", 0o755)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_rerun_adds_only_what_is_new_and_identical_lines_are_separate_lines():
    append("a.log", ["same"] * 3)
    rig = finished("a.log")
    assert rig.rerun() == []
    append("a.log", ["same"] * 2)
    assert rig.rerun() == ["same"] * 2


def test_copies_add_nothing_whatever_their_name_packing_or_age():
    append("a.log", OLD)
    rig = finished("a.log")
    shutil.copy("a.log", "twin")
    append("backup", OLD[:150])
    append("cut", as_bytes(OLD)[:1000])
    shutil.copy("a.log", "packed")
    compress("packed")
    assert rig.rerun(Recorder("twin", "backup", "cut", "packed.gz")) == []
    os.remove("a.log"), os.remove("twin")
    assert rig.rerun(Recorder("backup", "cut", "packed.gz")) == []


@pytest.mark.parametrize("header_lines", [1, 60, 100, 10_000])
@pytest.mark.parametrize("second_lines", [1, 5, 9])
@pytest.mark.parametrize("second", ["b.log", "a.log"])
def test_files_that_share_a_header_are_different_files(header_lines, second_lines, second):
    header = numbered("#header", header_lines)
    append("a.log", header + OLD[:5])
    rig = finished("a.log")
    Path(second).write_bytes(as_bytes(header + NEW[:second_lines]))
    assert rig.rerun(Recorder(second)) == header + NEW[:second_lines]
    assert rig.rerun(Recorder("*.log")) == []


def test_an_unfinished_line_is_held_back_until_it_is_complete():
    append("a.log", b"whole\nha")
    rig = finished("a.log")
    assert rig.lines == ["whole"]
    assert "The last line of a.log has no newline" in rig.logs[0]
    append("a.log", b"lf\n")
    assert rig.rerun() == ["half"]


@pytest.mark.parametrize("start", [[], ["whole"]])
@pytest.mark.parametrize("pattern", ["a.log", "a.log*"])
@pytest.mark.parametrize("follow", [False, True])
def test_an_unfinished_line_counts_once_its_file_is_rotated(start, pattern, follow):
    append("a.log", as_bytes(start) + b"half")
    rig = Rig(Recorder(pattern, follow=follow))
    assert rig.rest() == start
    assert len(rig.logs) == 1
    shutil.copy("a.log", "a.log.1")
    rig.rerun()
    assert rig.rest() == start
    Path("a.log").write_bytes(b"next\n")
    rig.rerun()
    assert sorted(rig.rest()) == sorted([*start, "half", "next"])
    compress("a.log.1")
    assert rig.rerun() == []


def test_a_writer_may_finish_its_line_after_the_rename():
    append("a.log", b"whole\nha")
    rig = following("a.log")
    os.rename("a.log", "a.log.1")
    append("a.log", ["new"])
    rig.settle(), rig.settle(1)
    append("a.log.1", b"lf\nlate\n")
    assert rig.rest() == ["whole", "new", "half", "late"]


@pytest.mark.parametrize("take_away", [lambda: os.renames("a.log", "elsewhere/old"), lambda: os.remove("a.log")])
def test_a_followed_file_is_read_to_its_end_wherever_it_goes(take_away):
    with open("a.log", "wb", buffering=0) as writer:
        writer.write(b"first\n")
        rig = following("a.log")
        take_away()
        append("a.log", ["new"])
        rig.settle(1)
        writer.write(b"late\n")
    assert rig.rest() == ["first", "new", "late"]


@pytest.mark.parametrize("take_away", [shutil.rmtree, lambda folder: os.rename(folder, f"{folder}.old")])
@pytest.mark.parametrize("pattern", ["logs/a.log", "logs/*.log", "a.log", "*.log"])
@pytest.mark.parametrize("is_missed", [False, True])
def test_a_followed_folder_may_be_replaced(tmp_path, take_away, pattern, is_missed, small_stripes):
    (logs := tmp_path / "logs").mkdir()
    os.chdir(tmp_path if "/" in pattern else logs)
    append(logs / "a.log.1", ["history"]), append(logs / "a.log", OLD[:100])
    rig = following(pattern, tasks=2)
    append(logs / "a.log", OLD[100:])
    take_away(logs)
    if is_missed:
        rig.rest()
    logs.mkdir()
    append(logs / "a.log.1", NEW[:100]), append(logs / "a.log", NEW[100:])
    assert Counter(rig.rest()) == Counter(OLD + NEW)
    os.chdir(tmp_path if "/" in pattern else logs)
    assert rig.rerun() == []


def test_a_folder_that_goes_while_it_is_listed_is_not_taken_for_a_forbidden_one(monkeypatch):
    os.mkdir("logs")
    monkeypatch.setattr(os, "access", lambda folder, *_, **__: os.rmdir(folder))
    assert following("logs/*.log").lines == []


def test_a_deleted_file_is_let_go():
    append("a.log", OLD)
    rig = following("*.log")
    os.remove("a.log")
    rig.rest()
    assert not [link for link in Path("/proc/self/fd").iterdir() if os.path.realpath(link).startswith(os.getcwd())]


def test_copytruncate_that_regrows_past_the_old_offset():
    append("a.log", OLD[:100])
    rig = following("a.log")
    append("a.log", OLD[100:])
    shutil.copy("a.log", "a.log.1")
    Path("a.log").write_bytes(as_bytes(NEW))
    assert Counter(rig.rest()) == Counter(OLD + NEW)


def test_copytruncate_whose_copy_misses_the_last_lines():
    append("a.log", OLD)
    rig = following("a.log*")
    append("a.log.1", OLD[:-3])
    Path("a.log").write_bytes(as_bytes(NEW))
    assert rig.rest() == OLD + NEW


def test_copytruncate_under_a_writer_that_keeps_its_position():
    with open("a.log", "wb", buffering=0) as writer:
        writer.write(as_bytes(numbered("old", 20_000)))
        rig = following("a.log*")
        os.truncate("a.log", 0)
        writer.write(as_bytes(NEW))
    assert rig.rest()[20_000:] == NEW
    compress("a.log")
    assert rig.rerun() == []


@pytest.mark.parametrize("size", [200, 20_000])
def test_truncation_in_the_middle_of_a_reading(size):
    append("a.log", numbered("old", size))
    rig = Rig(Recorder("a.log", follow=True), batch_hint=lambda: 10)
    rig.tasks[0].step()
    read_before = list(rig.lines)
    Path("a.log").write_bytes(as_bytes(NEW))
    assert rig.settle() == read_before + NEW


def test_rotations_while_stopped_are_found_beside_the_file_but_earlier_ones_are_not_input():
    append("a.log.1", ["history"])
    append("a.log", OLD[:100])
    rig = finished("a.log")
    append("a.log", OLD[100:])
    os.rename("a.log.1", "a.log.3"), compress("a.log.3")
    os.rename("a.log", "a.log.2"), compress("a.log.2")
    append("a.log.1", ["never seen under its first name"])
    append("a.log", NEW)
    append("a.log.bak", ["no rotation"])
    assert sorted(rig.rerun()) == sorted([*OLD[100:], "never seen under its first name", *NEW])
    assert rig.rerun(Recorder("a.log.3.gz")) == ["history"]


@pytest.mark.parametrize("tasks", [1, 3])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["logs/a.log"], ["logs/*.log"]),
        (["logs/a.log"], ["logs/a.log", "logs/*.log"]),
        (["logs/*.log"], ["logs/a.log"]),
        (["*/a.log"], ["**/?.log"]),
        (["logs/a.log*"], ["logs/a.log"]),
        (["logs/**"], ["logs/a.log"]),
        (["logs/a.log"], ["link/a.log"]),
        (["logs/a.log"], ["moved/a.log"]),
    ],
)
def test_rotations_are_read_though_the_pattern_has_changed(before, after, tasks, small_stripes):
    os.mkdir("logs")
    append("logs/a.log.1", ["history"]), append("logs/a.log", OLD[:3])
    rig = finished(*before, tasks=tasks)
    append("logs/a.log", OLD[3:])
    os.rename("logs/a.log.1", "logs/a.log.3")
    os.rename("logs/a.log", "logs/a.log.2"), compress("logs/a.log.2")
    append("logs/a.log.1", ["never seen under its first name"]), append("logs/a.log", NEW)
    if after == ["link/a.log"]:
        os.symlink("logs", "link")
    elif after == ["moved/a.log"]:
        os.rename("logs", "moved")
    assert sorted(rig.rerun(Recorder(*after))) == sorted([*OLD[3:], "never seen under its first name", *NEW])
    assert rig.rerun(Recorder(*after), tasks=2) == []


def test_a_log_that_is_new_to_a_run_has_its_own_history():
    os.mkdir("other")
    append("a.log", ["#header"])
    rig = finished("a.log")
    for name in "b.log", "other/a.log":
        append(f"{name}.1", ["#header", "history"]), append(name, [name])
    assert rig.rerun(Recorder("*.log", "other/a.log")) == ["b.log", "other/a.log"]


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere only a listing finds these changes.")
@pytest.mark.parametrize("has_overflowed", [False, True])
def test_changes_among_many_quiet_files_show_without_a_regular_listing(monkeypatch, has_overflowed):
    monkeypatch.setattr(watch, "_LISTING_CPU_SHARE", 0)
    monkeypatch.setattr(watch, "_NEWS_CPU_SHARE", 1e9)
    os.mkdir("quiet"), os.mkdir("busy"), append("target", ["linked"])
    os.symlink("../target", "quiet/link.log")
    for number in range(200):
        append(f"{'quiet' if number < 100 else 'busy'}/{number}.log", [f"file {number}"])
    for path in Path("quiet").iterdir():
        os.utime(path, (0, 0))
    rig = following("*/*.log", tasks=2)
    count = len(rig.rest())

    def shows(line, path):
        nonlocal count
        append(path, [line])
        count += 1
        assert len(rig.settle()) == count
        assert line in rig.lines
        os.utime(path, (0, 0))
        rig.rest()

    if has_overflowed:
        monkeypatch.setattr(alarms, "_OVERFLOW", alarms.FILE_CHANGES)
    shows("an append", "quiet/7.log")
    shows("a second one", "quiet/7.log")
    shows("one through a link", "target")
    shows("a new file", "quiet/new.log")
    os.rename("quiet/8.log", "quiet/8.log.1")
    shows("a late write after rotation", "quiet/8.log.1")
    rig.close()


@given(st.lists(st.sampled_from([b"\n", b"\r", b"a", b"\xff\xfe", b"\0", b"b" * 40_000])).map(b"".join))
def test_the_first_mark_alone_is_that_of_the_fingerprint(data):
    Path("a.log").write_bytes(data)
    with content.peeking("a.log", partial(Text, "utf-8", "replace")) as file:
        assert first_mark(file) == Fingerprint(file).marks(content.HEAD_BYTES)[:MARK_BYTES]


def test_a_follower_waits_for_files():
    rig = following("logs/*.log", "later.txt")
    assert rig.logs == ["Waiting for logs/*.log, later.txt to appear."]
    os.mkdir("logs")
    append("logs/a.log", OLD), append("later.txt", NEW)
    assert Counter(rig.settle(5)) == Counter(OLD + NEW)


def test_a_follower_waits_for_an_archive_that_is_being_written_but_not_for_ever():
    packed = gzip.compress(as_bytes(OLD))
    append("a.gz", packed[:100])
    rig = following("*.gz")
    append("a.gz", packed[100:])
    assert rig.settle(1) == OLD
    append("b.gz", packed[:100])
    with pytest.raises(WaterspoutError, match=r"b\.gz is a corrupt or truncated archive"):
        rig.rest()


def test_files_can_be_handed_to_a_follower(tmp_path):
    append("a.log", NEW), append("older", OLD), append("broken", gzip.compress(b"x\n")[:-3])
    compress("older")
    rig = following("a.log", folder=tmp_path, tasks=2)
    assert FileSpout.hand_over(tmp_path, "older*", "broken") == [str(tmp_path / "older.gz"), str(tmp_path / "broken")]
    assert sorted(rig.rest()) == sorted(NEW + OLD)
    assert "broken is a corrupt or truncated archive" in rig.logs[0]
    assert rig.rerun(tasks=3) == []
    with pytest.raises(WaterspoutError, match="No such file"):
        FileSpout.hand_over(tmp_path, "missing")


def test_an_unreadable_file_is_an_error_that_names_the_permission_also_after_rotation():
    append("a.log", OLD)
    rig = following("a.log")
    os.rename("a.log", "a.log.1")
    append("a.log", NEW)
    os.chmod("a.log", 0o200)
    message = r"Can't read a\.log: Permission denied.*needs read permission.*--w-------"
    with without_privileges():
        with pytest.raises(WaterspoutError, match=message):
            rig.rest()
        with pytest.raises(WaterspoutError, match=message):
            finished("a.log", name=None)


def test_a_folder_that_may_not_be_listed_is_not_taken_for_an_empty_one():
    os.mkdir("logs", 0o300)
    with without_privileges(), pytest.raises(WaterspoutError, match="Can't read logs: Permission denied"):
        following("logs/*.log")


def test_a_checkpoint_holds_only_the_positions_that_changed():
    for number in range(300):
        append(f"{number}.log", numbered(f"file {number}", 70))
    rig = following("*.log")
    rig.checkpoint()
    append("7.log", ["more"])
    rig.rest()
    assert len(pickle.dumps(rig.tasks[0].store.snapshot(False))) < 1000
    assert len(pickle.dumps(rig.tasks[0].spout.state)) < 400


def test_only_so_many_absent_files_are_remembered_and_present_ones_always(monkeypatch):
    monkeypatch.setattr(claims, "MOST_ABSENT_FILES", 10)
    append("stays.log", OLD)
    rig = following("*.log")
    for number in range(50):
        append("passing.log", [f"file {number}"])
        rig.rest()
        os.remove("passing.log")
    assert len(rig.lines) == len(OLD) + 50
    assert len(rig.tasks[0].store) <= 15
    assert rig.rerun() == []


def test_the_stored_format_is_pinned(tmp_path):
    append("a.log", ["one", "two"])
    rig = finished("a.log")
    path = str(tmp_path / "a.log")
    marks, tail = bytes.fromhex("4beaafaf6e628429"), bytes.fromhex("6e628429ca24c01d")
    assert rig.tasks[0].store.snapshot(True) == ((0, 1), {1: (1, 2**120 - 1, 8, marks, tail, None, path, path, {})})
    rig.tasks[0].spout.state["files"]["format"] = 2
    with pytest.raises(StateError, match="format 2"):
        rig.rerun()


def test_a_large_archive_is_wound_to_its_position_in_short_turns(monkeypatch):
    monkeypatch.setattr(content, "_SLICE_SECONDS", 0)
    lines = numbered("x" * 1000, 30_000)
    append("a.log", lines[:22_000])
    rig = Rig(Recorder("a.log"), tasks=2)
    rig.tasks[0].step()
    while rig.tasks[1].step():
        pass
    append("a.gz", gzip.compress(as_bytes(lines), 1))
    os.remove("a.log")
    rig.rerun(Recorder("a.gz"), tasks=3)
    assert sorted(rig.lines) == sorted(lines)

    unpacked = []
    monkeypatch.setattr(content, "unpack", lambda read, size_bytes: unpacked.append(size_bytes) or read(size_bytes))
    assert rig.rerun() == []
    assert 0 < sum(unpacked) < 2 * STRIPE_BYTES + 2**20


@pytest.mark.parametrize("tasks", [1, 2])
@pytest.mark.parametrize(("block_bytes", "line_bytes"), [(8 * 2**20, 1000), (64 * 2**20, 1000), (2**20, 11 * 2**20)])
def test_an_archive_is_unpacked_once_whatever_the_size_of_blocks_and_lines(monkeypatch, tasks, block_bytes, line_bytes):
    def unpack(read, size_bytes):
        unpacked.append(len(chunk := read(size_bytes)))
        assert sum(unpacked) <= tasks * len(data)
        return chunk

    unpacked, lines = [], numbered("x" * line_bytes, 34 * 2**20 // line_bytes)
    append("a.gz", gzip.compress(data := as_bytes(lines), 1))
    monkeypatch.setattr(content, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(content, "unpack", unpack)
    spout = Recorder("a.gz")
    spout.block_bytes, spout.max_line_bytes = block_bytes, max(spout.max_line_bytes, line_bytes + 100)
    assert sorted(Rig(spout, tasks).settle()) == sorted(lines)
