"""Tracking logs and CSV, as people and spreadsheets save them."""

import json

import pytest

from tests.traffic.formats.reading import read
from waterspout import WaterspoutError
from waterspout.traffic.formats.lines import LineError

ROWS = [("shop.example", "ABC123", "2019-06-29 11:01:20"), ("shop.example", "007", "2019-06-30 00:00:00")]


def table(line, *above):
    return [*above, *(line.format(*row) for row in ROWS)]


@pytest.mark.parametrize(
    "lines",
    [
        table("{}\t{}\t{}"),
        table("{},{},{}", "", ",,", "# exported"),
        table("{}\t{}\t{}\t"),
        table(";{};{};{}"),
        table('"{}";"{}";"{}"', '"Host";"Session ID";"Time"'),
        table(" {} , {}\xa0, {} ", "HOST , SESSION , TIME"),
        table('"{}", "{}", "{}"', "host, session, time"),
        table("{2}|{1}|{0}", "sep=|", "timestamp|sid|domain"),
        table("{},{},{}", "Views by host, session and time,,", "Exported,by,2019-07-01", ",,", "host,session,time,"),
        table("{},{},{}", "# host,session,time"),
        table("{}\t{}\t{}", "Views in June", "Exported: 2019-07-01 10:00", ""),
        table("{};{};{}", "Views in June;;"),
        table("{},{},{}", "Exported,by,2019-07-01"),
        table("{}\t{}\t{}", "Views in June\tas of\t2019-07-01 10:00:00", ""),
        table("{};{};{}", "shop.example;Daily views;01.07.2019", "report;printed;2019-07-02 09:30"),
        table("{},{},{}", "Exported,by Ann,2019-07-01 10:00:00", "host,session,time"),
        table('{{"host": "{}", "session": "{}", "time": "{}"}}', "Views in June", ""),
        [*table("{}\t{}\t{}"), "Total\t2\t"],
        [*table("{},{},{}", "host,session,time"), '"Grand total",2,45000'],
        table("{},{},{}", "host,session,time")[:2] + table("{},{},{}", '"Host","Session ID","Time"')[::2],
        table("{},{},{}", "host,session,Zeitpunkt"),
        table("{},{},{}", "host,session,time")[:2] + table("{},{},{}", "host,session,time")[::2],
        [
            f"{host},{session},{time.replace(' ', ',')}"
            for host, session, time in [("host", "session", "date time"), *ROWS]
        ],
        [f"{host}\t{session}\t{time.replace(' ', chr(9))}" for host, session, time in ROWS],
        table('{{"host": "{}", "session": "{}", "time": "{}"}}'),
        [*table('  {{"Host": "{}", "SessionId": "{}", "Time": "{}"}},', "["), "]"],
    ],
)
@pytest.mark.parametrize("block_lines", [1, 100])
def test_every_way_of_saving_gives_the_same_hits(lines, block_lines):
    result = read(*lines, block_lines=block_lines)
    assert list(zip(result["site"], result["visitor"], result.clocks, strict=True)) == ROWS
    assert (result["tracking"], result.rejected) == ([True, True], [])


def test_a_line_without_a_session_is_a_hit_without_a_visitor():
    result = read(*(f"shop.example\t{session}\t2019-06-29 11:01:20" for session in ("a", "", "-", " ", "NULL")))
    assert result["visitor"] == ["a", None, None, None, None]
    lines = [json.dumps({"host": "shop.example", "time": 1561806080} | more) for more in ({"session": 7}, {})]
    assert read(*lines)["visitor"] == ["7", None]


def test_junk_before_a_tracking_log_is_rejected():
    assert read("C123\t2019-06-29 11:01:19", "junk", *table("{}\t{}\t{}")).rejected == [1, 2]
    assert read("this\tis\tjunk", *table("{}\t{}\t{}")).rejected == [1]


def test_data_is_never_taken_for_a_title_or_a_total():
    for first in "localhost,abc,2019-06-28 10:00:00", "shop.example,ann,2019-06-28", "Intranet,-,2019-06-28 10:00:00":
        assert len(read(*table("{},{},{}", first)).hits) == 3
    assert read("a.example,x,2019-06-29", "", "a.example,y,2019-06-29")["visitor"] == ["x", "y"]
    assert read("session,time", "total,1561806080", "sum,2019-06-29 11:01")["visitor"] == ["total", "sum"]


def test_dates_with_dots_have_the_day_first_unless_something_says_otherwise():
    def days(*dates, **options):
        return [clock[5:10] for clock in read(*(f"h,s,{date}.2024 10:00" for date in dates), **options).clocks]

    assert days("05.10") == ["10-05"]
    assert days("05.10", date_order="mdy") == ["05-10"]
    assert days("05.10", "05.13") == ["05-10", "05-13"]
    assert days("05.10", "05.13", "13.05") == ["10-05", "05-13", "05-13"]


