import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from waterspout.traffic.columns import in_order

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
