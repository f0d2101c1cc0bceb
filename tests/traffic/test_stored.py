"""`waterspout traffic --name`."""

import gzip
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from xxhash import xxh3_64_intdigest

from tests.support import ROOT, wait_for, worker_pids
from tests.traffic.logs import DAY, MIDNIGHT, append, combined, hit, many_hits, report_of
from tests.traffic.reference import comparable, expected
from waterspout.traffic.results import Results, database_in


@pytest.fixture
def results(home):
    return Results(database_in(home / "site"))


def read_so_far(results):
    return results.report()["lines"]["read"]


def without_visitors(figures):
    """A name keeps only each day's busiest."""
    return figures | {"visitors": None}


def test_reruns_add_only_new_lines_and_no_address_is_stored(cli, tmp_path, home):
    hits = many_hits(600)
    log = append(tmp_path / "a.log", hits[:400])
    with log.open("a") as file:
        file.write('203.0.113.150 - - [10/May/2024:12:00:00 +0000] "GET /cut\n')
    first = report_of(cli, log, "--name", "site")
    assert report_of(cli, log, "--name", "site") == report_of(cli, "--name", "site") == first
    append(log, hits[400:])
    report = report_of(cli, log, "--name", "site", "--workers", 5)
    truth = expected(hits)
    truth["lines"] |= {"read": 601, "rejected": 1}
    assert without_visitors(comparable(report)) == without_visitors(truth)
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"/page/7" in stored and b"203.0.113." not in stored
    assert xxh3_64_intdigest(b"203.0.113.150").to_bytes(8, "little") not in stored
    other = report_of(cli, log, "--name", "other")
    assert not {row["visitor"] for row in report["visitors"]} & {row["visitor"] for row in other["visitors"]}


def test_what_an_earlier_release_stored_goes_on_exactly(cli, tmp_path, home):
    """The archive is the folder that 0.1.0 left after the first 200 of these hits, without its job file and logs."""
    hits = [one | {"site": ["a.example", "b.example"][at % 2]} for at, one in enumerate(many_hits(300, days=2))]
    shutil.unpack_archive(ROOT / "tests" / "traffic" / "stored-0.1.0.tar.xz", home)
    report = report_of(cli, append(tmp_path / "a.log", hits), "--name", "site")
    assert without_visitors(comparable(report)) == without_visitors(expected(hits))


def test_only_the_worker_loads_polars(tmp_path, home):
    """Loading it twice, one after the other, would add a tenth of a second to every run."""
    report = "import atexit, sys; atexit.register(lambda: print({'polars', 'numpy'} & set(sys.modules)))"
    arguments = ["traffic", append(tmp_path / "a.log", [hit()]), "--name", "site", "--format", "%h %l %u %t"]
    command = [sys.executable, "-c", f"{report}; from waterspout.cli import main; main()", *arguments]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("set()\n")


def test_rules_are_kept_and_change_only_when_asked(cli, tmp_path):
    log = append(tmp_path / "a.log", [hit(23 * 3600, target="/a.css")])
    assert report_of(cli, log, "--name", "site", "--all", "--tz", "Asia/Tokyo")["days"][0]["date"] == "2024-05-11"
    append(log, [hit(23 * 3600, target="/b.css")])
    assert [day["pv"] for day in report_of(cli, log, "--name", "site")["days"]] == [2]
    append(log, [hit(2 * DAY, target="/c.css"), hit(2 * DAY)])
    for sources in [log], []:
        error = cli("traffic", *sources, "--name", "site", "--no-all", code=1).stderr
        assert "counted with --all --tz Asia/Tokyo" in error and "--change-rules" in error
    report = report_of(cli, log, "--name", "site", "--no-all", "--change-rules")
    assert [day["pv"] for day in report["days"]] == [2, 1]
    assert [(one["date"], one["rules"]["all"]) for one in report["rule_changes"]] == [("2024-05-11", False)]
    assert report["rules"]["tz"] == "Asia/Tokyo"


