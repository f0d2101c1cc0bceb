"""Ready-made bolts, written on the public API.

A named run stores its components pickled, as they are after `bind_inputs`. So a class that users name stays in its
module, and whatever else a bolt needs to run, it works out in `prepare`.
"""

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
        "Aggregate": "aggregate",
        "Count": "measures",
        "Dedupe": "dedupe",
        "Distinct": "measures",
        "Filter": "functions",
        "FlatMap": "functions",
        "Join": "join",
        "KeyTable": "key_table",
        "Map": "functions",
        "Max": "measures",
        "MaxRepeats": "measures",
        "Mean": "measures",
        "MergeRankings": "top",
        "Min": "measures",
        "RollingTopN": "top",
        "Session": "window_shapes",
        "ShellBolt": "multilang.shell",
        "ShellSpout": "multilang.shell",
        "Sliding": "window_shapes",
        "Sum": "measures",
        "Tumbling": "window_shapes",
        "Window": "window_bolt",
        "WindowAggregate": "window_aggregate",
        "WindowBolt": "window_bolt",
    },
)
