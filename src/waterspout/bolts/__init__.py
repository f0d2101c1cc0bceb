"""Ready-made bolts, written on the public API."""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports

if TYPE_CHECKING:
    from waterspout.bolts.aggregate import Aggregate
    from waterspout.bolts.dedupe import Dedupe
    from waterspout.bolts.functions import Filter, FlatMap, Map
    from waterspout.bolts.join import Join
    from waterspout.bolts.key_table import KeyTable
    from waterspout.bolts.measures import Count, Distinct, Max, MaxRepeats, Mean, Min, Sum
    from waterspout.bolts.multilang.shell import ShellBolt, ShellSpout
    from waterspout.bolts.top import MergeRankings, RollingTopN
    from waterspout.bolts.window_aggregate import WindowAggregate
    from waterspout.bolts.window_bolt import Window, WindowBolt
    from waterspout.bolts.window_shapes import Session, Sliding, Tumbling

__all__ = [
    "Aggregate",
    "Count",
    "Dedupe",
    "Distinct",
    "Filter",
    "FlatMap",
    "Join",
    "KeyTable",
    "Map",
    "Max",
    "MaxRepeats",
    "Mean",
    "MergeRankings",
    "Min",
    "RollingTopN",
    "Session",
    "ShellBolt",
    "ShellSpout",
    "Sliding",
    "Sum",
    "Tumbling",
    "Window",
    "WindowAggregate",
    "WindowBolt",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Window": "window_bolt",
        "WindowBolt": "window_bolt",
        "WindowAggregate": "window_aggregate",
        "Session": "window_shapes",
        "Sliding": "window_shapes",
        "Tumbling": "window_shapes",
        "Count": "measures",
        "Distinct": "measures",
        "Max": "measures",
        "MaxRepeats": "measures",
        "Mean": "measures",
        "Min": "measures",
        "Sum": "measures",
        "Aggregate": "aggregate",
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
