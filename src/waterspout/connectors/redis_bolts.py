"""Counts, stores and looks up in Redis or Valkey.

A key is a template over the input's fields, such as "views_{qid}". Keyword arguments that are not named here go to
redis-py, as `password=` or `ssl_ca_certs=` do. `outage_seconds` is how long the server may be unavailable.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from waterspout import BatchBolt, Input, TopologyError, Tuple, WaterspoutError
from waterspout.connectors.fields import Fields, KeyTemplate, check_fields, to_bytes
from waterspout.connectors.lookup import CACHE_KEYS, CACHE_SECONDS, CachedLookup
from waterspout.connectors.redis_commit import RedisWriter
from waterspout.connectors.redis_server import RedisServer, pipelined
from waterspout.connectors.service import OUTAGE_SECONDS

if TYPE_CHECKING:
    from polars import DataFrame


class RedisCounter(RedisWriter, BatchBolt):
    """Increments plain keys exactly once: by 1 for each tuple, or by the whole number in the field `amount`."""

    adds_up = True

    def __init__(
        self, url: str, key: str, *, amount: str | None = None, outage_seconds: float = OUTAGE_SECONDS, **options: Any
    ) -> None:
        super().__init__(RedisServer(url, outage_seconds, options), "'INCRBY', {key}, {value}")
        self._key, self.amount = KeyTemplate(key), amount

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        check_fields(self, [*self._key.fields, self.amount], inputs)

    def execute(self, batch: DataFrame) -> None:
        import polars as pl

        batch = self._without_nulls(batch, self._key.fields, self._key.null_reason)
        total = pl.len()
        if self.amount is not None:
            batch = self._without_nulls(batch, [self.amount], f"The amount in {self.amount!r} is null.")
            if batch.height and not (kind := batch.schema[self.amount]).is_integer():
                raise WaterspoutError(f"RedisCounter adds whole numbers, but {self.amount!r} holds {kind} values.")
            total = pl.col(self.amount).cast(pl.Int128).sum()
        if batch.is_empty():
            return
        total = total.alias("{total}")
        totals = batch.group_by(self._key.fields).agg(total) if self._key.fields else batch.select(total)
        writes, fill = self._writes, self._key.fill
        for row in totals.iter_rows():
            key: Any = fill(row[:-1])
            self._write(key, writes.get(key, 0) + row[-1])

    def _without_nulls(self, batch: DataFrame, fields: Sequence[str], reason: str) -> DataFrame:
        for name in fields:
            if (column := batch.get_column(name)).has_nulls():
                for row in batch.filter(column.is_null()).iter_rows(named=True):
                    self.dead_letter(row, reason)
                batch = batch.filter(column.is_not_null())
        return batch


class RedisStore(RedisWriter):
    """Sets each key to its newest value: that of the field `value`, or else the whole tuple as a JSON object."""

    def __init__(
        self,
        url: str,
        key: str,
        *,
        value: str | None = None,
        expire_seconds: float | None = None,
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        if expire_seconds is not None and not expire_seconds >= 0.001:
            raise TopologyError(f"expire_seconds of RedisStore must be a millisecond or more, not {expire_seconds!r}.")
        call = "'PSETEX', {key}, {lifetime}, {value}" if expire_seconds else "'SET', {key}, {value}"
        super().__init__(RedisServer(url, outage_seconds, options), call, expire_seconds)
        self._key, self.value = KeyTemplate(key), value

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        check_fields(self, [*self._key.fields, self.value], inputs)

    def execute(self, tup: Tuple) -> None:
        fields = tup._asdict()
        if (key := self._key.fill([fields[name] for name in self._key.fields])) is None:
            self.dead_letter(tup, self._key.null_reason)
        elif (value := fields if self.value is None else fields[self.value]) is None:
            self.dead_letter(tup, f"The value in {self.value!r} is null.")
        else:
            self._write(key, to_bytes(value))


class RedisLookup(CachedLookup):
    """Adds the key's value as one field, or with `hash=True` the hash's fields of these names.

    Fields are text, unless they are given as a dict of name to str, bytes, int or float.
    """

    def __init__(
        self,
        url: str,
        key: str,
        fields: Fields,
        *,
        hash: bool = False,
        cache_seconds: float = CACHE_SECONDS,
        cache_keys: int = CACHE_KEYS,
        outage_seconds: float = OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        super().__init__(key, fields, cache_seconds, cache_keys)
        if len(self._added) > 1 and not hash:
            raise TopologyError("A plain Redis key holds one field. To read several from a hash, pass hash=True.")
        self._server, self.hash = RedisServer(url, outage_seconds, options), hash

    def prepare(self) -> None:
        self._server.open(self.log)

    def fetch(self, keys: list[bytes]) -> list[Sequence[bytes | None]]:
        commands = [("HMGET", key, *self._added) if self.hash else ("GET", key) for key in keys]
        replies = self._server.request(lambda client: pipelined(client, commands))
        for key, reply in zip(keys, replies, strict=True):
            if isinstance(reply, Exception):
                raise WaterspoutError(f"{self._server.name} refused to read the key {key!r}: {reply}")
        return replies if self.hash else [(reply,) for reply in replies]

    def cleanup(self) -> None:
        self._server.close()
