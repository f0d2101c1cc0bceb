import csv
import io
import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from waterspout import RunError, Topology, TopologyError
from waterspout.connectors import FileSink
from waterspout.connectors.files import parts
from waterspout.testing import ListSpout, TopologyHarness
from waterspout.traffic.results.csv_export import write_csv

READERS = {"jsonl": pl.read_ndjson, "csv": pl.read_csv, "parquet": pl.read_parquet}


def harness_for(sink, fields=("number", "word"), tasks=1):
    topology = Topology("t")
    topology.spout("in", ListSpout([], fields))
    topology.bolt("out", sink, parallelism=tasks).shuffle("in")
    return TopologyHarness(topology, {"in": []})


def files():
    return sorted(Path("out").glob("[!.]*"))


def rows(format):
    return sorted(row for path in files() for row in READERS[format](path).rows())


def write(frame, *arguments, **options):
    with harness_for(FileSink("out", *arguments, **options), frame.columns) as harness:
        harness.feed("in", [frame])
        harness.finish()
    [path] = files()
    with path.open(newline="") as file:
        return list(csv.reader(file) if path.suffix == ".csv" else map(json.loads, file))


@pytest.mark.parametrize("format", READERS)
def test_each_tuple_appears_once_and_only_after_its_checkpoint(format):
    expected = [(number, f'"wörd",\n{number}') for number in range(30)]
    with harness_for(FileSink("out", format), tasks=2) as harness:
        harness.feed("in", expected[:10])
        assert files() == []
        harness.checkpoint()
        assert rows(format) == expected[:10]
        harness.feed("in", [pl.DataFrame(expected[10:20], ["number", "word"], orient="row")])
        harness.crash({"out": 3})
        assert rows(format) == expected[:10]
        harness.feed("in", expected[20:])
        harness.finish()
    assert rows(format) == expected
    assert sorted(Path("out").iterdir()) == files()


def test_a_commit_that_was_cut_short_is_made_after_the_restart(monkeypatch):
    with harness_for(FileSink("out"), tasks=3) as harness:
        harness.feed("in", [(number, "a") for number in range(9)])
        with monkeypatch.context() as patch:
            patch.setattr(FileSink, "commit", lambda *_: None)
            harness.checkpoint()
        assert files() == []
        harness.crash({"out": 2})
        assert rows("jsonl") == [(number, "a") for number in range(9)]
        for path in files():
            path.unlink()
        harness.crash()
        assert files() == []


def test_hidden_files_of_a_newer_incarnation_or_another_topology_are_left_alone():
    with harness_for(FileSink("out")) as harness:
        harness.feed("in", [(1, "a")])
        [own] = Path("out").iterdir()
        others = {own.with_name(own.name.replace(".1.", ".99.", 1)), own.with_name(".out-other.1.0.1.pending")}
        for path in others:
            path.touch()
        harness.crash()
        harness.finish()
    assert set(Path("out").iterdir()) - set(files()) == others


@pytest.mark.parametrize("format", READERS)
def test_a_full_file_is_followed_by_another(format, monkeypatch):
    monkeypatch.setattr(parts, "_PART_BYTES", 1)
    monkeypatch.setattr(parts, "_GATHERED_BYTES", 1)
    with harness_for(FileSink("out", format)) as harness:
        for number in range(3):
            harness.feed("in", [(number, "a")])
        harness.finish()
    assert [READERS[format](path).rows() for path in files()] == [[(0, "a")], [(1, "a")], [(2, "a")]]


def test_parquet_keeps_a_type_through_nulls_and_widens_numbers():
    with harness_for(FileSink("out", "parquet")) as harness:
        harness.feed("in", [(1, None)])
        harness.feed("in", [(2.5, "a")])
        harness.checkpoint()
        harness.feed("in", [(3, None)])
        harness.finish()
    assert pl.read_parquet("out/*.parquet").rows() == [(1, None), (2.5, "a"), (3, None)]


NOON = datetime(2024, 1, 1, 12)


def write_apart(values, kind=None, sink=None):
    with harness_for(sink or FileSink("out", "parquet"), {"v": kind}) as harness:
        for value in values:
            harness.feed("in", [(value,)])
        harness.finish()
    return [value for path in files() for value in pl.read_parquet(path)["v"].to_list()]


