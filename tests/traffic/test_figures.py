"""The topology on parsed hits, against the plain computation: in any order, batches, tasks and crashes."""

import random
import time
from dataclasses import replace
from datetime import date
from unittest.mock import patch

import polars as pl
import pytest

from tests.traffic.logs import DAY, MIDNIGHT, hit
from tests.traffic.reference import AGENTS, CHROME, comparable, expected
from waterspout import Spout, WaterspoutError
from waterspout.testing import ListSpout, TopologyHarness
from waterspout.traffic.counting import counter
from waterspout.traffic.formats import HIT_FIELDS, OUTPUTS
from waterspout.traffic.results import Results, database_in
from waterspout.traffic.rules import Rules
from waterspout.traffic.running import settled_rules
from waterspout.traffic.topology import Classify, Count, Job, Sum, traffic_topology

SITES = ["a.example", "www.b.example"]
TARGETS = ["/", "/?q=a+b", "/blog", "/blog?x=1&q=%C3%A9", "/about?qq=1", "/é", "/app.css?v=2", "/LOGO.PNG", ""]
REFERRERS = ["", "https://a.example/", "https://B.example:8443/x", "http://www.search.example/?q=1", "junk"]


def random_hits(rng):
    """Few visitors and coarse times, so that gaps of exactly 30 minutes, ties and joined visits are common."""
    sites = rng.choice([[None], SITES[:1], SITES, [None, *SITES]])
    days = rng.choice([[0], [0, 1, 2], [-400, 0, 27_000]])
    tracking_share, steps = rng.choice([0, 0, 0.3, 1]), rng.choice([8, 30, 96])
    hits = []
    for _ in range(rng.choice([1, 30, 400])):
        second = rng.choice(days) * DAY + rng.randrange(steps) * 900 + rng.choice([0, 0, 1])
        place = {"site": rng.choice(sites), "offset": rng.choice([0, 0, 0, 3600, -19_800])}
        if rng.random() < tracking_share:
            missing = dict.fromkeys(["client", "agent", "method", "target", "status"])
            hits.append(hit(second, tracking=True, visitor=rng.choice([None, *"stuvw"]), **place, **missing))
        else:
            request = {"method": rng.choice(["GET"] * 8 + ["POST", ""]), "target": rng.choice(TARGETS)}
            request |= {"status": rng.choice([200] * 6 + [204, 304, 301, 404, 0]), "referrer": rng.choice(REFERRERS)}
            agent = rng.choice([*AGENTS, None, CHROME, CHROME])
            hits.append(hit(second, client=f"192.0.2.{rng.randrange(3)}", agent=agent, **place, **request))
    return hits


class Run:
    def __init__(self, folder, job=None, *, counters=2, named=True, **options):
        job = replace(job or Job(), scratch=folder)
        topology = traffic_topology({"logs": ListSpout([], OUTPUTS)}, job, counters=counters)
        self.harness = TopologyHarness(topology, {"logs": []}, named=named, **options)
        self.results = Results(database_in(folder))

    def feed(self, hits):
        self.harness.feed("logs", [pl.DataFrame(hits, schema=HIT_FIELDS)])

    def crash_before_commit(self):
        with patch.object(Sum, "commit"), patch.object(Count, "commit"):
            self.harness.checkpoint()
        self.harness.crash()

    def commit(self, hits):
        self.feed(hits)
        self.harness.checkpoint()
        return self.results.report(top=10_000)


