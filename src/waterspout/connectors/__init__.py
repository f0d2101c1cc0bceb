"""Spouts, sinks and lookups for files and outside services, written on the public API.

A service's modules share a prefix: its components, its `_commit` protocol where it needs one, and its connection.
Job files hold pickled components, so a class's module and what its `__init__` sets are a stored format.
"""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports

if TYPE_CHECKING:
    from waterspout.connectors.files.block import Block
    from waterspout.connectors.files.sink import FileSink
    from waterspout.connectors.files.spout import FileSpout
    from waterspout.connectors.hbase_bolts import HBaseDistinct, HBaseLookup, HBaseSink
    from waterspout.connectors.kafka_sink import KafkaSink
    from waterspout.connectors.kafka_spout import KafkaSpout
    from waterspout.connectors.redis_bolts import RedisCounter, RedisLookup, RedisStore
    from waterspout.connectors.sql_bolts import SqlLookup, SqlSink
    from waterspout.connectors.zookeeper import LeaderLock

__all__ = [
    "Block",
    "FileSink",
    "FileSpout",
    "HBaseDistinct",
    "HBaseLookup",
    "HBaseSink",
    "KafkaSink",
    "KafkaSpout",
    "LeaderLock",
    "RedisCounter",
    "RedisLookup",
    "RedisStore",
    "SqlLookup",
    "SqlSink",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Block": "files.block",
        "FileSink": "files.sink",
        "FileSpout": "files.spout",
        "HBaseDistinct": "hbase_bolts",
        "HBaseLookup": "hbase_bolts",
        "HBaseSink": "hbase_bolts",
        "KafkaSink": "kafka_sink",
        "KafkaSpout": "kafka_spout",
        "RedisCounter": "redis_bolts",
        "RedisLookup": "redis_bolts",
        "RedisStore": "redis_bolts",
        "SqlLookup": "sql_bolts",
        "SqlSink": "sql_bolts",
        "LeaderLock": "zookeeper",
    },
)
