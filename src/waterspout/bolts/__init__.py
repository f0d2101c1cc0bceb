"""Ready-made bolts, written on the public API."""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports

if TYPE_CHECKING:
    from waterspout.bolts.dedupe import Dedupe
    from waterspout.bolts.functions import Filter, FlatMap, Map
    from waterspout.bolts.join import Join
    from waterspout.bolts.key_table import KeyTable
    from waterspout.bolts.multilang.shell import ShellBolt, ShellSpout
    from waterspout.bolts.top import MergeRankings, RollingTopN

__all__ = [
    "Dedupe",
    "Filter",
    "FlatMap",
    "Join",
    "KeyTable",
    "Map",
    "MergeRankings",
    "RollingTopN",
    "ShellBolt",
    "ShellSpout",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Dedupe": "dedupe",
        "Filter": "functions",
        "FlatMap": "functions",
        "Map": "functions",
        "Join": "join",
        "MergeRankings": "top",
        "RollingTopN": "top",
        "ShellBolt": "multilang.shell",
        "ShellSpout": "multilang.shell",
        "KeyTable": "key_table",
    },
)
