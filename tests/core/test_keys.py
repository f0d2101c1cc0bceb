from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import WaterspoutError, key_group, key_groups, key_hash, key_hashes
from waterspout.core.key_arrays import row_hashes
from waterspout.core.keys import owned_groups, owner_index

# Checkpoints are laid out by these values, so they may never change.
VECTORS = [
    (None, 0x9E3779B97F4A7C15),
    ("", 0x2D06800538D394C2),
    ("word", 0xE3CE369CF66C5C55),
    ("新闻", 0xB1D7073AF84A4184),
    (b"\xff", 0xD6BCEC3C6B29D72E),
    (0, 0x0000000000000000),
    (1, 0x5692161D100B05E5),
    (-1, 0xB4D055FCF2CBBD7B),
    (2.5, 0x2398684AA9AB6F90),
    (date(2019, 6, 29), 0x6020A8CD96BBC60A),
    (datetime(2019, 6, 29, 11, 1, 20), 0x94B1CB183CCA84EF),
    (("2019-06-29", 7), 0x557F8ADEBE2239CE),
]


@pytest.mark.parametrize(("key", "expected"), VECTORS)
def test_the_hash_is_pinned(key, expected):
    assert key_hash(key) == expected
    assert key_group(key) == expected >> 54


def test_equal_keys_hash_alike():
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    for keys in (
        [1, 1.0, True],
        [0, -0.0, False],
        [2**70, 2.0**70],
        [noon, noon.astimezone(timezone(timedelta(hours=8)))],
    ):
        assert len(set(map(key_hash, keys))) == 1


COLUMNS = st.one_of(
    st.lists(values | st.none(), min_size=3, max_size=3).map(lambda items, kind=kind: pl.Series(items, dtype=kind))
    for kind, values in [
        (pl.String, st.text()),
        (pl.Categorical, st.text(max_size=3)),
        (pl.Binary, st.binary()),
        (pl.Boolean, st.booleans()),
        (pl.Int8, st.integers(-128, 127)),
        (pl.Int64, st.integers(-(2**63), 2**63 - 1)),
        (pl.UInt64, st.integers(0, 2**64 - 1)),
        (pl.Float64, st.floats()),
        (pl.Float32, st.floats(width=32)),
        (pl.Date, st.dates()),
        (pl.Datetime("us"), st.datetimes()),
        (
            pl.Datetime("ms", "Asia/Shanghai"),
            st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),
        ),
        (pl.Null, st.none()),
    ]
)


@given(st.lists(COLUMNS, min_size=1, max_size=4))
def test_columns_hash_as_their_rows_do(columns):
    frame = pl.DataFrame({f"c{index}": column for index, column in enumerate(columns)})
    keys = [row if len(row) > 1 else row[0] for row in frame.rows()]
    hashes = key_hashes(frame, frame.columns)
    assert hashes.tolist() == list(map(key_hash, keys))
    assert row_hashes(frame.rows(), range(frame.width)).tolist() == hashes.tolist()
    assert key_groups(hashes).tolist() == list(map(key_group, keys))


@pytest.mark.parametrize(
    "values", [["a", "b"], ["\udcff"], [1, -1, True], [1, 2**64], [1, 1.5, None], [("a", 1), b"a"]]
)
def test_many_rows_hash_as_single_ones_do(values):
    assert row_hashes([(value,) for value in values], [0]).tolist() == list(map(key_hash, values))


def test_a_tuple_key_is_the_same_in_a_list_column():
    assert key_hashes(pl.DataFrame({"key": [[1, 2]]}), ["key"]).tolist() == [key_hash((1, 2))]


def test_other_types_are_no_keys():
    with pytest.raises(WaterspoutError, match="frozenset"):
        key_hash(("a", frozenset()))


@given(st.integers(1, 1024))
def test_tasks_own_exactly_the_groups_that_are_routed_to_them(task_count):
    owners = [index for index in range(task_count) for _ in owned_groups(index, task_count)]
    assert owners == [owner_index(group, task_count) for group in range(1024)]
    assert len(set(owners)) == task_count
