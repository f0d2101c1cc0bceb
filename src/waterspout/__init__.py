"""Waterspout: Apache Storm's model in Python, with exactly-once state and columnar speed."""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports
from waterspout.control.topology import Topology
from waterspout.core.keys import key_group, key_hash
from waterspout.core.watermarks import event_seconds
from waterspout.model.canonical import canonical_key
from waterspout.model.components import BatchBolt, Bolt, Component, Spout, Transaction, Transactional
from waterspout.model.context import Context
from waterspout.model.errors import Failed, RunError, StateError, TopologyError, WaterspoutError, suggest
from waterspout.model.groupings import Grouping, Input
from waterspout.model.state import Store
from waterspout.model.streams import Fields, Outputs, declared_streams
from waterspout.model.tuples import Tuple

if TYPE_CHECKING:
    from waterspout.core.columns import rows_to_frame
    from waterspout.core.key_columns import key_groups, key_hashes
    from waterspout.launch.processes import die_with_parent

__all__ = [
    "BatchBolt",
    "Bolt",
    "Component",
    "Context",
    "Failed",
    "Fields",
    "Grouping",
    "Input",
    "Outputs",
    "RunError",
    "Spout",
    "StateError",
    "Store",
    "Topology",
    "TopologyError",
    "Transaction",
    "Transactional",
    "Tuple",
    "WaterspoutError",
    "canonical_key",
    "declared_streams",
    "die_with_parent",
    "event_seconds",
    "key_group",
    "key_groups",
    "key_hash",
    "key_hashes",
    "rows_to_frame",
    "suggest",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "die_with_parent": "launch.processes",
        "key_groups": "core.key_columns",
        "key_hashes": "core.key_columns",
        "rows_to_frame": "core.columns",
    },
)
