"""`waterspout traffic` as a temporary run."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pytest
from rich.cells import cell_len
from rich.console import Console

from tests.support import EXAMPLES, WATERSPOUT
from tests.traffic.logs import append, combined, hit, many_hits, report_of
from tests.traffic.reference import comparable, expected
from waterspout.traffic.results import Results, database_in
from waterspout.traffic.results.terminal import print_report


@pytest.mark.parametrize("workers", [1, 3])
def test_json_has_the_reference_figures(cli, tmp_path, workers):
    hits = many_hits(2000, days=30)
    logs = append(tmp_path / "a.log", hits[:700]), append(tmp_path / "b.log", hits[700:])
    report = report_of(cli, *logs, "--workers", workers, "--top", 5000)
    assert comparable(report) == expected(hits)
    assert [row["pv"] for row in report["pages"]] == sorted((row["pv"] for row in report["pages"]), reverse=True)


def test_a_tracking_log_shows_real_ids_and_its_rejected_line(cli, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    views = [("anna", "11:01:20"), ("anna", "11:31:20"), ("anna", "12:01:21"), ("bo", "23:59:59"), ("", "01:00:00")]
    cli.write("t.log", "".join(f"www.example.com\t{who}\t2019-06-29 {clock}\n" for who, clock in views) + "cut\n")
    rows = [line.split() for line in cli("traffic", "t.log").stdout.splitlines()]
    assert next(row for row in rows if row[:2] == ["2019-06-29", "Sat"])[2:8] == ["4", "2", "3", "67%", "10m", "00s"]
    assert ["2019-06-29", "anna", "3"] in rows
    assert ["Rejected", "t.log:6:"] in [row[:2] for row in rows]
    assert list(scratch.iterdir()) == []


def test_the_sample_log_fills_every_panel_at_any_width(cli, tmp_path):
    sample = [sys.executable, EXAMPLES / "sample_log.py", "--days", "9", "--end", "2024-06-03"]
    for name in ("a.log", "b.log"):
        subprocess.run([*sample, tmp_path / name], check=True)
    assert (tmp_path / "a.log").read_bytes() == (tmp_path / "b.log").read_bytes()
    report = report_of(cli, "a.log", "--since", "2024-05-30", "--top", 10, "--html", "report.html")
    assert report["lines"]["rejected"] == 0
    assert "/recipes/sourdough" in (tmp_path / "report.html").read_text()
    for width, encoding in (40, "utf-8"), (80, "ascii"), (120, "utf-8"):
        file = io.TextIOWrapper(io.BytesIO(), encoding)
        print_report(report, None, Console(file=file, width=width))
        file.seek(0)
        text = file.read()
        assert max(map(cell_len, text.partition(" lines read")[0].splitlines())) <= width
        for words in (
            "2024-06-03",
            "Month",
            "search.example",
            "Mobile Safari",
            "GPTBot",
            "/wp-login.php",
            "sum of each",
        ):
            assert words in text
        assert f"{report['days'][-1]['pv']:,}" in text


def test_hostile_text_stays_text(cli, tmp_path):
    targets = ["/\x1b[2J", "/%1B[2J%0Aline", "/[bold]x[/nothing]", "/\u202egpj.exe2", "/?q==1%2B1", "/?q=%09@A1;%3D2"]
    log = append(tmp_path / "a.log", [hit(target=target) for target in targets])
    text = cli("traffic", log, "--param", "q").stdout
    table = cli("traffic", log, "--param", "q", "--csv").stdout
    assert not set(text + table) & set("\x1b\u202e\t")
    assert r"/\x1b[2J\nline" in text and "/[bold]x[/nothing]" in text
    rows = list(csv.DictReader(io.StringIO(table)))
    assert {row["name"] for row in rows if row["panel"] == "params"} == {"'=1+1", r"\t@A1;=2"}
    assert [(row["date"], row["pv"]) for row in rows if row["panel"] == "days"] == [("2024-05-10", "6")]


def test_a_page_counts_as_one_however_it_is_spelled(cli, tmp_path):
    targets = ["/新", "/%E6%96%B0", "/%e6%96%b0?q", r"/\xE6\x96\xB0", "/新;jsessionid=1A", "/a.css;jsessionid=1A"]
    log = append(tmp_path / "a.log", [hit(target=target) for target in [*targets, "/a%2fb%ff%", "/a%2Fb%FF%", "/a/b"]])
    pages = [tuple(page.values()) for page in report_of(cli, log)["pages"]]
    assert pages == [("/新", 5, 1), ("/a%2Fb%FF%", 2, 1), ("/a/b", 1, 1)]
    assert report_of(cli, log, "--match", "^/新")["totals"]["pv"] == 5


def test_an_ascii_locale_changes_nothing(cli, tmp_path, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    log = append(tmp_path / "a.log", [hit(target="/é"), hit(agent="curl/8.1")])
    assert report_of(cli, log)["pages"] == [{"path": "/é", "pv": 1, "uv": 1}]


@pytest.mark.parametrize(
    ("machine_zone", "flags", "spelling"),
    [("<-05>5", (), "%F %T"), ("UTC", ("--tz", "+08:00"), "%F %T"), ("<-05>5", (), "%F %T%z")],
)
def test_recent_visitors_go_by_the_clock_of_the_log(cli, home, monkeypatch, machine_zone, flags, spelling):
    now = datetime.now(timezone(timedelta(hours=8 if flags else -5)))
    minutes_ago = {"a": 0, "b": 1, "gone": 7, "west": 5 * 60, "east": 8 * 60}
    cli.write(
        "t.log", "".join(f"h\t{who}\t{now - timedelta(minutes=ago):{spelling}}\n" for who, ago in minutes_ago.items())
    )
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", machine_zone)
            time.tzset()
            cli("traffic", "t.log", "--name", "site", *flags)
            assert Results(database_in(home / "site")).recent_visitors() == 2
    finally:
        time.tzset()


def test_the_next_run_removes_the_folder_of_a_killed_one_but_not_of_a_live_one(cli, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    (unrelated := scratch / "waterspout-traffic-notes").mkdir()
    log = append(tmp_path / "a.log", [hit()])
    running = cli.start("traffic", log, "--follow")
    running.until(lambda: any(Results(path).series() for path in scratch.glob("*/traffic.sqlite")), "the line")
    cli("traffic", log)
    assert len(list(scratch.glob("*/traffic.sqlite"))) == 1
    running.process.kill()
    running.process.wait()
    cli("traffic", log)
    assert list(scratch.iterdir()) == [unrelated]


def test_one_site_and_one_panel(cli, tmp_path):
    log = append(tmp_path / "a.log", [hit(site="a.example"), hit(site="b.example", target="/b")])
    assert cli("traffic", log, "--site", "B.example", "--csv", "--panel", "pages").stdout == 'path,pv,uv\n"/b",1,1\n'
    assert "Did you mean 'b.example'?" in cli("traffic", log, "--site", "b.exmple", code=1).stderr


def test_a_terminal_gets_a_progress_bar(tmp_path):
    log = append(tmp_path / "a.log", many_hits(100))
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*WATERSPOUT, "traffic", log, "--csv"],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.stdout.read().startswith(b"panel,")
    assert b" lines" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a log"),
        ("--name nobody", "no run called 'nobody'"),
        ("a.log --detach", "--detach needs --name"),
        ("a.log --json --csv", "one of"),
        ("a.log --since 2024-02-02 --until 2024-02-01", "is after"),
        ("a.log --csv --panel page", "Did you mean 'pages'?"),
        ("a.log --match *.php", "takes a regular expression"),
        ("--html a.log b.log", "would overwrite a.log"),
        ("missing.log", "error: No such file: missing.log"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, arguments, message):
    append(tmp_path / "a.log", [hit()])
    error = cli("traffic", *arguments.split(), code=1).stderr
    assert message in error and "Traceback" not in error


def test_ctrl_c_before_the_end_says_that_the_figures_are_partial(cli, tmp_path, home):
    running = cli.start("traffic", "-", "--name", "site", "--json", stdin=subprocess.PIPE)
    with running.process.stdin as pipe:
        pipe.write(combined([hit()] * 3).encode())
        pipe.flush()
        running.until(lambda: Results(database_in(home / "site")).report()["days"], "the lines")
        running.process.send_signal(signal.SIGINT)
        running.wait(130)
    assert "partial" in running.stderr
    assert json.loads(running.stdout)["totals"]["pv"] == 3
