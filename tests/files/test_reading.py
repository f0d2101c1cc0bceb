"""From bytes to lines: encodings, archives, long lines, sharing among tasks, and errors."""

import codecs
import os
import random
import tracemalloc
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files.rig import PACKERS, Recorder, Rig, append, as_bytes, numbered
from waterspout import Topology, TopologyError, WaterspoutError
from waterspout.connectors import Block, FileSpout
from waterspout.testing import TopologyHarness


def read(data, spout=None, **options):
    Path("in").write_bytes(data)
    rig = Rig(spout or Recorder("in"), **{"name": None} | options)
    rig.settle()
    rig.close()
    return rig


class Numberer(FileSpout):
    def read_block(self, block):
        assert block.data.endswith(b"\n")
        self.context.lines += enumerate(block.data.decode().split("\n")[:-1], block.first_line)

    def reject_long_line(self, block):
        self.context.lines.append((block.first_line, None))


def test_plain_use_emits_the_field_line():
    append("a.txt", b"x^ looks like zlib\n\n\0\rodd\n")
    append("b.txt", b"last, with no newline")
    topology = Topology("t")
    topology.spout("lines", FileSpout("a.txt", Path("b.txt")))
    with TopologyHarness(topology, named=False) as harness:
        harness.finish()
        assert [tup.line for tup in harness.emitted("lines")] == [
            "x^ looks like zlib",
            "",
            "\0\rodd",
            "last, with no newline",
        ]


@pytest.mark.parametrize("start", ["x^", "x\x01", "xylophone", "a"])
def test_no_beginning_is_taken_for_compression(start):
    block = Block(f"{start},1\nb,2\n".encode())
    assert block.lines()["line"].to_list() == [f"{start},1", "b,2"]
    assert block.read_csv(schema={"a": pl.String, "b": pl.Int64}).rows() == [(start, 1), ("b", 2)]


@given(
    st.lists(st.text("ab \u010a\u0a0a\u0a00é😀", max_size=40) | st.just("y" * 700), max_size=40),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gb18030"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([bytes, *PACKERS.values()]),
    st.integers(1, 5),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([None, "named"]),
)
def test_lines_and_their_numbers_depend_on_nothing_but_the_text(
    small_stripes, lines, encoding, newline, pack, tasks, batch_hint, name
):
    spout = Numberer("in", encoding=encoding)
    spout.max_line_bytes = 500
    data = pack("".join(line + newline for line in lines).encode(encoding))
    rig = read(data, spout, tasks=tasks, batch_hint=lambda: batch_hint, name=name)
    assert sorted(rig.lines) == [(number, line if len(line) < 500 else None) for number, line in enumerate(lines, 1)]
    assert (rig.gauge("lag"), rig.gauge("bytes_read"), rig.gauge("bytes_total")) == (0, len(data), len(data))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_needs_no_option(encoding):
    assert read("\ufeffé\r\nb".encode(encoding)).lines == ["é", "b"]


@pytest.mark.parametrize("name", [None, "named"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_may_end_in_a_carriage_return_alone(name, encoding):
    lines = numbered("line", 150_000)
    assert read("\r".join([*lines, ""]).encode(encoding), name=name).lines == lines


def test_bytes_outside_the_encoding_cost_no_line():
    assert read(b"caf\xe9\n\xe2\x82\nok\n").lines == ["caf\ufffd", "\ufffd", "ok"]
    assert read(b"caf\xe9\n", Recorder("in", encoding="latin-1")).lines == ["café"]
    assert read(codecs.BOM_UTF16_LE + b"\x00\xd8\n\0a\0\n\0").lines == ["\ufffd", "a"]


@pytest.mark.parametrize("pack", PACKERS.values())
def test_every_member_of_an_archive_is_read(pack):
    assert read(pack(b"a\nb") + pack(b"c\nd\n")).lines == ["a", "bc", "d"]


@pytest.mark.parametrize("pack", PACKERS.values())
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:12] + b"\xff" * 60 + data[72:]])
def test_a_damaged_archive_is_an_error(pack, damage):
    with pytest.raises(WaterspoutError, match="in is a corrupt or truncated archive"):
        read(damage(pack(as_bytes(numbered("line", 500)))))


@pytest.mark.parametrize("name", [None, "named"])
@pytest.mark.parametrize("pack", [bytes, lambda data: PACKERS["gz"](data, 1)])
def test_a_long_line_is_rejected_without_being_held(name, pack):
    longest = b"y" * 2**20
    Path("in").write_bytes(pack(b"a\n" + b"z" * 60_000_000 + b"\n" + longest + b"\n" + longest + b"y\nb\n"))
    tracemalloc.start()
    rig = Rig(Recorder("in"), name=name)
    lines = rig.settle()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines == ["a", longest.decode(), "b"]
    assert rig.tasks[0].dead_letters == [f"Line {line} of in is longer than 1,048,576 bytes." for line in (2, 4)]
    assert peak_bytes < 30_000_000


