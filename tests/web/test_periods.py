from datetime import date, timedelta

from hypothesis import given
from hypothesis import strategies as st

from waterspout.web.periods import Period, plotted, presets


@given(st.dates(max_value=date(9990, 1, 1)), st.integers(0, 3) | st.integers(0, 900), st.data())
def test_a_chart_covers_its_period_and_loses_no_view(since, extra_days, data):
    period = Period(since, since + timedelta(extra_days))
    row = {"date": st.dates(period.since, period.until).map(str), "pv": st.integers(1, 99)}
    hour = {"hour": st.integers(0, 23)} if period.unit == "hour" else {}
    rows = data.draw(st.lists(st.fixed_dictionaries(row | hour)))
    chart = plotted(rows, period, period.unit, ["pv"])
    months = {str(since + timedelta(day))[:7] for day in range(period.days)}
    assert len(chart["pv"]) == {"hour": period.days * 24, "day": period.days, "month": len(months)}[period.unit]
    assert chart["times"] == sorted(set(chart["times"]))
    assert sum(chart["pv"]) == sum(row["pv"] for row in rows)


def test_the_previous_period_is_as_long_and_ends_the_day_before():
    assert Period(date(2024, 3, 1), date(2024, 3, 7)).shifted(-1) == Period(date(2024, 2, 23), date(2024, 2, 29))


def test_the_ends_of_the_calendar():
    first, last = Period(date.min, date.min), Period(date.max, date.max)
    assert (first.shifted(-1), last.shifted(1)) == (None, None)
    assert set(presets(first).values()) == {first}
