import json
import os
from urllib.parse import quote, urlencode

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wait_for
from waterspout import control
from waterspout.control import logs
from waterspout.control.passwords import censored, find_passwords
from waterspout.core.messages import Logged
from waterspout.runtime.storage import FolderStorage

NOISY = """
import os, sys
from waterspout import Bolt, Spout, Topology

class Source(Spout):
    outputs = ("text",)
    live = True

    def open(self):
        print("printed \\x1b[2J\\nsecond line")
        os.write(2, b"raw stderr \\xff\\n")
        os.system("echo from a child")
        self.log.warning("can't reach %s with %s", self.context.config["url"], sys.argv[2])

    def next_tuple(self):
        if os.path.exists("go"):
            os.remove("go")
            self.emit("bad")

class Sink(Bolt):
    on_error = "skip"

    def execute(self, tup):
        raise ValueError(f"refused {sys.argv[2]}")

topology = Topology("noisy", workers=2, checkpoint_seconds=0.1, config={"url": "redis://me:in-config@db/0"})
topology.spout("source", Source())
topology.bolt("sink", Sink()).shuffle("source")
"""


def test_logs_are_filtered_followed_and_free_of_passwords_and_escapes(cli):
    cli.write("app.py", NOISY)
    cli("submit", "app.py", "n", "--", "--db-password", "in-argument")
    run = control.Run("n")
    following = cli.start("logs", "n", "-f", "--component", "sink")
    (cli.folder / "go").touch()
    following.until(lambda: "ValueError: refused ***" in following.stdout)
    (letter,) = wait_for(run.dead_letters)
    assert (letter["value"], letter["reason"]) == ({"text": "bad"}, "ValueError: refused ***")
    shown = cli("status", "n", "--json").stdout + cli("status", "n").stdout
    parent = psutil.Process(run.status()["coordinator"]["pid"]).parent()
    command_lines = str([process.cmdline() for process in (parent, *parent.children(recursive=True))])
    run.kill()
    assert "source" not in following.wait().stdout

    text = cli("logs", "n").stdout
    for expected in ("source:2  printed \\x1b[2J\n", "source:2  second line", "STDERR  worker-1  raw stderr \\xff"):
        assert expected in text
    assert "from a child" in text
    assert "can't reach redis://me:***@db/0 with ***" in text
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    for password in ("in-config", "in-argument"):
        assert password not in shown + command_lines
        assert [path.name for path in files if password.encode() in path.read_bytes()] == ["job"]

    def levels(*flags):
        return {json.loads(line)["level"] for line in cli("logs", "n", "--json", *flags).stdout.splitlines()}

    assert levels("--worker", "1") == {"PRINT", "STDERR", "WARNING"}
    assert levels("--task", "1") == {"ERROR"}
    assert levels("--search", "RAW") == {"STDERR"}
    assert "Did you mean 'sink'?" in cli("logs", "n", "-c", "sinc", code=1).stderr


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), max_size=20))
def test_a_cursor_sees_each_record_once_through_rotation(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("logs")
    writer, written, seen, cursor = logs.LogWriter(folder), [], [], None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "FILE_BYTES", 500)
        for count, reads in [*steps, (0, True)]:
            messages = [f"é\n{number}" for number in range(len(written), len(written) + count)]
            writer.write([Logged(0, "INFO", message) for message in messages])
            written += messages
            if reads:
                records, cursor = logs.read_log(FolderStorage(folder), logs.LogFilter(), None, cursor)
                seen += [record["message"] for record in records]
    assert seen == written
    last = logs.read_log(FolderStorage(folder), logs.LogFilter(), 7, None).records
    assert [record["message"] for record in last] == written[-7:]


def test_the_log_stays_within_its_size(tmp_path):
    writer = logs.LogWriter(tmp_path)
    for number in range(500):
        writer.write([Logged(0, "INFO", f"{number} " + "x" * 10**6)])
    assert sum(file.stat().st_size for file in os.scandir(tmp_path)) < 50 * 2**20
    (record,) = logs.read_log(FolderStorage(tmp_path), logs.LogFilter(), 1, None).records
    assert record["message"].startswith("499 x")


@pytest.mark.parametrize(
    ("arguments", "config"),
    [
        (["--password", "p@ss w"], {}),
        (["--api-key=p@ss w"], {}),
        (["postgres://me:p%40ss%20w@db/x"], {}),
        (["https://db/x?user=me&token=p%40ss%20w"], {}),
        (["--dsn", "host=db password = 'p@ss w' user=me"], {}),
        (["--dsn=Server=db;Pwd=p%40ss%20w"], {}),
        (['{"user": "me", "password": "p@ss w"}'], {}),
        ([], {"headers": {"Authorization": b"p@ss w"}}),
        ([], {"kafka": [{"sasl.password": "p@ss w"}]}),
    ],
)
def test_passwords_are_found(arguments, config):
    assert censored("me: p@ss w!", find_passwords(arguments, config)) == "me: ***!"


@pytest.mark.parametrize(
    "quoted", [repr, ascii, json.dumps, quote, lambda text: urlencode({"": text}), lambda text: repr(text.encode())]
)
def test_a_password_is_hidden_however_a_message_quotes_it(quoted):
    password = 'grün/"1" \\ 2'
    assert censored(quoted(password), find_passwords(["--password", password], {})).strip("b'\"=") == "***"


def test_other_settings_are_not_taken_for_passwords():
    assert (
        find_passwords(["--key", "visitor", "--tokens", "words", "http://host:8080/a@b"], {"bypass_at": "noon"}) == []
    )
