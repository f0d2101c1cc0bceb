import pickle

import numpy as np
import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import StateError, WaterspoutError, key_group, key_hashes
from waterspout.bolts import KeyTable


def count(table, keys):
    frame = pl.DataFrame({"key": keys})
    rows = table.add(key_hashes(frame, ["key"]), frame)
    np.add.at(table["count"], rows, 1)


def contents(table):
    rows = table.rows()
    assert len(rows) == len(table)
    assert (table.find(table.hashes[rows]) == rows).all()
    return dict(zip(table.keys(rows)["key"], table["count"][rows].tolist(), strict=True)) if len(rows) else {}


def restored(pieces, groups=None):
    table = KeyTable(count=100)
    for piece in map(pickle.loads, pieces):
        if piece is not None:
            table.restore(piece, groups)
    return table


steps = st.tuples(
    st.sampled_from(["add", "add", "remove", "save", "restart"]), st.lists(st.integers(0, 60), min_size=1)
)


@given(st.lists(steps, max_size=25))
def test_it_behaves_as_a_dict_through_removals_restarts_and_a_split(steps):
    table, model, pieces = KeyTable(count=100), {}, []
    for action, keys in [*steps, ("save", [])]:
        if action == "add":
            count(table, keys)
            for key in keys:
                model[key] = model.get(key, 100) + 1
        elif action == "remove":
            rows = np.unique(table.find(key_hashes(pl.DataFrame({"key": keys}), ["key"])))
            table.remove(rows[rows >= 0])
            model = {key: value for key, value in model.items() if key not in keys}
        else:
            pieces.append(pickle.dumps(table.snapshot(full=not pieces)))
            table = restored(pieces) if action == "restart" else table
        assert contents(table) == model
    for groups in range(300), range(300, 1024):
        assert contents(restored(pieces, groups)) == {key: n for key, n in model.items() if key_group(key) in groups}


def test_a_checkpoint_of_a_large_table_holds_only_what_changed():
    table, keys = KeyTable(count=100), np.random.default_rng(1).integers(0, 400_000, 600_000)
    for part in np.array_split(keys, 7):
        count(table, part)
    pieces = [pickle.dumps(table.snapshot(full=True))]
    assert table.snapshot(full=False) is None
    count(table, [keys[0], -1])
    pieces.append(pickle.dumps(table.snapshot(full=False)))
    assert len(pieces[1]) < 2000
    values, counts = np.unique([*keys, keys[0], -1], return_counts=True)
    assert contents(restored(pieces)) == dict(zip(values.tolist(), (counts + 100).tolist(), strict=True))


def test_a_row_follows_its_routing_hash():
    table, frame = KeyTable(count=100), pl.DataFrame({"day": 1, "key": range(50)})
    table.add(key_hashes(frame, ["day", "key"]), frame, routed_by=key_hashes(frame, ["day"]))
    group = key_group(1)
    assert len(restored([pickle.dumps(table.snapshot(full=True))], range(group, group + 1))) == 50


@pytest.mark.parametrize("kind", [pl.String, pl.Binary])
def test_kept_keys_do_not_hold_on_to_their_batches(kind):
    table, before = KeyTable(count=0), psutil.Process().memory_info().rss
    for number in range(60):
        keys = pl.Series([f"a key too long to be inlined {number}", "x" * 4_000_000]).cast(kind)
        count(table, keys.gather([0]))
    assert psutil.Process().memory_info().rss - before < 120e6


def test_key_types_widen_but_numbers_and_text_do_not_mix():
    table = KeyTable(count=0)
    for keys in [None], pl.Series([1], dtype=pl.Int8), [1.0, 2.5], [1000]:
        count(table, keys)
    assert contents(table) == {None: 1, 1: 2, 2.5: 1, 1000: 1}
    with pytest.raises(WaterspoutError, match="'key' held Float64 values and now holds String"):
        count(table, ["1"])


def test_another_format_is_refused():
    with pytest.raises(StateError, match="format 2"):
        KeyTable().restore({"version": 2}, None)
