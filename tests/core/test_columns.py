from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import WaterspoutError, rows_to_frame
from waterspout.core.columns import conform


def column(values, declared=None):
    return rows_to_frame([(value,) for value in values], {"x": declared})["x"]


@pytest.mark.parametrize(
    "values",
    [
        [1] * 200 + [2.5],
        [None] * 200 + ["late"],
        [2**63, 1],
        [-1, 2**100],
        [b"\xff", None],
        [date(2020, 1, 1)],
        [time(12, 30)],
        [datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=8)))],
        [Decimal("1.5"), Decimal("0.001")],
        [[1], [2.5], []],
        [{"a": 1}, {"a": None}],
        [None],
    ],
)
def test_values_come_back_as_they_went_in(values):
    assert column(values).to_list() == values


@pytest.mark.parametrize(
    "values",
    [
        [1, "1"],
        [2**53 + 1, 0.5],
        [{"a": 1}, {"b": 2}],
        [date(2020, 1, 1), datetime(2020, 1, 1, 5)],
        [{1}],
        [2**200],
        ["\udcff"],
    ],
)
def test_what_would_be_changed_is_an_error_that_names_the_field(values):
    with pytest.raises(WaterspoutError, match="Field 'x'"):
        column(values)


@given(
    st.lists(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates(), max_size=4
    )
)
def test_a_column_is_exact_or_refused(values):
    try:
        assert column(values).to_list() == values
    except WaterspoutError:
        assert (
            len({type(value) for value in values} - {type(None)}) > 1 or max(map(abs, filter(None, values))) >= 2**127
        )


def test_declared_types_hold_for_rows_and_frames():
    assert (column([1], float).dtype, column([None], str).dtype, column([1], pl.Int8).dtype) == (
        pl.Float64,
        pl.String,
        pl.Int8,
    )
    assert column([{1}], object).to_list() == [{1}]
    assert conform(pl.DataFrame({"b": [1], "a": [2]}), {"a": float, "b": None}).schema == {
        "a": pl.Float64,
        "b": pl.Int64,
    }
    for values, declared in (([2.5], int), ([300], pl.Int8), (["1"], int)):
        with pytest.raises(WaterspoutError, match="Field 'x' is declared"):
            column(values, declared)