def test_figures_are_exact_through_kill_9(cli, tmp_path, results):
    rng, hits = random.Random(3), many_hits(6000)
    log = append(tmp_path / "a.log", hits[:1000])
    command = "traffic", log, "--name", "site", "--follow", "--workers"
    running, pids = cli.start(*command, 2), []
    for round_number, start in enumerate(range(1000, 6000, 1000)):
        pids = worker_pids("site", other_than=pids)
        running.until(lambda: read_so_far(results) > start - 1000, "progress")  # noqa: B023
        append(log, hits[start : start + 1000])
        # Not a wait: it moves the kill across the phases of a checkpoint.
        time.sleep(rng.random() * 0.6)
        if round_number % 2:
            running.kill()
            running = cli.start(*command, round_number)
        else:
            os.kill(rng.choice(pids), signal.SIGKILL)
    running.until(lambda: read_so_far(results) >= len(hits), "the last line")
    running.interrupt()
    assert without_visitors(comparable(results.report(top=1000))) == without_visitors(expected(hits))


def test_a_detached_follower_is_live_and_takes_older_files(cli, tmp_path, home, results):
    log = append(tmp_path / "a.log", [hit(9 * DAY)])
    cli("traffic", log, "--name", "site", "--follow", "--detach", "--all")
    try:
        append(log, [hit(int(time.time()) - MIDNIGHT)])
        wait_for(lambda: results.recent_visitors() == 1, "the new line")
        (tmp_path / "old.log.gz").write_bytes(gzip.compress(combined([hit(0), hit(1, target="/a.css")]).encode()))
        assert [day["pv"] for day in report_of(cli, "old.log.gz", "--name", "site")["days"]] == [2, 1, 1]
        error = cli("traffic", "old.log.gz", "--name", "site", "--no-all", "--change-rules", code=1).stderr
        assert "waterspout kill site" in error
        cli.write("notes.txt", "203.0.113.9 is nothing like a log.\n" * 3)
        assert "notes.txt" in cli("traffic", "notes.txt", "--name", "site", code=1).stderr
        append(log, [hit(9 * DAY)])
        wait_for(lambda: read_so_far(results) == 5, "the job to go on")
    finally:
        cli("kill", "site")
    assert not [
        path
        for path in home.rglob("*")
        if path.is_file() and not path.is_symlink() and b"203.0.113." in path.read_bytes()
    ]


def test_start_resumes_the_follower_after_runs_that_add_files(cli, tmp_path, results):
    log = append(tmp_path / "a.log", [hit(9 * DAY)])
    cli("traffic", log, "--name", "site", "--follow", "--detach")
    try:
        cli.write("dates.csv", "session,time\na,01/02/2024 10:00\n")
        way_out = "`waterspout kill site`, then this command with its flags, then `waterspout start site`"
        for arguments in ["dates.csv"], ["dates.csv"], ["dates.csv", "--date-order", "dmy"]:
            assert way_out in cli("traffic", *arguments, "--name", "site", code=1).stderr
        assert (
            "--follow and all the sources" in cli("traffic", "kafka://127.0.0.1:1/t", "--name", "site", code=1).stderr
        )
        assert "Save the lines to a file" in cli("traffic", "-", "--name", "site", code=1).stderr
        cli.write("cut.log", combined([hit(DAY)]).rstrip())
        assert "add a newline" in cli("traffic", "cut.log", "--name", "site").stderr
        cli("kill", "site")
        cli("traffic", "dates.csv", "--name", "site", "--date-order", "dmy")
        cli("traffic", append(tmp_path / "b.log", [hit()]), "--name", "site", "--detach", "--all", "--change-rules")
        wait_for(lambda: '"finished"' in cli("list", "--json").stdout, "the end of the added file")
        cli("start", "site")
        append(log, [hit(9 * DAY, target="/a.css")])
        wait_for(lambda: read_so_far(results) == 4, "the live line")
        assert [day["pv"] for day in results.report()["days"]] == [1, 1, 2]
    finally:
        cli("kill", "site")


