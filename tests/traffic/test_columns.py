import re

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from waterspout.traffic.columns import distinct, holding, in_order, run_starts, run_sums, spread

# Near one another and far apart at once, so that keys tie in all but their last bits.
WIDE = st.builds(lambda high, low: high << 62 | low, st.integers(0, 3), st.integers(0, 9))


@given(
    st.lists(WIDE).map(lambda keys: np.array(keys, np.uint64))
    | st.lists(st.integers(-(2**40), 2**40)).map(lambda keys: np.array(keys, np.int64))
    | st.lists(st.integers(-99_999, 99_999)).map(lambda keys: np.array(keys, np.int32))
)
def test_in_order_is_a_stable_argsort(keys):
    order, ordered = in_order(keys)
    assert order.tolist() == np.argsort(keys, stable=True).tolist()
    assert ordered.tolist() == sorted(keys.tolist())


@given(st.lists(st.tuples(WIDE, st.sampled_from([1, 2, 30, 200]))))
def test_runs_of_any_length_group_alike(runs):
    keys = np.array([key for key, rows in runs for _ in range(rows)], np.uint64)
    firsts, places = distinct(keys)
    assert firsts.tolist() == np.unique(keys, return_index=True)[1].tolist()
    assert keys[firsts][places].tolist() == keys.tolist()
    starts, amounts = run_starts(keys), np.arange(len(keys))
    assert spread(keys[starts], starts, len(keys)).tolist() == keys.tolist()
    assert run_sums(amounts, starts).tolist() == [part.sum() for part in np.split(amounts, starts)[1:]]


@given(st.lists(st.none() | st.text("09. é%")), st.sampled_from(["[^0-9.]", "[%;]", "[^!-~]"]))
def test_holding_is_a_search_for_the_class(texts, characters):
    found = holding(pl.Series(texts, dtype=pl.String), characters).fill_null(False)
    assert found.to_list() == [bool(re.search(characters, text or "")) for text in texts]