def test_a_header_that_moves_the_columns_stops_the_run():
    with pytest.raises(LineError, match="other columns") as caught:
        read("time,session,path", "1561806080,a,/x", "time,path,session", "1561806080,/x,b")
    assert caught.value.row == 2


def test_host_is_the_client_where_nothing_else_is():
    (hit,) = read("host,time,method,url,status", "dsl.example.net,804571201,get,/a,200.0").hits
    assert (hit["client"], hit["site"], hit["method"], hit["status"]) == ("dsl.example.net", None, "GET", 200)
    (hit,) = read("host,ip,time,url", "shop.example,192.0.2.1,1561806080,https://shop.example/a").hits
    assert (hit["client"], hit["site"], hit["target"], hit["tracking"]) == ("192.0.2.1", "shop.example", "/a", False)


def test_lines_with_too_few_or_too_many_cells():
    start = "1561806080,192.0.2.1"
    result = read(
        "time,ip,status,agent",
        *(f'{start},200,"a, ""b"""', f'{start},200,8" tablet', f"{start},200", f"{start},,"),
        *(start, f'{start},200,"cut, sh', f"{start},200,a,b"),
    )
    assert (result["agent"], result["status"]) == (['a, "b"', '8" tablet', "", ""], [200, 200, 200, 0])
    assert result.rejected == [6, 7, 8]


def test_a_status_is_a_number_or_nothing():
    result = read(
        "time;ip;status", *(f"1561806080;::1;{status}" for status in ("2,00E+02", "404 Gone", "-", "#REF!", "1e9"))
    )
    assert (result["status"], result.rejected) == ([200, 404, 0], [5, 6])


def test_a_line_break_in_an_unused_cell_costs_no_hit():
    result = read("time,session,note", '1561806080,a,"one, two', 'three"')
    assert (result["visitor"], result.rejected) == (["a"], [3])


def test_columns_by_position_in_a_wide_file():
    lines = [f'7\t"open\t{session}\t20190101000000\t' + "x\t" * 300 + time for _, session, time in ROWS]
    result = read(*lines, lines[0] + "\tmore", visitor="3", time="305")
    assert (result["visitor"], result.clocks[1]) == (["ABC123", "007", "ABC123"], "2019-06-30 00:00:00")
    assert [result.description[key] for key in ("visitor_column", "visitor_sample", "time_column", "time_sample")] == [
        *("column 3", "ABC123", "column 305", "2019-06-29 11:01:20")
    ]


def test_columns_by_name():
    lines = table("{},{},{}", "wo,wer,wann")
    assert (
        read(*lines, visitor="WER", time="wann")["visitor"] == read(*lines, visitor="2")["visitor"] == ["ABC123", "007"]
    )
    assert read(*table("{},{},{}", "host,session,time"), visitor="host")["visitor"] == ["shop.example"] * 2


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        (["Dear diary, today", "it rained."], {}, "--format"),
        (table("{},{},{}", "host,session"), {}, "Pick one with --time"),
        (table("tea,{1},{2}", "product,price,sold"), {}, "Pick one with --visitor"),
        (table("192.0.2.1\t/{1}\t{2}"), {}, "Pick one with --visitor"),
        (table("{},{},1.56181E+09", "host,session,time"), {}, r"column 3 \(time\) holds no readable time, but '1.56"),
        (table("{},{},{}", "host,session,time"), {"visitor": "sesion"}, "Did you mean 'session'"),
        (table("{0},1.23457E+18,{2}"), {}, "rounded the ids in its column 2"),
        (table("{}\t{}\t{}"), {"visitor": "4"}, "columns are 1 to 3"),
        (table("{}\t{}\t{}"), {"time": "2"}, "holds no readable time"),
        (['{"level": "info", "time": 1561806080}'], {}, "session or an address"),
        (["[", "  {", '    "time": 1561806080', "  }", "]"], {}, "one object on each line"),
    ],
)
def test_an_unknown_format_names_the_cause_and_shows_the_first_line(lines, options, cause):
    with pytest.raises(WaterspoutError, match=cause) as caught:
        read(*lines, **options)
    assert "site.log is in no known format" in str(caught.value)
    assert repr(lines[lines[0] == "["]) in str(caught.value)


@pytest.mark.parametrize("lines", [[""], ["# nothing yet", " "], ["host,session,time"], ["#Version: 1.0"]])
def test_a_log_without_hits_is_no_error(lines):
    result = read(*lines)
    assert result.hits == result.rejected == []


def test_private_reading_shows_no_address():
    assert read("time,ip", "1561806080,192.0.2.1", private=True).description["visitor_sample"] == "###.#.#.#"
    with pytest.raises(WaterspoutError) as caught:
        read("seen 192.0.2.1 and 2001:db8::7 and dsl-7.example.net", private=True)
    assert not any(address in str(caught.value) for address in ("192.0", "db8", "dsl-7"))