@pytest.mark.parametrize(
    "values",
    [
        [-1, 2**63],
        [True, 2],
        [[], [None], None, [1], [2.5]],
        [{"a": 1, "b": None}, None, {"b": "x", "a": 2.5}],
        [[{"a": 1, "b": [None]}, None], [], [{"b": ["x"], "a": 2.5}, None]],
        [NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=ZoneInfo("Europe/Paris"))],
    ],
)
def test_parquet_keeps_the_values_of_batches_that_differ_in_type(values):
    assert write_apart(values) == values


@pytest.mark.parametrize(
    "values",
    [
        [2**53 + 1, 0.5],
        [0.5, 2**53 + 1],
        [[{"a": 2**53 + 1}], [{"a": 0.5}]],
        [1, "a"],
        [5, NOON.date()],
        [NOON.date(), NOON],
        [NOON, NOON.replace(tzinfo=UTC)],
        [{"a": 1}, {"b": 2}],
        [{}],
        [[{"a": {}}]],
    ],
)
def test_parquet_names_the_field_whose_values_it_cannot_keep(values):
    with pytest.raises(RunError, match="Field 'v' h") as raised:
        write_apart(values)
    assert "Traceback" not in str(raised.value)


def test_parquet_writes_objects_as_json():
    assert write_apart([{}, None, "1", 1], object) == ["{}", None, '"1"', "1"]


def test_a_skipped_batch_leaves_no_file():
    sink = FileSink("out", "parquet")
    sink.on_error = "skip"
    assert write_apart([{}], sink=sink) == []
    assert os.listdir("out") == []


def test_json_lines_have_iso_times_at_any_depth():
    frame = pl.DataFrame({"time": [NOON, None], "^in.*$": [[{"n": 1, "at": NOON}, None], None]})
    text = NOON.isoformat()
    assert write(frame) == [{"time": text, "^in.*$": [{"n": 1, "at": text}, None]}, {"time": None, "^in.*$": None}]


FORMULAS = ["\uff1d1", "=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-5\n=1"]
HARMLESS = ["-5", "+1.5e3", "-.5", "a=b", "plain", "'quoted"]


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_csv_text_stays_text_and_numbers_stay_numbers(kind):
    frame = pl.DataFrame({"=text": pl.Series([*FORMULAS, *HARMLESS, None], dtype=kind), "int": -7, "float": -0.5})
    texts = ["'" + text for text in FORMULAS] + HARMLESS + [""]
    assert write(frame, "csv") == [["'=text", "int", "float"]] + [[text, "-7", "-0.5"] for text in texts]


def test_the_traffic_export_escapes_by_the_same_rule():
    texts = [text for text in FORMULAS + HARMLESS if text.isprintable()]
    write_csv({"pages": [{"path": text} for text in texts]}, "pages", file := io.StringIO())
    assert list(csv.reader(file.getvalue().splitlines())) == write(pl.DataFrame({"path": texts}), "csv")


def test_escaping_can_be_turned_off():
    assert write(pl.DataFrame({"text": ["=1+1"]}), "csv", escape_formulas=False) == [["text"], ["=1+1"]]


ODD = {"bytes": b"\xff", "list": [1, 2], "dict": {"a": b"a"}, "span": timedelta(seconds=90), "none": None}
ODD |= {"day": date(2019, 6, 29), "time": datetime(2019, 6, 29, 11, 1, 20), "price": Decimal("-1.50")}


def test_json_lines_take_every_type():
    assert write(pl.DataFrame([ODD])) == [
        {"bytes": "/w==", "list": [1, 2], "dict": {"a": "YQ=="}, "span": "PT90S", "none": None}
        | {"day": "2019-06-29", "time": "2019-06-29T11:01:20", "price": "-1.50"}
    ]


def test_csv_takes_every_type():
    cells = ["/w==", "[1,2]", '{"a":"YQ=="}', "PT90S", "", "2019-06-29", "2019-06-29T11:01:20.000000", "-1.50"]
    assert write(pl.DataFrame([ODD]), "csv")[1] == cells


def test_the_format_follows_from_the_folder_or_is_refused():
    assert [FileSink(name).format for name in ("out.CSV", "out.parquet", "out")] == ["csv", "parquet", "jsonl"]
    with pytest.raises(TopologyError, match="Did you mean 'jsonl'"):
        FileSink("out", "json")


def test_a_place_that_cannot_be_written_is_an_error():
    Path("file").touch()
    with pytest.raises(RunError, match="writes into a folder, but file is a file"):
        harness_for(FileSink("file"))
    with pytest.raises(RunError, match="Can't write to file/out: Not a directory"):
        harness_for(FileSink("file/out"))
    assert os.listdir() == ["file"]