@pytest.mark.parametrize("pack", [bytes, PACKERS["zst"]])
def test_line_numbers_are_right_in_a_large_shared_file_after_a_resume(pack):
    class Checker(FileSpout):
        def read_block(self, block):
            assert int(block.data[:8]) == block.first_line
            assert block.head.startswith(b"00000001")
            self.context.lines += range(block.first_line, block.first_line + block.data.count(b"\n"))

    filler = random.Random(1).randbytes(500).hex()
    Path("in").write_bytes(pack(as_bytes(f"{number:08} {filler}" for number in range(1, 30_001))))
    rig = Rig(Checker("in"), tasks=2, batch_hint=lambda: 1500)
    for _ in range(7):
        rig.tasks[0].step()
    rig.tasks[1].step()
    assert 0 < rig.gauge("lag") < rig.gauge("bytes_total")
    rig.rerun(tasks=3)
    assert all(task.lines for task in rig.tasks)
    assert sorted(rig.lines) == list(range(1, 30_001))


def test_blocks_follow_the_batch_hint():
    Path("in").write_bytes(as_bytes(numbered("line", 10_000, 10_000)))
    rig = Rig(Recorder("in"), batch_hint=lambda: 50)
    rig.tasks[0].step()
    assert 25 <= len(rig.lines) <= 75


def test_small_files_share_a_frame():
    for number in range(20):
        append(f"{number}.txt", [f"line {number}"])
    frames = []
    rig = Rig(FileSpout("*.txt"))
    rig.tasks[0].emit_batch = lambda frame, *_: frames.append(frame)
    rig.settle()
    assert len(frames) < 10
    assert sum(map(len, frames)) == 20


def test_one_task_reads_a_file_that_needs_order_and_its_notes_follow_it(small_stripes):
    class Sections(FileSpout):
        def needs_order(self, head):
            return head.startswith(b"#")

        def read_block(self, block):
            for line in block.data.decode().splitlines():
                if line.startswith("#"):
                    block.notes["section"] = line
                else:
                    self.context.lines.append((block.notes["section"], line))

    append("in", ["#one", *numbered("a", 200), "#two", *numbered("b", 200)])
    rig = Rig(Sections("in"), tasks=3)
    assert rig.settle() == [("#one", line) for line in numbered("a", 200)] + [
        ("#two", line) for line in numbered("b", 200)
    ]
    for tasks in (2, 5, 1):
        append("in", numbered(f"c{tasks}", 99))
        assert rig.rerun(tasks=tasks) == [("#two", line) for line in numbered(f"c{tasks}", 99)]


@pytest.mark.parametrize("pack", [bytes, PACKERS["gz"]])
def test_a_hook_can_look_through_the_whole_file(pack):
    class Looker(FileSpout):
        def read_block(self, block):
            self.context.lines.append(b"".join(block.from_start()))

    assert read(pack(b"a\r\nb\r\n"), Looker("in"), batch_hint=lambda: 1).lines == [b"a\nb\n"] * 2


def test_tasks_share_one_file(small_stripes):
    rig = read(as_bytes(numbered("line", 3000)), tasks=3)
    assert sorted(rig.lines) == sorted(numbered("line", 3000))
    assert all(900 < len(task.lines) < 1100 for task in rig.tasks)


def test_a_file_named_twice_is_read_once_but_a_temporary_run_reads_equal_files_each():
    append("a[1].txt", ["same"])
    append("b.txt", ["same"])
    os.symlink("b.txt", "link.txt")
    os.mkdir("folder.txt")
    spout = Recorder("a[1].txt", "*.txt", "./b.txt")
    assert Rig(spout, tasks=2, name=None).settle() == ["same", "same"]
    spout.skip_copies = True
    assert Rig(spout, tasks=2, name=None).settle() == ["same"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("gone.log", "No such file: gone.log"), ("*.log", r"No file matches \*.log"), (".", r"\. is a directory")],
)
def test_a_path_with_nothing_to_read_is_an_error(path, message):
    with pytest.raises(WaterspoutError, match=message):
        Rig(Recorder(path))


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(TopologyError, match="one by one"):
        FileSpout(["a", "b"])
    with pytest.raises(TopologyError, match="no text encoding 'utf-9'"):
        FileSpout("a", encoding="utf-9")
