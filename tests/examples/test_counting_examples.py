import random
import subprocess
import sys
from collections import Counter

import pytest

from tests.support import EXAMPLES
from waterspout.control import Run

TEXT = 'the quick  fox\n\n\tthe "fox", été\u00a0the\u3000鍵\x1fx \r\nthe end\n'
VIEWS = """\
a.example\tann\t2019-06-29 11:01:20
a.example\tann\t2019-06-29 11:20:00
a.example\tbob\t2019-06-29 11:15:00
a.example\t\t2019-06-29 11:21:00

a.example\tann\t2019-06-29 11:50:00
a.example\tann\t2019-06-30 00:00:00
"""


@pytest.fixture(params=["as a script", "named, on two workers, twice"])
def example(request, cli):
    """Runs an example, and returns its sorted lines."""

    def run(name, *arguments):
        if request.param == "as a script":
            command = [sys.executable, EXAMPLES / name, *arguments]
            return sorted(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())
        first, again = (
            sorted(cli("run", EXAMPLES / name, "--name", "n", "--workers", 2, "--", *arguments).stdout.splitlines())
            for _ in range(2)
        )
        assert again == ([] if name == "hourly_visits.py" else first)
        return first

    return run


@pytest.mark.parametrize("name", ["word_count.py", "word_count_columns.py"])
def test_word_count(example, cli, name):
    expected = sorted(f"{word} {count}" for word, count in Counter(TEXT.split()).items())
    assert example(name, cli.write("book.txt", TEXT)) == expected


def test_groupings(example):
    counts = {name: (int(first), int(second)) for name, first, second in map(str.split, example("groupings.py"))}
    assert counts.pop("local_or_shuffle") in [(25, 25), (50, 0), (0, 50)]
    assert counts.pop("fields") in [(first, 50 - first) for first in range(0, 51, 10)]
    even = dict.fromkeys(["shuffle", "none", "partial_key"], (25, 25))
    assert counts == even | {"all": (50, 50), "global": (50, 0), "direct": (0, 50), "custom": (10, 40)}


def test_pv_sum(example, cli):
    assert example("pv_sum.py", cli.write("views.log", VIEWS + "junk\n")) == ["PV 5"]


def test_views_per_ip(example, cli):
    log = cli.write("ips.log", "page\tip\n/\t10.0.0.1\n/a\t::1\n/b\t10.0.0.1\n/cut\n")
    assert example("views_per_ip.py", log, "2") == ["10.0.0.1 2", "::1 1"]


def test_uv_rows(example):
    assert example("uv_rows.py") == ["2019-06-29 PV 100 UV 12"]


def test_pv_uv(example, cli):
    assert example("pv_uv.py", cli.write("views.log", VIEWS)) == ["2019-06-29 4 2 3", "2019-06-30 1 1 1"]


def test_hourly_visits(example, cli):
    assert example("hourly_visits.py", cli.write("views.log", VIEWS)) == [
        "hour 2019-06-29 11:00:00 PV 4 UV 2",
        "hour 2019-06-30 00:00:00 PV 1 UV 1",
        "visit ann 2019-06-29 11:01:20 views 3 lasting 0:48:40",
    ]


def test_pv_uv_adds_what_was_appended_since_its_last_run(cli):
    draw, views, log = random.Random(5).randrange, Counter(), cli.folder / "views.log"
    for workers in 1, 2:
        more = [(f"2019-07-0{draw(1, 4)}", draw(1, 3000)) for _ in range(40_000)]
        with log.open("a") as file:
            file.writelines(f"host\t{session}\t{day} 10:00:{draw(60):02}\n" for day, session in more)
        views.update(more)
        depths = {day: [n for key, n in views.items() if key[0] == day] for day in sorted({day for day, _ in views})}
        printed = cli("run", EXAMPLES / "pv_uv.py", "--name", "n", "--workers", workers, "--", log).stdout
        assert printed.splitlines() == [f"{day} {sum(ns)} {len(ns)} {max(ns)}" for day, ns in depths.items()]


def test_pv_uv_counts_no_malformed_line_and_keeps_each(cli):
    malformed = [
        "host\tsession\ttime",
        "a.example,cy,2019-06-29 12:00:00",
        "a.example\tcy",
        "a.example\tcy\t2019-06-29 12:0",
        "a.example\tcy\t2019-02-30 12:00:00",
        "a.example\tcy\t19-06-29 12:00:00",
        "a.example\tcy\t2019-06-29 12:00:00a.example\tdi\t2019-06-29 12:00:01",
    ]
    log = cli.write("views.log", "\n".join(malformed) + "\n" + VIEWS)
    result = cli("run", EXAMPLES / "pv_uv.py", "--name", "n", "--", log)
    assert result.stdout == "2019-06-29 4 2 3\n2019-06-30 1 1 1\n"
    assert "expected host, session and a time" in result.stderr
    assert sorted(letter["value"] for letter in Run("n").dead_letters()) == sorted(malformed)
