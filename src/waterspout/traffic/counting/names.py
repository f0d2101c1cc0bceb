"""Replaces text by 64-bit ids, and collects the names behind them for the `NAMES` stream."""

import numpy as np
import polars as pl

from waterspout import key_hash, key_hashes
from waterspout.traffic.columns import Column, compacted, distinct, pick
from waterspout.traffic.counting.streams import NO_ID

_MOST_NAME_CHARACTERS = 1000


class Texts:
    """A column as its distinct `values`, so that whatever follows from the text alone is worked out once for each."""

    def __init__(self, column: pl.Series) -> None:
        self.ids = ids_of(column)
        firsts, self._places = distinct(self.ids)
        self.values = column.gather(firsts)

    def for_rows(self, results: Column) -> Column:
        """From a result for each value to one for each row."""
        return pick(compacted(results), self._places)


class Names:
    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []

    def ids(self, texts: pl.Series) -> Column:
        """The ids of these texts, which are noted as their names."""
        if (texts.str.len_bytes() > _MOST_NAME_CHARACTERS).any():
            texts = texts.str.head(_MOST_NAME_CHARACTERS)
        ids = ids_of(texts)
        firsts, _ = distinct(ids)
        self.note(ids.take(firsts), texts.gather(firsts))
        return ids

    def note(self, ids: Column, names: pl.Series) -> None:
        # Adding to a string copies it. As a view it would keep its whole block of the log in memory.
        self._frames.append(pl.DataFrame({"id": ids, "name": names + ""}))

    def take(self) -> pl.DataFrame:
        """Those noted since the last call."""
        frames, self._frames = self._frames, []
        return pl.concat(frames) if frames else pl.DataFrame()


def ids_of(texts: pl.Series) -> Column:
    ids = key_hashes(texts.to_frame(), [texts.name])
    is_empty = (ids == key_hash("")) | (ids == key_hash(None))
    return np.where(is_empty, np.uint64(NO_ID), ids) if is_empty.any() else ids
