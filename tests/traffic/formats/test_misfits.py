"""Logs that look like a format, and have no line that can be read so."""

import zipfile

import pytest

from tests.support import wait_for
from tests.traffic.formats.test_server_logs import combined
from tests.traffic.formats.test_sources import report

pytestmark = pytest.mark.usefixtures("ends_background_runs")

GOOD, MISFIT = combined() + "\n", "pod nginx " + combined() + "\n"
TORN = GOOD[:-5] + "\n"
FORMAT = '$pod $container $remote_addr - $remote_user [$time_local] "$request" $status'


def test_a_misfit_stops_the_run_and_is_not_used_up(cli, tmp_path):
    (tmp_path / "good.log").write_text(GOOD)
    (tmp_path / "odd.log").write_text(MISFIT * 3)
    error = cli("traffic", "good.log", "odd.log", "--name", "site", code=1).stderr
    assert "odd.log is in no known format. It looks like common or combined" in error
    assert "Its first line: 'pod nginx" in error
    assert "192.0.2.1" not in error
    assert report(cli, "odd.log", "--name", "site", "--format", FORMAT)["lines"]["counted"] == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ip,time,method,status\n::1,1715594401,GET,fine\n", "no HTTP status in column 4 (status)"),
        ('{"session": "a", "time": "noon"}\n', "no readable time"),
        ("#Fields: date time c-ip\n2024-05-10 12:00:00\n", "does not fit the format (W3C)"),
    ],
)
def test_the_cause_is_named(cli, text, cause):
    assert cause in cli("traffic", "-", input=text + text.splitlines(keepends=True)[-1] * 2, code=1).stderr


def test_junk_before_and_after_hits_is_only_rejected(cli, tmp_path):
    (log := tmp_path / "a.log").write_text(MISFIT * 300 + GOOD)
    assert report(cli, log, "--name", "site")["lines"]["counted"] == 1
    with log.open("a") as file:
        file.write(MISFIT * 2)
    assert report(cli, log, "--name", "site")["lines"]["rejected"] == 302


def test_a_file_of_a_torn_line_or_two_is_only_rejected(cli, tmp_path):
    for name, text in {"a.log": GOOD, "b.log": TORN, "c.log": TORN * 2}.items():
        (tmp_path / name).write_text(text)
    lines = report(cli, "*.log")["lines"]
    assert (lines["counted"], lines["rejected"]) == (1, 3)


def test_a_follower_outlives_torn_lines_after_a_rotation(cli, tmp_path):
    def wait_until(kind, count):
        wait_for(lambda: report(cli, "--name", "site")["lines"][kind] == count, f"{count} {kind} lines")

    (log := tmp_path / "live.log").write_text(GOOD)
    cli("traffic", log, "--name", "site", "--follow", "--detach")
    wait_until("counted", 1)
    log.rename(tmp_path / "live.log.1")
    for text, kind, count in (TORN * 2, "rejected", 2), ("192.0\n" * 98, "rejected", 100), (GOOD, "counted", 2):
        with log.open("a") as file:
            file.write(text)
        wait_until(kind, count)


def test_a_follower_outlives_a_junk_line_and_handed_misfits(cli, tmp_path):
    (log := tmp_path / "live.log").write_text(MISFIT)
    (tmp_path / "odd.log").write_text("a " + MISFIT * 101)
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("old.log"), GOOD)
    cli("traffic", log, "--name", "site", "--follow", "--detach")
    assert "It looks like common" in cli("traffic", "odd.log", "--name", "site", code=1).stderr
    assert "zip archive" in cli("traffic", "old.zip", "--name", "site", code=1).stderr
    with log.open("a") as file:
        file.write(GOOD)
    wait_for(lambda: report(cli, "--name", "site")["lines"]["counted"] == 1, "the appended line")
