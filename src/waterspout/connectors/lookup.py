"""Bolts that add fields to each tuple from a table or store. They ask once for each distinct key of a batch."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from waterspout import BatchBolt, Input, TopologyError, WaterspoutError
from waterspout.connectors.fields import Fields, KeyTemplate, common_fields, typed

if TYPE_CHECKING:
    from polars import DataFrame

Row: TypeAlias = tuple[Any, ...]

CACHE_SECONDS = 60
CACHE_KEYS = 100_000
_FROM_BYTES: dict[type, Any] = {str: bytes.decode, bytes: bytes, int: int, float: float}


class Lookup(BatchBolt):
    """Emits its input with the fields of `added` behind it. They are null where the key is unknown."""

    passes_on = True

    def __init__(self, key_fields: tuple[str, ...], added: dict[str, Any]) -> None:
        if not key_fields or not added:
            raise TopologyError(f"{type(self).__name__} needs a field to look up by and a field to add.")
        self._key_fields, self._added = key_fields, added
        self._unknown: Row = (None,) * len(added)

    def find(self, keys: list[Row], are_plain: bool = False) -> list[Row]:
        """The added values for each key. Plain keys hold only text, integers and nulls."""
        raise NotImplementedError

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        fields = common_fields(self, self._key_fields, inputs)
        if clash := next((name for name in self._added if name in fields), None):
            raise TopologyError(f"{type(self).__name__} adds the field {clash!r}, which its input has already.")
        self.outputs = dict.fromkeys(fields) | self._added

    def execute(self, batch: DataFrame) -> None:
        import polars as pl

        from waterspout import rows_to_frame

        keys = batch[list(self._key_fields)].unique()
        rows = self.find(keys.rows(), all(kind == pl.String or kind.is_integer() for kind in keys.dtypes))
        try:
            found = keys.hstack(rows_to_frame(rows, self._added))
        except WaterspoutError as error:
            cause = str(error).partition(" Emit one plain type")[0]
            raise WaterspoutError(
                f"{cause} Give its type in the lookup's `fields`, as a dict: `object` takes any."
            ) from None
        self.emit_batch(batch.join(found, on=self._key_fields, how="left", nulls_equal=True, maintain_order="left"))


class CachedLookup(Lookup):
    """A lookup in a store of bytes. It remembers answers, the absence of a key too, and drops the oldest first."""

    transient = ("_cache",)

    def __init__(self, key: str, fields: Fields, cache_seconds: float, cache_keys: int) -> None:
        self._key = KeyTemplate(key)
        super().__init__(self._key.fields, typed(fields, str))
        if not all(kind in _FROM_BYTES for kind in self._added.values()):
            raise TopologyError(f"The fields of {type(self).__name__} can be str, bytes, int or float, not {fields}.")
        self.cache_seconds, self.cache_keys = cache_seconds, cache_keys
        self._cache: OrderedDict[Row | bytes, tuple[float, Row]] = OrderedDict()

    def fetch(self, keys: list[bytes]) -> list[Sequence[bytes | None]]:
        """What the store holds under each key, for each added field."""
        raise NotImplementedError

    def find(self, keys: list[Row], are_plain: bool = False) -> list[Row]:
        cache, now = self._cache, self.context.now()
        while cache and next(iter(cache.values()))[0] <= now:
            cache.popitem(last=False)
        fill = self._key.fill
        # Equal times can fill the template differently. Plain keys save the filling.
        entries: Sequence[Any] = keys if are_plain else list(map(fill, keys))
        if are_plain:
            wanted = {key: name for key in keys if key not in cache and (name := fill(key)) is not None}
        else:
            wanted = {name: name for name in entries if name is not None and name not in cache}
        if wanted:
            self.context.count("cache_misses", len(wanted))
            for (entry, name), values in zip(wanted.items(), self.fetch(list(wanted.values())), strict=True):
                cache[entry] = now + self.cache_seconds, self._decode(name, values)
        rows = [cache[entry][1] if entry in cache else self._unknown for entry in entries]
        while len(cache) > self.cache_keys:
            cache.popitem(last=False)
        return rows

    def _decode(self, key: bytes, values: Sequence[bytes | None]) -> Row:
        row = []
        for (name, kind), value in zip(self._added.items(), values, strict=True):
            try:
                row.append(None if value is None else _FROM_BYTES[kind](value))
            except ValueError:
                raise WaterspoutError(
                    f"Under the key {key!r}, {name!r} is {value!r:.100}, which is no {kind.__name__}."
                ) from None
        return tuple(row)
