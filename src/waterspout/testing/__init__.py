"""Test bolts and topologies on the real engine, with one thread, a fake clock and crashes on demand."""

from waterspout.testing.harness import BoltHarness, TopologyHarness
from waterspout.testing.lists import ListSpout

__all__ = ["BoltHarness", "ListSpout", "TopologyHarness"]
