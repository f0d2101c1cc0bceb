"""A topology that runs until it is killed and does nothing, for timing the commands that steer it."""

from waterspout import Bolt, Spout, Topology, Tuple


class Silent(Spout):
    outputs = ("value",)
    live = True

    def next_tuple(self) -> None:
        pass


class Ignore(Bolt):
    def execute(self, tup: Tuple) -> None:
        pass


topology = Topology("idle")
topology.spout("silent", Silent())
topology.bolt("ignore", Ignore()).shuffle("silent")