def test_a_last_line_that_is_held_back_is_mentioned_with_the_way_out(cli):
    cli.write("x.csv", table := "session,time\na,2024-05-13 10:00\nb,2024-05-13 11:00")
    warning = cli("traffic", "x.csv", "--name", "site", "--json").stderr
    assert "x.csv has no newline" in warning and "add a newline to its end and run again" in warning
    cli.write("x.csv", table + "\n")
    assert report_of(cli, "x.csv", "--name", "site")["totals"]["pv"] == 2


@pytest.mark.parametrize(
    "form", ["session,time\n{rows}Total,{count}\n", "Export of 2024-05-1{count}\n\nsession,time\n{rows}"]
)
def test_a_table_that_is_exported_again_is_not_counted_twice(cli, form):
    old, new = "a,2024-05-13 10:00\n", "b,2024-05-13 11:00\n"
    cli.write("x.csv", form.format(rows=old, count=1))
    cli("traffic", "x.csv", "--name", "site")
    cli.write("x.csv", form.format(rows=old + new, count=2))
    assert "x.csv was written anew" in cli("traffic", "x.csv", "--name", "site", code=1).stderr
    cli.write("x.csv", form.format(rows=new, count=1))
    assert report_of(cli, "x.csv", "--name", "site")["totals"]["pv"] == 2


def test_the_dashboard_is_served_until_ctrl_c(cli, tmp_path):
    running = cli.start("traffic", append(tmp_path / "a.log", [hit()]), "--ui", "--port", 0)
    link = running.until(lambda: re.search(r"Serving (http://127\.0\.0\.1:\S+)", running.stderr), "the link")[1]
    with build_opener(ProxyHandler({}), HTTPCookieProcessor).open(link) as page:
        assert b"dashboard" in page.read()
    assert "Page views" in running.interrupt().stdout


def test_a_damaged_folder_is_an_error_and_never_a_wrong_figure(cli, tmp_path, home):
    log = append(tmp_path / "a.log", [hit()])
    cli("traffic", log, "--name", "site")
    append(log, [hit(1)])
    folder, backup = home / "site", tmp_path / "backup"
    shutil.copytree(folder, backup, ignore=shutil.ignore_patterns("*.sock*"))
    visits = next(folder.glob("days/visits-*"))

    def newer_schema():
        with closing(sqlite3.connect(database_in(folder))) as sql:
            sql.execute("PRAGMA user_version = 2")

    for damage, message in [
        (lambda: [path.unlink() for path in folder.glob("traffic.sqlite*")], "deleted or replaced"),
        (lambda: shutil.rmtree(folder / "checkpoints"), "deleted or replaced"),
        (visits.unlink, "is missing"),
        (lambda: visits.write_bytes(visits.read_bytes()[::-1]), "fails its checksum"),
        (newer_schema, "schema version 2"),
    ]:
        damage()
        error = cli("traffic", log, "--name", "site", code=1).stderr
        assert message in error and "Traceback" not in error
        shutil.rmtree(folder)
        shutil.copytree(backup, folder)
    assert report_of(cli, log, "--name", "site")["totals"]["pv"] == 2


def test_the_documented_schema_is_the_real_one(cli, tmp_path, results):
    cli("traffic", append(tmp_path / "a.log", many_hits(300, days=20)), "--name", "site")
    page = (ROOT / "docs" / "traffic-database.md").read_text()
    with closing(sqlite3.connect(results.database)) as sql:
        for (table,) in sql.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            (row,) = re.findall(rf"^\| `{table}` \|.*", page, re.MULTILINE)
            assert [name for _, name, *_ in sql.execute(f"PRAGMA table_info({table})") if f"`{name}`" not in row] == []
        queries = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
        assert queries and all(sql.execute(query).fetchall() for query in queries)
