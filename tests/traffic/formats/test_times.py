from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.traffic.formats.reading import read
from waterspout import WaterspoutError
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.times import Clock


def tracking(*times, **options):
    return read(*(f"shop.example\tsession-1\t{time}" for time in times), **options)


@pytest.mark.parametrize(
    "spelling",
    [
        *("2019-06-29 14:01:20", "2019-06-29T14:01:20", "2019-06-29T14:01:20.999Z", "2019-06-29 14:01:20,5"),
        *("2019-06-29T14:01:20+08:00", "2019-06-29 14:01:20 -0330", "2019-06-29 14:01:20+02", "2019/6/29 14:01:20"),
        *("29/06/2019 14:01:20", "6/29/2019 2:01:20 PM", "6/29/19 2:01:20\u202fpm", "29.06.2019 14:01:20"),
        *(
            "29.6.19, 14.01.20".replace(",", ""),
            "29-Jun-2019 14:01:20",
            "29-Jun-19 14:01:20",
            "29/Jun/2019:14:01:20 +0800",
        ),
        *("June 29th, 2019 at 2:01:20 p.m.", "Sat, 29 Jun 2019 14:01:20 GMT", "Sat Jun 29 14:01:20 CST 2019"),
        *("Sat Jun 29 2019 14:01:20 GMT+0200 (Central European Summer Time)", "2019-06-29 14:01:20 +0000 UTC"),
        *(
            "2019年6月29日 14:01:20",
            "20190629140120",
            "20190629T140120Z",
            "20190629 14:01:20",
            " 2019-06-29  14:01:20 ",
        ),
        *("1561816880", "1561816880.75", "1561816880999", "1561816880999999", "1561816880999999999", "43645.58425926"),
    ],
)
def test_spellings_of_one_time(spelling):
    assert tracking(spelling).clocks == ["2019-06-29 14:01:20"]


def test_times_without_seconds_or_clock():
    times = ("6/29/2019 14:01", "2019-06-29", "2019-06-29 12:05 AM", "2019-06-29 12:05 PM", "2019-06-29 1:05")
    assert [clock[11:] for clock in tracking(*times).clocks] == [
        "14:01:00",
        "00:00:00",
        "00:05:00",
        "12:05:00",
        "01:05:00",
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2016-12-31 23:59:{}", "2016-12-31T23:59:{}.5Z", "31/Dec/2016:23:59:{} +0000", "201612312359{}"),
        *("12/31/2016 11:59:{} PM", "31.12.2016 23.59.{}", "2016-12-31 23:59:{}+05:30"),
    ],
)
def test_a_leap_second_counts_as_the_second_before(spelling):
    for seconds in [60], [60, 58, 58], [58, 60, 58]:
        result = tracking(*map(spelling.format, seconds))
        assert result.clocks == [f"2016-12-31 23:59:{min(second, 59)}" for second in seconds]
    assert tracking(spelling.format(58), spelling.format(61)).rejected == [2]


@given(
    st.lists(
        st.tuples(st.integers(0, 10**4), st.integers(0, 8), st.integers(0, 30), st.sampled_from("0 9:.é")), min_size=1
    )
)
@example([(0, 1, 20, "."), (0, 0, 0, "0")])
@example([(0, 0, 10, ":"), (0, 0, 13, "0")])
def test_a_time_reads_the_same_among_others_as_alone(draws):
    spellings = [
        "%F %T",
        "%FT%T.%f",
        "%d/%b/%Y:%T +0100",
        "%F %T+0200",
        "%Y%m%d%H%M%S",
        "%F %H:%M",
        "%s",
        "%s250",
        "43645.%f0",
    ]
    texts = []
    for second, spelling, place, noise in draws:
        text = datetime.fromtimestamp(1_561_800_000 + second, UTC).strftime(spellings[spelling])
        texts.append(text[:place] + noise + text[place + 1 :] if 5 < place < len(text) else text)
    clock = Clock(date_order="ymd")
    together = clock.read(pl.Series(texts))["time"].to_list()
    assert together == [clock.read(pl.Series([text]))["time"][0] for text in texts]


