"""The benchmark jobs on Bytewax: bytewax_jobs.py pvuv|wordcount rows|batches FILE.

`rows` is the obvious code, a record at a time. `batches` is the fastest form found.
"""

import sys
from collections import Counter, defaultdict

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.run import cli_main

latest = {}


class Latest(DynamicSink, StatelessSinkPartition):
    def build(self, *_):
        return self

    def write_batch(self, items):
        latest.update(items)


def count(total, _):
    total = (total or 0) + 1
    return total, total


def add_day(day, change):
    day = change if day is None else (day[0] + change[0], day[1] + change[1], max(day[2], change[2]))
    return day, day


def pvuv_rows(lines):
    def keyed(line):
        _, session, time = line.split("\t")
        return time[:10] + session, 1

    depths = op.stateful_map("depth", op.map("key", lines, keyed), count)
    changes = op.map("change", depths, lambda item: (item[0][:10], (1, int(item[1] == 1), item[1])))
    return op.stateful_map("day", changes, add_day)


def pvuv_batches(lines):
    def by_day(batch):
        days = defaultdict(list)
        for line in batch:
            _, session, time = line.split("\t")
            days[time[:10]].append(session)
        return days.items()

    def update(depths, sessions):
        depths = depths or Counter()
        before = len(depths)
        depths.update(sessions)
        return depths, (len(sessions), len(depths) - before, max(map(depths.__getitem__, sessions)))

    changes = op.stateful_map("depth", op.flat_map_batch("by_day", lines, by_day), update)
    return op.stateful_map("day", changes, add_day)


def wordcount_rows(lines):
    return op.stateful_map("count", op.flat_map("split", lines, lambda line: [(w, 1) for w in line.split()]), count)


def wordcount_batches(lines):
    def update(totals, counts):
        totals = totals or {}
        changed = {word: totals.get(word, 0) + seen for word, seen in counts.items()}
        totals.update(changed)
        return totals, changed

    counts = op.flat_map_batch("split", lines, lambda batch: [("all", Counter(" ".join(batch).split()))])
    return op.flat_map("changed", op.stateful_map("count", counts, update), lambda item: item[1].items())


JOBS = {
    ("pvuv", "rows"): (pvuv_rows, 1_000),
    ("pvuv", "batches"): (pvuv_batches, 10_000),
    ("wordcount", "rows"): (wordcount_rows, 1_000),
    ("wordcount", "batches"): (wordcount_batches, 100_000),
}

if __name__ == "__main__":
    job, form, path = sys.argv[1:]
    build, batch_size = JOBS[job, form]
    flow = Dataflow("job")
    op.output("out", build(op.input("in", flow, FileSource(path, batch_size=batch_size))), Latest())
    cli_main(flow)
    spell = str if job == "wordcount" else lambda day: " ".join(map(str, day))
    sys.stdout.write("".join(f"{key} {spell(value)}\n" for key, value in latest.items()))
