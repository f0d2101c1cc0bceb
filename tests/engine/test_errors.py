"""A mistake at run time stops the run and says where it is."""

import json
import sys
import threading
from pathlib import Path

import polars as pl
import pytest

from waterspout import BatchBolt, Bolt, Failed, RunError, Topology, Transactional, WaterspoutError
from waterspout.control.app import loaded
from waterspout.testing import BoltHarness, ListSpout


class Do(Bolt):
    outputs = ("value",)

    def __init__(self, action):
        self.action = action

    def execute(self, tup):
        if tup.n == 7:
            self.action(self)
        else:
            self.emit(tup.n)


class Ignore(BatchBolt):
    def execute(self, batch):
        pass


def failure_of(action, workers=1):
    topology = Topology("mistake", workers=workers)
    topology.spout("numbers", ListSpout(range(100), ["n"]))
    topology.bolt("do", Do(action)).shuffle("numbers")
    topology.bolt("ignore", Ignore(), tasks=2).fields("do", "value")
    with pytest.raises(RunError) as caught:
        topology.run()
    return str(caught.value)


@pytest.mark.parametrize(
    ("action", "parts"),
    [
        (lambda bolt: 1 / 0, ["ZeroDivisionError", "1 / 0", __file__, 'on_error = "skip"']),
        (lambda bolt: bolt.emit(1, 2), ["emit got 2 values, (1, 2)", "('value',)", "bolt.emit(1, 2)"]),
        (lambda bolt: bolt.emit(1, stream="defualt"), ["Did you mean 'default'?"]),
        (lambda bolt: bolt.emit(1, to=2), ["no direct subscriber"]),
        (lambda bolt: bolt.emit(1, id=2), ["Bolt.emit() got an unexpected keyword argument 'id'"]),
        (lambda bolt: bolt.emit_batch(pl.DataFrame({"other": [1]})), ["['other']", "['value']"]),
        (lambda bolt: bolt.keyed, ["self.keyed needs a fields grouping"]),
        (lambda bolt: sys.exit(0), ["SystemExit"]),
    ],
)
def test_a_mistake_in_execute_names_component_task_and_tuple(action, parts):
    message = failure_of(action)
    assert message.startswith("Bolt 'do' (task 1) failed in execute, on the tuple (n=7) from 'numbers'")
    assert all(part in message for part in parts), message
    assert "runtime" not in message


def test_a_value_that_cannot_travel_is_shown():
    class Leaky(Bolt):
        outputs = ("n", "thing")
        on_error = "skip"

        def execute(self, tup):
            self.emit(tup.n, threading.Lock() if tup.n == 7 else None)

    topology = Topology("leaky", workers=2)
    topology.spout("numbers", ListSpout(range(100), ["n"]))
    topology.bolt("leaky", Leaky()).shuffle("numbers")
    topology.bolt("ignore", Ignore()).shuffle("leaky")
    with pytest.raises(RunError, match=r"(?s)'leaky' \(task 2\) failed to send the tuple \(n=7, thing=<unl.*pickle"):
        topology.run()


def test_a_value_that_cannot_be_a_key_is_shown():
    assert "failed to send the tuple (value=[1]):\n[1] (list) can't be a grouping key" in failure_of(
        lambda b: b.emit([1])
    )


def test_rows_that_cannot_become_a_column_name_the_field():
    class Mixed(Bolt):
        outputs = ("value",)

        def execute(self, tup):
            self.emit(object())

    topology = Topology("mixed")
    topology.spout("numbers", ListSpout([1], ["n"]))
    topology.bolt("mixed", Mixed()).shuffle("numbers")
    topology.bolt("ignore", Ignore()).shuffle("mixed")
    with pytest.raises(RunError, match="Field 'value' can't become a column"):
        topology.run()


def test_the_command_exits_1_with_the_users_traceback(cli):
    app = """
        from waterspout import Bolt, Topology
        from waterspout.testing import ListSpout

        class Broken(Bolt):
            def execute(self, tup):
                raise ValueError(tup.txet)

        topology = Topology("broken", workers=2)
        topology.spout("texts", ListSpout(["\\x1b[2J"], ["text"]))
        topology.bolt("broken", Broken()).shuffle("texts")
    """
    result = cli("run", cli.write("app.py", app), code=1)
    assert 'app.py", line 7, in execute\n    raise ValueError(tup.txet)' in result.stderr
    assert "no field 'txet'. Did you mean 'text'?" in result.stderr
    assert "\x1b" not in result.stderr and not result.stdout


class Picky(Bolt):
    on_error = "skip"

    def execute(self, tup):
        if tup.n == 1:
            raise Failed("too small")
        self.context.count("passed", 1 + 0 // tup.n)


def test_failed_and_skipped_tuples_go_to_a_file_that_is_reported(capsys):
    topology = Topology("picky")
    topology.spout("numbers", ListSpout(range(5), ["n"]))
    topology.bolt("picky", Picky()).shuffle("numbers")
    result = topology.run()
    path = Path(result.dead_letter_file)
    letters = [json.loads(line) for line in path.read_text().splitlines()]
    path.unlink()
    assert [(letter["value"], letter["reason"].split(":")[0]) for letter in letters] == [
        ({"n": 0}, "ZeroDivisionError"),
        ({"n": 1}, "failed in 'picky'"),
    ]
    assert (result.dead_letters, result.counters) == (2, {"passed": 3})
    assert f"2 dead letters in {path}" in capsys.readouterr().err


def test_a_skipped_tracked_tuple_is_not_replayed_and_dead_letters_count_once():
    picky = BoltHarness(Picky(), ["n"])
    picky.feed(0)
    picky.checkpoint()
    picky.feed(None, 1)
    assert (picky.acked, picky.failed) == ([0, None], [1])
    picky.crash()
    assert [letter["value"] for letter in picky.dead_letters] == [{"n": 0}, {"n": None}]


def test_dead_letters_from_the_last_commit_and_from_cleanup_are_kept():
    class Refusing(Transactional, Bolt):
        def execute(self, tup):
            pass

        def precommit(self, transaction):
            return transaction.epoch

        def commit(self, transaction, epoch):
            self.dead_letter(epoch, "refused")

        def cleanup(self):
            self.dead_letter("last", "refused")

    topology = Topology("refusing", checkpoint_seconds=3600)
    topology.spout("numbers", ListSpout([1], ["n"]))
    topology.bolt("refusing", Refusing()).shuffle("numbers")
    lines = Path(topology.run("n").dead_letter_file).read_text().splitlines()
    assert [json.loads(line)["value"] for line in lines] == [1, 2, "last"]


def test_a_failure_to_load_shows_no_password(tmp_path):
    (app := tmp_path / "app.py").write_text("import sys\nraise ValueError(sys.argv[1:])")
    with pytest.raises(WaterspoutError, match=r"\['--password', '\*\*\*'\]"), loaded(app, ["--password", "sesame"]):
        pass


def test_a_failure_is_reported_even_if_its_tuple_cannot_be_shown():
    class Fail(Bolt):
        def execute(self, tup):
            type(tup)._fields = ()
            raise ValueError("the cause")

    topology = Topology("unshowable")
    topology.spout("values", ListSpout([1], ["only_here"]))
    topology.bolt("fail", Fail()).shuffle("values")
    with pytest.raises(RunError, match=r"(?s)'fail' failed:.*the cause"):
        topology.run()
