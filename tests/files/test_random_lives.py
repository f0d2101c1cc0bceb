"""Whatever happens to a folder of logs and to the spout that reads it, every line counts once."""

import os
import random
from collections import Counter
from pathlib import Path

import pytest

from tests.files.rig import PACKERS, Recorder, Rig, append, as_bytes, numbered


class Log:
    """A program that writes a log, and the logrotate that looks after it."""

    def __init__(self, name, header, draw):
        self.name, self.header, self.draw = name, header, draw
        self.written, self.rotated = [], []
        self._rest_of_line = b""
        self._begin()

    def write(self):
        data = self._rest_of_line + as_bytes(self._new_lines())
        cut = len(data) - self.draw.choice([0, 0, 1, 4])
        append(self.name, data[:cut])
        self._rest_of_line = data[cut:]

    def complete(self):
        append(self.name, self._rest_of_line)
        self._rest_of_line = b""

    def rename(self):
        self.complete()
        os.rename(self.name, self._make_room())
        yield
        if self.draw.random() < 0.5:
            append(self.rotated[0], as_bytes(self._new_lines()))
            yield
        yield from self._start_again()

    def copy_and_truncate(self):
        self.complete()
        copy, data = self._make_room(), Path(self.name).read_bytes()
        cut = self.draw.randrange(len(data))
        append(copy, data[:cut])
        yield
        append(copy, data[cut:])
        yield
        os.truncate(self.name, 0)
        yield from self._start_again()

    def compress(self):
        if plain := [index for index, path in enumerate(self.rotated) if path.split(".")[-1].isdigit()]:
            index, ending = self.draw.choice(plain), self.draw.choice(["gz", "gz", "zst", "bz2"])
            path = self.rotated[index]
            append(f"{path}.{ending}", PACKERS[ending](Path(path).read_bytes()))
            yield
            os.remove(path)
            self.rotated[index] += f".{ending}"

    def _start_again(self):
        append(self.name, b"")
        yield
        append(self.name, as_bytes(self.header))
        yield
        self.written += self.header
        append(self.name, as_bytes(self._new_lines()))

    def _begin(self):
        self.written += self.header
        append(self.name, as_bytes(self.header + self._new_lines()))

    def _new_lines(self):
        lines = numbered(
            self.name + "x" * self.draw.choice([0, 0, 9, 300]), self.draw.choice([1, 2, 25]), len(self.written)
        )
        lines += ["the same line"] * self.draw.choice([0, 0, 3])
        self.written += lines
        return lines

    def _make_room(self):
        for index in reversed(range(len(self.rotated))):
            path = self.rotated[index]
            self.rotated[index] = path.replace(f".log.{index + 1}", f".log.{index + 2}")
            os.rename(path, self.rotated[index])
        self.rotated.insert(0, f"{self.name}.1")
        return self.rotated[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 50))))
def test_every_line_counts_once(seed, small_stripes):
    draw = random.Random(seed)
    header = numbered("#header", draw.choice([0, 0, 1, 5, 100]))
    logs = [Log(name, header, draw) for name in ["a.log", "b.log"][: draw.randint(1, 2)]]
    spouts = [Recorder(*paths, follow=True) for paths in [["*.log*"], ["*.log"], [log.name for log in logs]]]
    rig = Rig(draw.choice(spouts), draw.randint(1, 4), batch_hint=lambda: draw.choice([1, 7, 1000]))
    rig.checkpoint()

    def let_tasks_look():
        for _ in range(draw.choice([0, 0, 1, 3, 20])):
            rig.seconds += 0.01
            draw.choice(rig.tasks).step()
        if draw.random() < 0.3:
            rig.seconds += 0.1
        if draw.random() < 0.2:
            rig.settle(draw.choice([0.2, 0.2, 60]))
        if draw.random() < 0.3:
            rig.checkpoint()
        if draw.random() < 0.15:
            rig.spout = draw.choice([rig.spout, *spouts])
            rig.crash(draw.choice([None, 1, 2, 3, 5]))

    for _ in range(25):
        log = draw.choice(logs)
        action = draw.choice([log.write] * 4 + [log.rename, log.copy_and_truncate, log.compress])
        for _ in action() or ():
            let_tasks_look()
        let_tasks_look()
    for log in logs:
        log.complete()

    expected, found = Counter(line for log in logs for line in log.written), Counter(rig.rest())
    assert (expected - found, found - expected) == ({}, {})
    assert rig.gauge("lag") == 0
    assert rig.rerun(tasks=draw.randint(1, 4)) == []
    rig.close()