def test_cut_and_impossible_times_are_rejected():
    bad = ["2019-06-2", "2019-06-29 1", "2019-06-29 14:0", "2019-06-29 14:01:2", "2019-02-30 10:00:00", "156181688"]
    bad += ["2019-06-29 24:00:01", "2019-06-29 10:61:00", "0001-01-01T00:00:00Z", "soon", "", "é:10:10é", "9" * 500]
    assert tracking("2019-06-29 14:01:20", *bad).rejected == list(range(2, len(bad) + 2))


@pytest.mark.parametrize("block_lines", [1, 100])
@pytest.mark.parametrize(("later", "first"), [("13/02/2024", "2024-02-01"), ("01/13/2024", "2024-01-02")])
def test_any_line_of_the_file_settles_day_and_month(later, first, block_lines):
    assert tracking("01/02/2024 10:00", f"{later} 10:00", block_lines=block_lines).clocks[0] == f"{first} 10:00:00"


def test_ambiguous_dates_ask():
    with pytest.raises(WaterspoutError, match=r"'01/02/2024 10:00:00' are ambiguous.*--date-order dmy or") as caught:
        tracking("02/02/2024 10:00:00", "01/02/2024 10:00:00")
    assert caught.value.row == 1
    assert tracking("01/02/2024 10:00", date_order="mdy").clocks == ["2024-01-02 10:00:00"]
    assert tracking("24/01/02 10:00", date_order="ymd").clocks == ["2024-01-02 10:00:00"]
    assert tracking("02/02/2024 10:00").clocks == ["2024-02-02 10:00:00"]
    assert tracking("01/02/2024 10:00", "01/13/2024 10:00", date_order="dmy").rejected == [2]


def test_tz_converts_only_times_that_carry_an_offset():
    result = tracking("2024-05-10 23:30:00", "2024-05-10 23:30:00-05:00", "1715383800", tz="Asia/Kolkata")
    assert result.clocks == ["2024-05-10 23:30:00", "2024-05-11 10:00:00", "2024-05-11 05:00:00"]
    assert result["offset"] == [0, 19_800, 19_800]
    assert tracking("2024-05-10T23:30:00Z", tz="-03:30").clocks == ["2024-05-10 20:00:00"]
    with pytest.raises(WaterspoutError, match="zone CST"):
        tracking("2024-05-10 23:30:00 CST", tz="UTC")


@given(
    st.lists(st.tuples(st.integers(10**9, 2 * 10**9), st.integers(-48, 56), st.integers(0, 2)), min_size=1),
    st.sampled_from(["UTC", "America/St_Johns", "Australia/Lord_Howe", "Europe/Dublin"]),
)
def test_conversion_agrees_with_the_standard_library(moments, tz):
    spellings = ["%d/%b/%Y:%T %z", "%FT%T.%f%z", "%m/%d/%Y %I:%M:%S %p %z"]
    texts = [
        datetime.fromtimestamp(instant, timezone(timedelta(minutes=15 * quarters))).strftime(spellings[spelling])
        for instant, quarters, spelling in moments * 2
    ]
    local = [datetime.fromtimestamp(instant, ZoneInfo(tz)) for instant, _, _ in moments * 2]
    expected = [(time.replace(tzinfo=UTC).timestamp(), time.utcoffset().total_seconds()) for time in local]
    assert Clock(tz, "mdy").read(pl.Series(texts)).rows() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tz": "europe/berln"}, "Europe/Berlin"),
        ({"tz": "../passwd"}, "no time zone"),
        ({"encoding": "klingon"}, "--encoding"),
        ({"encoding": "rot13"}, "--encoding"),
        ({"visitor": "0"}, "position from 1"),
        ({"date_order": "myd"}, "dmy, mdy or ymd"),
        ({"format": ' - [] ""'}, "single quotes"),
        ({"format": "$remote_addr $status"}, "time"),
        ({"format": "%h %t", "visitor": "sid"}, "no such column"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(options, message):
    with pytest.raises(WaterspoutError, match=message):
        ReadOptions(**options)
