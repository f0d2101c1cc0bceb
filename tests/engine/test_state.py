"""Kept state: what survives, what it costs, and what is refused."""

from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waterspout import BatchBolt, Bolt, RunError, Spout, StateError, Topology, WaterspoutError
from waterspout.testing import BoltHarness, ListSpout, TopologyHarness


class Edit(Bolt):
    def execute(self, tup):
        if tup.action == "append":
            self.keyed.setdefault(tup.key, []).append(1)
        elif tup.action == "delete":
            self.keyed.pop(tup.key, None)
        else:
            for values in self.keyed.values():
                values.append(0)


EDITS = st.tuples(st.integers(0, 9), st.sampled_from(["append", "append", "delete"]))


@given(st.lists(EDITS | st.just("checkpoint") | st.integers(1, 6), max_size=60))
def test_keyed_state_survives_crashes_and_follows_its_keys(steps):
    topology = Topology("edits")
    topology.spout("edits", ListSpout([], ["key", "action"]))
    topology.bolt("edit", Edit(), parallelism=2).fields("edits", "key")
    run, expected = TopologyHarness(topology, {"edits": []}), {}
    for step in steps:
        if step == "checkpoint":
            run.checkpoint()
        elif isinstance(step, int):
            run.crash(tasks={"edit": step})
        else:
            run.feed("edits", [step])
            expected[step[0]] = [*expected.get(step[0], []), 1] if step[1] == "append" else []
    entries = [entry for bolt in run.instances("edit") for entry in bolt.keyed.items()]
    assert sorted(entries) == sorted((key, values) for key, values in expected.items() if values)


def test_a_change_in_place_under_another_key_is_kept_through_a_long_chain():
    edit = BoltHarness(Edit(), ["key", "action"], key="key")
    edit.feed((1, "append"), (2, "append"))
    for _ in range(70):
        edit.checkpoint()
        edit.feed((1, "touch all"))
    edit.checkpoint()
    edit.crash()
    assert edit.bolt.keyed == {1: [1] + [0] * 70, 2: [1] + [0] * 70}


@pytest.mark.parametrize("first_value", [lambda bolt: Counter(bolt.state), lambda bolt: Counter(), None])
def test_prepare_can_convert_restored_state_but_not_replace_it_unread(first_value):
    class Total(Bolt):
        def prepare(self):
            if first_value:
                self.state = first_value(self)

        def execute(self, tup):
            self.state["n"] = self.state.get("n", 0) + 1

    total = BoltHarness(Total(), ["word"])
    total.feed("a")
    total.checkpoint()
    if first_value and not first_value(total.bolt):
        with pytest.raises(RunError, match="would replace the state that was just restored"):
            total.crash()
        return
    for _ in range(2):
        total.crash()
        total.checkpoint()
    total.feed("b")
    assert total.bolt.state == {"n": 2}


def test_a_metric_needs_a_name_that_is_text():
    with pytest.raises(RunError, match=r"name must be text, not 7"):
        counting = BoltHarness(Count(), ["word"], key="word")
        counting.feed(7)
        counting.finish()


@pytest.mark.parametrize("base", [Bolt, BatchBolt])
def test_an_entry_can_be_created_only_under_the_inputs_key(base):
    class Stray(base):
        def execute(self, received):
            self.keyed["x", 1] = 1

    stray = BoltHarness(Stray(), ["b", "a"], key=["a", "b"])
    stray.feed((1, "x"), pl.DataFrame({"b": [1], "a": ["x"]}))
    with pytest.raises(RunError, match=r"can't get the new key \('x', 1\): it is keyed by \(a, b\)"):
        BoltHarness(Stray(), ["b", "a"], key=["a", "b"]).feed((2, "x"))


@pytest.mark.parametrize("expiry", [None, 10])
@pytest.mark.parametrize("key", ["value", ["value", "action"]])
@pytest.mark.parametrize("base", [Bolt, BatchBolt])
def test_nan_is_one_key(base, key, expiry):
    class Tally(base):
        keyed_expiry = expiry

        def execute(self, received):
            for value, action in received.rows() if base is BatchBolt else [received]:
                own = value if key == "value" else (value, action)
                self.keyed[own] = self.keyed.get(own, 0) + 1
                if self.keyed[own] == 4:
                    del self.keyed[own]

    tally = BoltHarness(Tally(), ["value", "action"], key=key)
    for expected in [1], [2], [3], [], [1]:
        tally.feed((float("nan"), "count"))
        tally.checkpoint()
        tally.crash()
        assert list(tally.bolt.keyed.values()) == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["add", "add", "delete"])) | st.none(), max_size=40))
