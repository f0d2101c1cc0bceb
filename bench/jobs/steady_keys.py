"""Loads many keys and then trickles tuples, whose arrival times show any pause: steady_keys.py KEYS BEATS_FILE"""

import sys
import time

from waterspout import Bolt, Spout, Topology, Tuple

KEYS, BEATS = int(sys.argv[1]), sys.argv[2]


class Keys(Spout):
    outputs = ("key", "is_beat")

    def next_tuple(self) -> None:
        start = self.state.get("next", 0)
        stop = self.state["next"] = min(start + 1000, KEYS) if start < KEYS else start + 1
        for number in range(start, stop):
            self.emit(f"visitor-{number % KEYS}", number >= KEYS)
        if start >= KEYS:
            time.sleep(0.05)


class Count(Bolt):
    def execute(self, tup: Tuple) -> None:
        self.keyed[tup.key] = self.keyed.get(tup.key, 0) + 1
        if tup.is_beat:
            with open(BEATS, "a") as beats:
                beats.write(f"{self.context.incarnation} {time.time()}\n")


topology = Topology("steady-keys", workers=2)
topology.spout("keys", Keys())
topology.bolt("count", Count(), parallelism=2).fields("keys", "key")
