"""Waterspout: Apache Storm's model in Python, with exactly-once state and columnar speed."""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports
from waterspout.control.topology import Topology
from waterspout.core.keys import key_group, key_hash
from waterspout.model.components import BatchBolt, Bolt, Spout, Transaction, Transactional
from waterspout.model.context import Context
from waterspout.model.errors import Failed, RunError, StateError, TopologyError, WaterspoutError, suggest
from waterspout.model.groupings import Grouping, Input
from waterspout.model.state import Store
from waterspout.model.streams import declared_streams
from waterspout.model.tuples import Tuple

if TYPE_CHECKING:
    from waterspout.core.columns import rows_to_frame
    from waterspout.core.key_columns import key_groups, key_hashes

__all__ = [
    "BatchBolt",
    "Bolt",
    "Context",
    "Failed",
    "Grouping",
    "Input",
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
    "declared_streams",
    "key_group",
    "key_groups",
    "key_hash",
    "key_hashes",
    "rows_to_frame",
    "suggest",
]

__getattr__ = lazy_exports(
    __name__, {"key_groups": "core.key_columns", "key_hashes": "core.key_columns", "rows_to_frame": "core.columns"}
)