def test_replaced_and_deleted_values_come_back_as_they_were(steps):
    class Replace(Bolt):
        def execute(self, tup):
            if tup.action == "add":
                self.keyed[tup.key] = self.keyed.get(tup.key, 0) + 1
            else:
                self.keyed.pop(tup.key, None)

    replace, expected = BoltHarness(Replace(), ["key", "action"], key="key"), {}
    for step in steps:
        if step is None:
            replace.checkpoint()
            replace.crash()
        else:
            replace.feed(step)
            expected[step[0]] = expected.get(step[0], 0) + 1 if step[1] == "add" else 0
        assert replace.bolt.keyed == {key: count for key, count in expected.items() if count}


@pytest.mark.parametrize("named", [True, False])
def test_entries_expire_after_their_last_change(named):
    class Recent(Bolt):
        outputs = ("key", "count")
        keyed_expiry = 10

        def execute(self, tup):
            self.keyed[tup.key] = self.keyed.get(tup.key, 0) + 1
            self.emit(tup.key, self.keyed[tup.key])

    recent = BoltHarness(Recent(), ["key"], key="key", named=named)
    recent.feed("a", "b")
    recent.advance(6)
    recent.feed("b")
    recent.checkpoint()
    if named:
        recent.crash()
    recent.advance(6)
    assert recent.feed("a", "b") == [("a", 1), ("b", 3)]
    recent.advance(11)
    recent.checkpoint()
    assert not recent.bolt.keyed


class Count(Bolt):
    def execute(self, tup):
        self.keyed[tup.word] = self.keyed.get(tup.word, 0) + 1

    def finish(self):
        for word, count in self.keyed.items():
            self.context.count(word, count)


def words(items, name="count", key="word", tasks=2, spout_tasks=1, bolt=None, workers=1):
    topology = Topology("words", workers=workers)
    topology.spout("words", ListSpout([(word, 0) for word in items], ["word", "other"]), tasks=spout_tasks)
    topology.bolt(name, bolt or Count(), tasks=tasks).fields("words", key)
    return topology


def checkpoint_files(home):
    return {path.name: path.stat().st_size for path in (home / "n" / "checkpoints").iterdir()}


def test_a_name_resumes_with_other_workers_and_tasks_and_prunes(home):
    assert words("aab").run("n").counters == {"a": 2, "b": 1}
    assert words("aabbc", tasks=5, workers=2).run("n").counters == {"a": 2, "b": 2, "c": 1}
    assert words("aabbc", tasks=1).run("n").counters == {"a": 2, "b": 2, "c": 1}
    assert len(checkpoint_files(home)) == 3
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_checkpoint_writes_what_changed(home):
    class Many(Count):
        def finish(self):
            pass

    many = [f"w{n}" for n in range(50_000)]
    words(many, bolt=Many()).run("n")
    before = checkpoint_files(home)
    words([*many, "w1", "w2"], bolt=Many()).run("n")
    written = sum(size for name, size in checkpoint_files(home).items() if name not in before)
    assert sum(before.values()) > 400_000 and 0 < written < 2000


def test_state_that_cannot_be_carried_over_is_refused_and_left_intact():
    words("aab").run("n")
    for topology, message in [
        (words("aab", name="tally"), "state of 'count'.*If it is now called 'tally'"),
        (words("aab", key="other"), r"keyed by \(word\), but it is now grouped by \(other\)"),
        (words("aab", spout_tasks=2), "tasks of 'words' each keep their own state.*Keep tasks=1"),
    ]:
        with pytest.raises(StateError, match=f"{message}.*waterspout forget n"):
            topology.run("n")
    assert words("aab").run("n").counters == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("prefix", "damage"), [("manifest", "flip"), ("piece", "cut"), ("piece", "remove"), ("manifest", "remove")]
)
def test_a_damaged_checkpoint_is_an_error_and_never_a_fresh_start(home, prefix, damage):
    words("aab").run("n")
    path = min((home / "n" / "checkpoints").glob(f"{prefix}*"))
    data = path.read_bytes()
    path.unlink()
    if damage != "remove":
        path.write_bytes(data[:5] if damage == "cut" else data[:-1] + b"!")
    for _ in range(2):
        with pytest.raises(WaterspoutError, match=r"damaged"):
            words("aab").run("n")


