"""Wiring mistakes are refused before anything runs, with the likely fix."""

import pickle
import threading

import pytest

import waterspout
from waterspout import Bolt, Spout, Topology, TopologyError, WaterspoutError
from waterspout.model.tuples import Meta, tuple_type


class Words(Spout):
    outputs = {"default": ("word",), "errors": {"reason": str}}

    def next_tuple(self):
        self.done()


class Echo(Bolt):
    outputs = ("word",)

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def execute(self, tup):
        self.emit(tup.word)


class Yielding(Bolt):
    def execute(self, tup):
        yield tup


class Awaiting(Spout):
    async def next_tuple(self):
        pass


class Closing(Echo):
    def close(self):
        self.file.close()


class Initializing(Words):
    def initialize(self, conf, context):
        pass


def cycle(t):
    t.bolt("a", Echo()).shuffle("wordCountSpout").shuffle("b")
    t.bolt("b", Echo()).shuffle("a")


def half_direct(t):
    t.bolt("a", Echo()).direct("wordCountSpout")
    t.bolt("b", Echo()).shuffle("wordCountSpout")


def silent_source(t):
    t.bolt("a", Echo(outputs=())).shuffle("wordCountSpout")
    t.bolt("b", Echo()).shuffle("a")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.bolt("b", Echo()).shuffle("WordCountSpout"), "Did you mean 'wordCountSpout'"),
        (lambda t: t.bolt("b", Echo()).shuffle("wordCountSpout", stream="error"), "Did you mean 'errors'"),
        (lambda t: t.bolt("b", Echo()).fields("wordCountSpout", "wrod"), "Did you mean 'word'"),
        (lambda t: t.bolt("b", Echo()).fields("wordCountSpout", ["word"]), "must name its key fields"),
        (lambda t: t.bolt("b", Echo()).shuffle("wordCountSpout").all("wordCountSpout"), "subscribes twice"),
        (lambda t: t.bolt("wordCountSpout", Echo()), "already a component"),
        (lambda t: t.bolt("b", Echo()), r"no input.*\.shuffle\('wordCountSpout'\)"),
        (lambda t: t.bolt("b", Echo(), parallelism=0), "parallelism of 'b' must be a whole number from 1"),
        (lambda t: t.bolt("b", Echo(), tasks=5000), "from 1 to 1,024"),
        (lambda t: t.bolt("b", Echo(lock=threading.Lock())), "because of self.lock.*in `open` or `prepare`"),
        (lambda t: t.bolt("b", Echo), r"Call it: Echo\(\)"),
        (lambda t: t.bolt("b", Words()), "topology.spout"),
        (lambda t: t.bolt("b", Bolt()), "no `execute` method"),
        (lambda t: t.bolt("b", Yielding()), "Call self.emit"),
        (lambda t: t.spout("b", Awaiting()), "Make it a plain method"),
        (lambda t: t.bolt("b", Closing()), "`close` of 'b' would never run: a Bolt's hook is called `cleanup`"),
        (lambda t: t.spout("b", Initializing()), "a Spout's hook is called `open`"),
        (lambda t: t.bolt("b", Echo(outputs="word")).shuffle("wordCountSpout"), "Add a comma"),
        (lambda t: t.bolt("b", Echo(on_error="ignore")).shuffle("wordCountSpout"), "'stop' or 'skip'"),
        (lambda t: t.bolt("b", Echo(event_time="time")).shuffle("wordCountSpout"), "reads event time from 'time'"),
        (lambda t: Topology("t", workers=0), "workers must be"),
        (lambda t: Topology("t", worker_memory=512), "such as '512MB'"),
        (lambda t: Topology("t").compile(), "has no spout"),
        (cycle, "cycle: . -> . -> ."),
        (half_direct, "direct for only one"),
        (silent_source, "declares no outputs"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(mistake, message):
    topology = Topology("mistakes")
    topology.spout("wordCountSpout", Words())
    with pytest.raises(TopologyError, match=message):
        mistake(topology)
        topology.run()


def test_a_method_named_like_another_kinds_hook_is_allowed_if_it_is_called_or_borrowed():
    class Finishing(Closing):
        def finish(self):
            self.close()

    class Client:
        def open(self):
            pass

    class Connected(Client, Echo):
        pass

    class Lifecycle:
        def cleanup(self):
            self.close()

    class Mixed(Lifecycle, Closing):
        pass

    class Dispatching(Closing):
        def execute(self, tup):
            getattr(self, tup.word)()

    topology = Topology("helpers")
    topology.spout("words", Words())
    for kind in Finishing, Connected, Mixed, Dispatching:
        topology.bolt(kind.__name__, kind()).shuffle("words")
    assert len(topology.compile()[0].components) == 5


def test_a_call_before_the_run_says_when_it_is_possible():
    with pytest.raises(WaterspoutError, match="from `open` or `prepare` on"):
        Echo().emit("early")


def test_a_tuple_reads_by_name_key_position_and_unpacking():
    tup = tuple_type(("word", "count", "two words"), Meta("split", "default", 3))(("a", 2, None))
    word, count, _ = tup
    assert (tup.word, tup["word"], tup[0], word) == ("a",) * 4
    assert (tup.count, count, tup["two words"], tup[1:]) == (2, 2, None, (2, None))
    copy = pickle.loads(pickle.dumps(tup))
    assert (copy, copy.meta.component, copy.meta.task) == (tup, "split", 3)


def test_every_public_name_exists():
    from waterspout import bolts, connectors, control, testing

    for package in (waterspout, bolts, connectors, control, testing):
        assert all(getattr(package, name) is not None for name in package.__all__)
