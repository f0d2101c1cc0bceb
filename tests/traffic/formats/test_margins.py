"""Footers that look like rows, and rows that look like comments."""

import json

import pytest

from tests.traffic.formats.reading import read

ROWS = ["x.com,s1,2024-05-13 10:00:00", "x.com,s2,2024-05-13 11:00:00"]


@pytest.mark.parametrize(
    "footer",
    [
        *("Total,2,2024-05-14", "total,2,2024-05-14", '"TOTAL","2","2024-05-14 10:00:00"', " Grand total ,,2024-05-14"),
        *("Exported,by,2024-05-31", "Exported by Ann,,2024-05-31 09:00:00", "Generated:,,05/06/2024 09:00"),
        *("Views in May,as of,2024-05-31", "Gesamt,2,31.05.2024", "Total,2,2024-05-14\nExported,by,2024-05-31"),
    ],
)
@pytest.mark.parametrize("header", [[], ["host,session,time"]])
@pytest.mark.parametrize("block_lines", [1, 100])
def test_a_footer_with_a_date_is_nothing(footer, header, block_lines):
    result = read(*header, *ROWS, "", footer, block_lines=block_lines)
    assert (result["visitor"], result.rejected) == (["s1", "s2"], [])


@pytest.mark.parametrize("name", ["Created", "Printed", "Total", "Created by hand: our story", "Printed on demand"])
@pytest.mark.parametrize("rest", ["n1,2024-05-13 13:00:00,", "ann,2024-05-13 13:00:00.5,", "42,2024-05-13T13:00,a b"])
def test_a_label_alone_makes_no_footer(name, rest):
    for usual in "Page view", "Home":
        assert (
            len(read("event,session,time,note", *[f"{usual},s1,2024-05-13 12:00:00,"] * 4, f"{name},{rest}").hits) == 5
        )


def test_a_title_with_a_session_may_lack_a_clock():
    assert len(read("title,session,time", "Home,s1,2024-05-13 12:00:00", "Home page,n3,2024-05-14").hits) == 2


def test_odd_last_rows_are_data():
    for last in "localhost,s3,2024-05-14", "Intranet,ann,2024-05-14 10:00:00", "Total.com,s3,2024-05-14":
        assert len(read("host,session,time", *ROWS, last).hits) == 3
    assert len(read("event,session,time", "Viewed,a,2024-05-13", "Exported,b,2024-05-13").hits) == 2
    assert len(read("session,time", "s1,2024-05-13 10:00", "sum,2024-05-13 10:00").hits) == 2


@pytest.mark.parametrize("block_lines", [1, 100])
def test_a_first_cell_may_begin_with_a_hash(block_lines):
    comments = ["# a3,2024-05-13 10:00", "#Saved: today,2024-05-13 10:00", "#one,two", "#Exported,2024-05-31"]
    rows = ["#a1,2024-05-13 10:00", "#a2,2024-05-13 10:00"]
    result = read("#v2,2024-05-31 10:00", "session,time", *rows, *comments, block_lines=block_lines)
    assert (result["visitor"], result.rejected) == (["#a1", "#a2"], [])
    assert read(*rows, visitor="1", block_lines=block_lines)["visitor"] == ["#a1", "#a2"]


def test_a_row_that_is_commented_out_is_nothing():
    result = read("host,session,time", f"#{ROWS[0]}", ROWS[1], "#N/A,s3,2024-05-13 10:00:00")
    assert (result["visitor"], result.rejected) == (["s2", "s3"], [])


def test_a_tracking_log_may_have_a_status_of_its_own():
    names, rows = ("session", "time", "status"), [("a", "1715594401", "active"), ("b", "1715594401", "new")]
    table = [*map(",".join, [names, *rows]), "Session,Time,Status"]
    for lines in table, [json.dumps(dict(zip(names, row, strict=True))) for row in rows]:
        result = read(*lines)
        assert (result["visitor"], result["tracking"], result.rejected) == (["a", "b"], [True, True], [])
    assert read("session,time,status", "a,1715594401,404")["status"] == [404]
