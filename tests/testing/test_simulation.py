"""The engine under a seeded scheduler: channels overtake each other, and it crashes at any step.

A failure names its seed in the test's id. WATERSPOUT_SEEDS=5000 runs more.
"""

import os
import random
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from waterspout import BatchBolt, Bolt, Failed, Topology, Transactional
from waterspout.core.lifecycle import Phase
from waterspout.testing import ListSpout
from waterspout.testing.simulation import Simulation

SEEDS = range(int(os.environ.get("WATERSPOUT_SEEDS", 40)))


class World:
    """What lies outside the topology, and so survives its crashes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rows = []
        self.committed = {}
        self.seen = Counter()

    def __deepcopy__(self, memo):
        return self


class Split(Bolt):
    outputs = ("line", "word")

    def execute(self, tup):
        for word in tup.words:
            self.emit(tup.line, word)


class Columns(BatchBolt):
    outputs = ("line", "word")

    def execute(self, batch):
        self.emit_batch(batch.filter(pl.col("word") != "dropped"))


class Hoard(Bolt):
    """Holds inputs over checkpoints, and passes them on later."""

    outputs = ("line", "word")
    auto_ack = False
    transient = ("held",)
    tick_seconds = 1

    def __init__(self):
        self.held = []

    def execute(self, tup):
        self.held.append(tup)
        if len(self.held) == 7:
            self.tick()

    def tick(self):
        while self.held:
            tup = self.held.pop()
            self.emit(*tup, anchors=[tup])
            self.ack(tup)

    finish = tick


class Count(Bolt):
    outputs = ("word", "count")

    def execute(self, tup):
        lines = self.keyed.setdefault(tup.word, [])
        lines.append(tup.line)
        self.emit(tup.word, len(lines))


class Sink(Transactional, Bolt):
    transient = ("rows",)

    def __init__(self, world):
        self.world = world
        self.rows = []

    def execute(self, tup):
        self.rows.append(tuple(tup))

    def precommit(self, transaction):
        rows, self.rows = self.rows, []
        return rows or None

    def commit(self, transaction, rows):
        if transaction.epoch > self.world.committed.get(transaction.task, 0):
            self.world.committed[transaction.task] = transaction.epoch
            self.world.rows += rows


class Flaky(Bolt):
    def __init__(self, world, failure_rate):
        self.world, self.failure_rate = world, failure_rate

    def execute(self, tup):
        if self.world.random.random() < self.failure_rate:
            raise Failed
        self.world.seen[tup.line, tup.word] += 1


def draw_lines(chance):
    words = [f"w{number}" for number in range(12)]
    return [(line, tuple(chance.sample(words, chance.randint(0, 4)))) for line in range(chance.randint(1, 60))]


def start(topology, seed):
    return Simulation(*topology.compile(), named=True, seed=seed, start_time=0)


def torment(simulation, chance, crashes, resizable=()):
    """Runs with checkpoints begun and abandoned, stops and crashes at random, then heals and runs to the end."""
    source = simulation.program.components["lines"].source
    unsent, source.items, source.is_closed = source.items, [], False
    for _ in range(crashes):
        for _ in range(chance.randint(0, 600)):
            # Input trickles in, so that barriers have tuples on both sides of them.
            if unsent and chance.random() < 0.05:
                source.items.append(unsent.pop(0))
                simulation.wake_spouts()
            if chance.random() < (0.002 if simulation.lifecycle.laggards else 0.1):
                simulation.hurry_lifecycle()
            simulation.step()
        if chance.random() < 0.2 and simulation.lifecycle.phase is Phase.RUNNING:
            simulation.drain()
        simulation.stop()
        components = dict(simulation.plan.components)
        for name in resizable:
            tasks = chance.randint(1, 5)
            components[name] = replace(components[name], tasks=tasks, executors=chance.randint(1, tasks))
        simulation.plan = replace(simulation.plan, components=components).resized(workers=chance.randint(1, 3))
        simulation.start()
    source.items += unsent
    source.is_closed = True
    simulation.run_to_end()


@pytest.mark.parametrize("seed", SEEDS)
def test_state_and_sinks_are_exactly_once(seed):
    chance, world = random.Random(seed), World(seed)
    lines = draw_lines(chance)
    topology = Topology("exact", workers=2)
    topology.spout("lines", ListSpout(lines, ("line", "words"), batch_size=2), parallelism=2, tasks=3)
    topology.bolt("split", Split(), parallelism=2, tasks=3).shuffle("lines")
    topology.bolt("hoard", Hoard(), parallelism=2).fields("split", "word")
    topology.bolt("columns", Columns(), parallelism=2).shuffle("split")
    topology.bolt("count", Count(), parallelism=2).fields("hoard", "word").fields("columns", "word")
    topology.bolt("sink", Sink(world), parallelism=2).shuffle("count")
    torment(start(topology, seed), chance, crashes=4, resizable=("split", "hoard", "count", "sink"))
    totals = Counter(word for _, words in lines for word in words)
    assert sorted(world.rows) == sorted((word, n + 1) for word, total in totals.items() for n in range(2 * total))


def tracked_topology(lines, world, failure_rate):
    spout = ListSpout(lines, ("line", "words"), tracked=True, batch_size=2)
    topology = Topology("tracked", workers=2, max_pending=world.random.choice([1, 5, None]))
    topology.spout("lines", spout, parallelism=2)
    topology.bolt("split", Split(), parallelism=2).shuffle("lines")
    topology.bolt("hoard", Hoard(), parallelism=2).fields("split", "word")
    topology.bolt("columns", Columns(), parallelism=2).shuffle("hoard")
    topology.bolt("flaky", Flaky(world, failure_rate), parallelism=2).shuffle("columns").shuffle("split")
    return topology, spout.source


@pytest.mark.parametrize("seed", SEEDS)
def test_no_id_is_acked_before_its_whole_tree_is_done(seed):
    chance, world = random.Random(seed), World(seed)
    lines = draw_lines(chance)
    topology, source = tracked_topology(lines, world, failure_rate=0)
    simulation = start(topology, seed)
    while simulation.lifecycle.phase is not Phase.OVER:
        if not simulation.step():
            simulation.advance(1)
        assert all(world.seen[line, word] == 2 for line in source.acked for word in lines[line][1])
    assert (sorted(source.acked), source.failed) == ([line for line, _ in lines], [])


@pytest.mark.parametrize("seed", SEEDS)
def test_tracked_tuples_arrive_at_least_once_through_failures_and_crashes(seed):
    chance, world = random.Random(seed), World(seed)
    lines = draw_lines(chance)
    topology, source = tracked_topology(lines, world, failure_rate=0.02)
    torment(start(topology, seed), chance, crashes=3, resizable=("hoard", "flaky"))
    assert set(source.acked) == {line for line, _ in lines}
    assert all(world.seen[line, word] >= 2 for line, words in lines for word in words)
