import shutil
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.support import EXAMPLES, is_alive, require, wait_for
from waterspout import Bolt, RunError, Topology
from waterspout.bolts import ShellBolt, ShellSpout
from waterspout.testing import BoltHarness, ListSpout

PYSTORM = [sys.executable, str(Path(__file__).with_name("on_pystorm.py"))]
HANDSHAKE = "import sys, time\nwhile input() != 'end': pass\nprint('{\"pid\": 1}\\nend', flush=True)\n"


class Tally(Bolt):
    def execute(self, tup):
        self.context.count(str(tup[0]))


def test_a_pystorm_spout_and_bolt_run_unchanged(capsys):
    sentences = [f"line {n} é" for n in range(200)] + ["fail once"]
    topology = Topology("pystorm", workers=2, config={"sentences": sentences})
    topology.spout("sentences", ShellSpout([*PYSTORM, "Sentences"], ["sentence"]))
    topology.bolt("split", ShellBolt([*PYSTORM, "Split"], outputs=["word"])).shuffle("sentences")
    topology.bolt("tally", Tally(), parallelism=2).fields("split", "word")
    assert topology.run("n").counters == {**Counter(" ".join(sentences).split()), "sentences": 201}
    assert "sent to [2]" in capsys.readouterr().err


def test_ticks_and_direct_emits_reach_a_batching_bolt_and_its_last_batch_is_awaited():
    class Sum(Bolt):
        def execute(self, tup):
            self.context.count(f"task {self.context.task}", tup.total)

    topology = Topology("batches", config={"target": 4})
    topology.spout("numbers", ListSpout(range(100), ["n"]))
    batches = ShellBolt([*PYSTORM, "Batches"], {"sums": ["total"]}, tick_seconds=0.05)
    topology.bolt("batches", batches).shuffle("numbers")
    topology.bolt("sum", Sum(), tasks=2).direct("batches", stream="sums")
    assert topology.run().counters == {"task 4": 4950}


def test_a_node_script_anchors_and_acks():
    require(shutil.which("node"), "Node.js is not installed")
    with BoltHarness(ShellBolt(["node", EXAMPLES / "multilang" / "split.js"], ["word"]), ["line"]) as split:
        split.feed("a b", "c")
        split.finish()
        assert (split.emitted(), split.acked) == ([("a",), ("b",), ("c",)], ["a b", "c"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "Can't start `no-such-program`"),
        ([*PYSTORM, "Broken"], "(?s)exited with code 1.*last error that it reported.*KeyError: 'no such thing'"),
        ([sys.executable, "-c", "import nothing_here"], "(?s)exited with code 1. Its stderr ends with:.*nothing_here"),
        ([sys.executable, "-c", HANDSHAKE + "print('Loading', flush=True); time.sleep(600)"], "printed 'Loading"),
        ([sys.executable, "-c", HANDSHAKE + "print('{}\\nend', flush=True); time.sleep(600)"], "no command"),
        (
            ["sh", "-c", "echo stuck >&2; printf '{\"pid\": 1}\\nend\\n'; exec sleep 600"],
            "(?s)didn't answer a heartbeat within 2 s. Its stderr ends with:\n    stuck",
        ),
    ],
)
def test_a_child_that_dies_hangs_or_prints_junk_is_a_clear_error(command, message):
    topology = Topology("bad child")
    topology.spout("numbers", ListSpout(range(500), ["n"]))
    topology.bolt("child", ShellBolt(command, timeout=2 if "sh" in command else 60)).shuffle("numbers")
    before = set(psutil.Process().children())
    with pytest.raises(RunError, match=message):
        topology.run()
    assert set(psutil.Process().children()) <= before


def test_a_value_that_json_cannot_hold_is_named():
    topology = Topology("bytes")
    topology.spout("values", ListSpout([b"raw"], ["value"]))
    topology.bolt("child", ShellBolt([*PYSTORM, "Broken"])).shuffle("values")
    with pytest.raises(RunError, match=r"(?s)value=b'raw'.*only be sent what JSON can hold"):
        topology.run()


def test_a_hung_child_does_not_outlive_a_killed_run(cli):
    app = """
        from waterspout import Topology
        from waterspout.bolts import ShellSpout

        topology = Topology("hung", message_timeout=600)
        topology.spout("hung", ShellSpout("sleep 600", ["n"]))
    """
    run = cli.start("run", cli.write("app.py", app), "--name", "n")
    parent = psutil.Process(run.pid)
    (child,) = run.until(lambda: [one for one in parent.children(recursive=True) if one.name() == "sleep"])
    run.kill()
    wait_for(lambda: not is_alive(child.pid))