def test_stored_objects_meet_the_new_code_of_their_class(cli):
    app = """
        from waterspout import Bolt, Topology
        from waterspout.testing import ListSpout

        class Tally:
            total = 0

            def show(self):
                print("VERSION", self.total)

        class Sum(Bolt):
            def execute(self, tup):
                self.state.setdefault("tally", Tally()).total += tup.n

            def finish(self):
                self.state["tally"].show()

        topology = Topology("sum")
        topology.spout("numbers", ListSpout(range(COUNT), ["n"]))
        topology.bolt("sum", Sum()).shuffle("numbers")
    """
    for version, count, total in (("old", 4, 6), ("new", 5, 10)):
        cli.write("app.py", app.replace("VERSION", version).replace("COUNT", str(count)))
        assert cli("run", "app.py", "--name", "n").stdout == f"{version} {total}\n"


@pytest.mark.parametrize(
    ("change", "is_stray"),
    [
        (lambda bolt: setattr(bolt, "total", bolt.total + 1), True),
        (lambda bolt: bolt.nested["a"].append(1), True),
        (lambda bolt: setattr(bolt, "fresh", {1}), True),
        (lambda bolt: bolt.cache.update(a=1), False),
        (lambda bolt: bolt.buffer.append(1), False),
        (lambda bolt: bolt.alias.update(a=1), False),
        (lambda bolt: setattr(bolt, "total", 0), False),
    ],
)
def test_only_attributes_that_a_restart_would_lose_are_refused(change, is_stray):
    class Base(Bolt):
        transient = ("cache",)

    class Mutating(Base):
        transient = ()
        total = 0

        def prepare(self):
            self.nested, self.cache, self.buffer = {"a": []}, {}, []
            self.alias = self.state.setdefault("alias", {})

        def execute(self, tup):
            change(self)

        def flush(self):
            self.buffer.clear()

    harness = BoltHarness(Mutating(), ["n"])
    harness.feed(1)
    if is_stray:
        with pytest.raises(RunError, match=r"(?s)a restart would lose.*self\.state\[.*transient = "):
            harness.checkpoint()
    else:
        harness.checkpoint()
        assert harness.acked == [1]


@pytest.mark.parametrize(("is_live", "id", "refused"), [(False, None, True), (True, None, False), (False, 1, False)])
def test_a_spout_that_would_start_over_is_refused(is_live, id, refused):
    class Once(Spout):
        outputs = ("word",)
        live = is_live

        def next_tuple(self):
            self.emit("a", id=id)
            self.done()

    topology = Topology("over")
    topology.spout("once", Once())
    topology.bolt("count", Count()).fields("once", "word")
    if refused:
        with pytest.raises(WaterspoutError, match="'once' would start over after a restart, while 'count' keeps"):
            TopologyHarness(topology)
    else:
        assert TopologyHarness(topology).instances("count")[0].keyed == {"a": 1}


@pytest.mark.parametrize("base", [Bolt, BatchBolt])
def test_held_untracked_inputs_are_executed_again_by_the_task_that_owns_them(base):
    class Hold(base):
        outputs = ("key",)
        auto_ack = False

        def execute(self, received):
            for key in [received.key] if base is Bolt else received["key"]:
                self.keyed[key] = self.context.incarnation

    topology = Topology("hold")
    topology.spout("keys", ListSpout([], ["key"]))
    topology.bolt("hold", Hold(), tasks=2).fields("keys", "key")
    run = TopologyHarness(topology, {"keys": range(30)})
    run.checkpoint()
    run.crash(tasks={"hold": 3})
    assert sorted(entry for bolt in run.instances("hold") for entry in bolt.keyed.items()) == [
        (n, 2) for n in range(30)
    ]
