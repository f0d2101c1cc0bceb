"""Applies one epoch's writes to Redis exactly once.

A script writes up to `SCRIPT_KEYS` keys and, in the same atomic step, moves a marker that says how many of the
epoch's writes are done. A repeated commit therefore goes on at the very key where the last one stopped. A script's
keys must share a slot in a cluster, so there each slot has its own marker. Cloud Tair's proxy also wants each key
passed as KEYS[n] with a literal n and each command as a literal, so the script's loop is written out.
"""

from binascii import crc_hqx
from collections import defaultdict
from functools import cache
from itertools import count
from sys import getsizeof
from typing import Any, TypeAlias

from waterspout import Bolt, Transaction, Transactional, WaterspoutError
from waterspout.connectors.redis_server import RedisServer, pipelined
from waterspout.connectors.service import FORMAT_VERSION, Allowance, check_version, extra, fenced

with extra("redis"):
    from redis import exceptions
    from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

Writes: TypeAlias = dict[bytes, Any]

SCRIPT_KEYS = 100
_TEMPORARY_MARKER_SECONDS = 3600
_WRITE_OVERHEAD_BYTES = 150

# KEYS: the marker, then the keys to write.
# ARGV: task, incarnation, epoch, how many of the epoch's writes come before these, the marker's lifetime,
# the keys' lifetime, then the values.
_SCRIPT = """
local incarnation, epoch, first, done, reply, refusal = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), 0
local marker = redis.call('HGET', KEYS[1], ARGV[1])
if marker then
  local version, its_incarnation, its_epoch, its_done = string.match(marker, '^(%d+) ?(%d*) ?(%d*) ?(%d*)')
  if version ~= '{version}' then return {{'version', version}} end
  if tonumber(its_incarnation) > incarnation then return {{'fenced'}} end
  if tonumber(its_epoch) > epoch then return {{'done'}} end
  if tonumber(its_epoch) == epoch then done = tonumber(its_done) end
end
if done < first then return {{'early'}} end
local stamp = '{version} ' .. ARGV[2] .. ' ' .. ARGV[3] .. ' '
-- A script that fails keeps its earlier writes, so make sure of the marker before any other.
redis.call('HSET', KEYS[1], ARGV[1], stamp .. done)
if ARGV[5] ~= '0' then redis.call('EXPIRE', KEYS[1], ARGV[5]) end
local last = first + #ARGV - 6
local function count()
  if type(reply) == 'table' and reply.err then refusal = reply.err else done = done + 1 end
end
{writes}
redis.call('HSET', KEYS[1], ARGV[1], stamp .. done)
if refusal then return {{'refused', refusal, done - first}} end
return {{'done'}}
"""
_WRITE = "if done == first + {index} and done < last then reply = redis.pcall({call}) count() end"
_TWO_SLOTS_PROBE = "return redis.call('EXISTS', KEYS[1]) + redis.call('EXISTS', KEYS[2])"


def script(call: str) -> str:
    """`call` holds the arguments of one write, with {key}, {value} and {lifetime} in place of its own."""
    calls = [call.format(key=f"KEYS[{n + 2}]", value=f"ARGV[{n + 7}]", lifetime="ARGV[6]") for n in range(SCRIPT_KEYS)]
    writes = "\n".join(_WRITE.format(index=index, call=call) for index, call in enumerate(calls))
    return _SCRIPT.format(version=FORMAT_VERSION, writes=writes)


class RedisWriter(Transactional, Bolt):
    """Subclasses gather an epoch's writes with `_write`, one value for each key."""

    transient = ("_writes",)

    def __init__(self, server: RedisServer, call: str, expire_seconds: float | None = None) -> None:
        self._server, self._script, self._lifetime_ms = server, script(call), round((expire_seconds or 0) * 1000)

    def prepare(self) -> None:
        self._writes: Writes = {}
        self._allowance = Allowance(self.context, merges=True)
        self._server.open(self.log)
        self._by_slot = self._server.request(_has_slots)

    def precommit(self, transaction: Transaction) -> tuple[int, bool, Writes] | None:
        writes, self._writes = self._writes, {}
        self._allowance.renew()
        return (FORMAT_VERSION, self._by_slot, writes) if writes else None

    def commit(self, transaction: Transaction, prepared: tuple[int, bool, Writes]) -> None:
        check_version(prepared[0], f"A transaction of {type(self).__name__}")
        _, by_slot, writes = prepared
        calls = self._script_calls(transaction, _by_slot_tag(writes) if by_slot else {"0": list(writes)}, writes)
        self._server.request(lambda client: self._apply(client, transaction, calls))

    def cleanup(self) -> None:
        self._server.close()

    def _write(self, key: bytes, value: bytes | int) -> None:
        if key not in self._writes:
            self._allowance.spend(len(key) + getsizeof(value) + _WRITE_OVERHEAD_BYTES)
        self._writes[key] = value

    def _script_calls(self, transaction: Transaction, groups: dict[str, list[bytes]], writes: Writes) -> list[Any]:
        # A stopped run can be resumed at any time, but a temporary one never.
        marker_seconds = 0 if self.context.run_name else _TEMPORARY_MARKER_SECONDS
        calls = []
        for tag, keys in groups.items():
            marker = f"waterspout:{{{tag}}}:{transaction.lineage}:{transaction.component}"
            for first in range(0, len(keys), SCRIPT_KEYS):
                part = keys[first : first + SCRIPT_KEYS]
                head = transaction.task, transaction.incarnation, transaction.epoch, first, marker_seconds
                calls.append((len(part) + 1, marker, *part, *head, self._lifetime_ms, *map(writes.get, part)))
        return calls

    def _apply(self, client: Any, transaction: Transaction, calls: list[Any]) -> None:
        digest = client.script_load(self._script)
        for call, reply in zip(calls, pipelined(client, [("EVALSHA", digest, *call) for call in calls]), strict=True):
            match reply:
                case Exception():
                    raise reply
                case [b"version", version]:
                    check_version(int(version), f"The marker {call[1]!r}")
                case [b"fenced"]:
                    raise fenced(self._server.name, transaction)
                case [b"early"]:
                    raise exceptions.TryAgainError("A write came before its turn.")
                case [b"refused", cause, index]:
                    raise WaterspoutError(
                        f"{self._server.name} refused to write the key {call[2 + index]!r}: {cause.decode()}. "
                        "Once that is put right, a named run goes on from this key."
                    )


def _has_slots(client: Any) -> bool:
    """A cluster behind a proxy looks like one server, until a script spans two slots."""
    try:
        client.eval(_TWO_SLOTS_PROBE, 2, "waterspout:a", "waterspout:b")
    except exceptions.NoPermissionError:
        raise
    except (exceptions.ResponseError, exceptions.RedisClusterException):
        return True
    return False


def _by_slot_tag(writes: Writes) -> dict[str, list[bytes]]:
    tags, groups = _slot_tags(), defaultdict(list)
    for key in writes:
        groups[tags[key_slot(key)]].append(key)
    return groups


@cache
def _slot_tags() -> dict[int, str]:
    """For each slot, the least number that puts a key there as its hash tag. Stored markers depend on it."""
    tags: dict[int, str] = {}
    numbers = map(str, count())
    while len(tags) < REDIS_CLUSTER_HASH_SLOTS:
        tag = next(numbers)
        tags.setdefault(crc_hqx(tag.encode(), 0) % REDIS_CLUSTER_HASH_SLOTS, tag)
    return tags