@pytest.mark.parametrize("seed", range(30))
def test_every_figure_is_exact(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    hits, rules, named = random_hits(rng), Rules(all=rng.random() < 0.3, param="q"), rng.random() < 0.8
    monkeypatch.setattr(Classify, "most_rows", rng.choice([1, 50, 1000]))
    monkeypatch.setattr(Count, "most_rows", rng.choice([1, 50, 1000]))
    monkeypatch.setattr(counter, "_LEAST_ROWS", rng.choice([1, 20, 1000]))
    run = Run(tmp_path, Job(rules), counters=rng.randint(1, 3), named=named, seed=seed)
    with run.harness as harness:
        waiting = list(hits)
        while waiting:
            size = rng.randint(1, len(hits) // 3 + 1)
            run.feed(waiting[:size])
            del waiting[:size]
            if rng.random() < 0.5:
                harness.checkpoint()
            elif named and rng.random() < 0.3:
                run.crash_before_commit()
            if named and rng.random() < 0.3:
                harness.crash({"count": rng.randint(1, 4)} if rng.random() < 0.5 else None)
        harness.finish()
    for site in [None, *SITES]:
        report = run.results.report(site=site, top=10_000)
        assert comparable(report) == expected(hits, site=site, count_all=rules.all, param="q")


def test_a_temporary_run_commits_counts_together_with_their_names(tmp_path, monkeypatch):
    """Barriers come often, and `count` lags behind `classify`."""
    monkeypatch.setattr(Classify, "most_rows", 1)
    monkeypatch.setattr(Count, "most_rows", 1)
    monkeypatch.setattr("waterspout.traffic.topology._CHECKPOINT_SECONDS", 0.01)
    count = counter.Counter.count
    monkeypatch.setattr(counter.Counter, "count", lambda *arguments: time.sleep(0.02) or count(*arguments))
    hits = [hit(number, target=f"/{number}") for number in range(100)]

    class Hits(Spout):
        outputs = OUTPUTS

        def next_tuple(self):
            for one in hits[self.context.task_index :: self.context.task_count]:
                self.emit_batch(pl.DataFrame([one], schema=HIT_FIELDS))
                time.sleep(0.004)
                yield
            self.done()

    traffic_topology({"logs": Hits()}, Job(scratch=tmp_path)).run()
    assert comparable(Results(database_in(tmp_path)).report(top=1000)) == expected(hits)


def test_a_late_view_joins_two_visits(tmp_path):
    run = Run(tmp_path)
    with run.harness:
        apart = run.commit([hit(0, target="/in"), hit(3600, target="/out")])
        joined = run.commit([hit(1800, target="/between")])
    assert (apart["totals"]["visits"], apart["totals"]["bounce_rate"], len(apart["exit_pages"])) == (2, 1, 2)
    assert [joined["totals"][name] for name in ("visits", "bounces", "mean_visit_seconds")] == [1, 0, 3600]
    assert joined["entry_pages"] == [{"path": "/in", "visits": 1, "uv": 1}]
    assert joined["exit_pages"] == [{"path": "/out", "visits": 1, "uv": 1}]
    assert joined["depths"] == [{"depth": 3, "uv": 1}]


@pytest.mark.parametrize("seed", range(5))
def test_the_long_tail_is_one_row_and_listed_pages_stay_exact(seed, tmp_path):
    rng = random.Random(seed)
    paths = [f"/once/{number}" for number in range(60)] + [f"/few/{number % 10}" for number in range(40)]
    rng.shuffle(paths)
    paths += ["/late"] * 12
    hits = [hit(rng.randrange(DAY), target=path, client=f"192.0.2.{rng.randrange(9)}") for path in paths]
    run = Run(tmp_path, Job(most_listed=5))
    with run.harness:
        for start in range(0, len(hits), 7):
            report = run.commit(hits[start : start + 7])
            if rng.random() < 0.2:
                run.harness.crash()
    found, truth = comparable(report), expected(hits)
    assert len(found["pages"]) == 5 + len(["/late", "(other)"])
    assert found["pages"]["/late"][0] == 12
    for panel in ("pages", "entry_pages", "exit_pages"):
        other = found[panel].pop("(other)")
        assert found[panel] == {path: truth[panel][path] for path in truth[panel] if path in found["pages"]}
        rest = [figures for path, figures in truth[panel].items() if path not in found["pages"]]
        assert other == tuple(map(sum, zip(*rest, strict=True)))
    assert any("(other)" in note for note in report["notes"])


def test_the_busiest_visitors_are_exact_though_few_are_kept(tmp_path):
    rng = random.Random(1)
    hits = [hit(rng.randrange(DAY), visitor=f"user{views}") for views in range(1, 21) for _ in range(views)]
    rng.shuffle(hits)
    run = Run(tmp_path, Job(busiest_count=3), named=False)
    with run.harness:
        for start in range(0, len(hits), 25):
            report = run.commit(hits[start : start + 25])
    assert [(row["visitor"], row["pv"]) for row in report["visitors"]] == [
        ("user20", 20),
        ("user19", 19),
        ("user18", 18),
    ]


def test_recent_visitors_are_those_of_the_last_five_minutes(tmp_path):
    now = int(time.time())
    # Visitors are distinct within a day, so the log's clock is set to noon.
    offset = DAY // 2 - now % DAY

    def seen(seconds_ago, visitor, site=SITES[0]):
        return hit(now + offset - seconds_ago - MIDNIGHT, offset=offset, visitor=visitor, site=site)

    run = Run(tmp_path, start_time=now)
    with run.harness:
        run.commit([seen(400, "gone"), seen(400, "back"), seen(60, "here"), seen(-75 * 365 * DAY, "from 2099")])
        assert run.results.recent_visitors() == 1
        run.commit([seen(5, "back"), seen(1, "here"), seen(2, "here", SITES[1])])
    assert [run.results.recent_visitors(site) for site in (None, *SITES)] == [2, 2, 1]


def test_history_costs_few_files_and_a_quiet_checkpoint_none(tmp_path):
    run = Run(tmp_path, counters=1)
    with run.harness:
        for number in range(32):
            run.commit([hit(number, client=f"192.0.2.{number}")])
            if number % 10 == 0:
                run.feed([hit(number)] * 3)
                run.harness.crash()
        run.harness.checkpoint()
        files, commits = sorted((tmp_path / "days").iterdir()), run.results.overview()["commits"]
        run.harness.checkpoint()
    assert len(files) <= 3 * 5
    assert (sorted((tmp_path / "days").iterdir()), run.results.overview()["commits"]) == (files, commits)


def test_match_exclude_and_own_hosts(tmp_path):
    rules = Rules(match=("^/blog", "[?&]id=7"), exclude=(r"\.php$",), own_host=("Own.example",))
    targets = ["/blog/a", "/blog/b.php?x=1", "/shop?id=7", "/shop", "/x/blog"]
    hits = [hit(target=target, referrer="https://www.own.example/") for target in targets]
    run = Run(tmp_path, Job(rules))
    with run.harness:
        report = run.commit([*hits, hit(target="/blog/a", referrer="https://else.example/")])
        assert run.commit([hit(target="/none")])["lines"] == {"read": 7, "counted": 3, "filtered": 4, "rejected": 0}
    assert [(row["path"], row["pv"]) for row in report["pages"]] == [("/blog/a", 2), ("/shop", 1)]
    assert report["referrers"] == [{"name": "else.example", "pv": 1, "uv": 1}]
    assert report["statuses"] == [{"status": 200, "hits": 3}]


def test_ranges_months_and_a_line_from_2099(tmp_path):
    days = [-12, -11, -2, 0, 0, 1, (date(2099, 1, 1) - date(2024, 5, 10)).days]
    run = Run(tmp_path)
    with run.harness:
        everything = run.commit([hit(day * DAY, target="/é" * 900) for day in days])
    assert [(row["month"], row["pv"], row["uv"]) for row in everything["months"]] == [
        ("2024-04", 2, 2),
        ("2024-05", 4, 3),
        ("2099-01", 1, 1),
    ]
    assert run.results.overview()["last_date"] == "2024-05-11"
    report = run.results.report(date(2024, 5, 10), date(2024, 5, 11))
    assert (report["totals"]["pv"], report["totals"]["uv"], report["totals"]["max_depth"]) == (3, 2, 2)
    assert [report["previous"][key] for key in ("since", "until", "pv")] == ["2024-05-08", "2024-05-09", 1]
    assert run.results.report(date(2024, 5, 10))["previous"] == report["previous"]
    assert run.results.report(date.min)["previous"] is None
    assert report["pages"] == [{"path": "/é" * 500, "pv": 3, "uv": 2}]
    history = run.results.page_history("/é" * 500, until=date(2024, 5, 10), since=date(2024, 5, 1))
    assert [(row["date"], row["pv"]) for row in history] == [("2024-05-08", 1), ("2024-05-10", 2)]


def test_rules_bind_from_the_first_checkpoint_on(tmp_path):
    run = Run(tmp_path, Job(Rules(all=True)), start_time=MIDNIGHT)
    with run.harness, patch.object(Sum, "commit"):
        assert settled_rules(run.results, None, {}, may_change=False) == Rules()
        assert run.commit([hit()])["lines"]["read"] == 0
        assert settled_rules(run.results, None, {}, may_change=False) == Rules(all=True)
        with pytest.raises(WaterspoutError, match="--change-rules"):
            settled_rules(run.results, None, {"tz": "UTC"}, may_change=False)
