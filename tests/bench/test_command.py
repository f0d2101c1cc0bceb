"""`python -m bench` on tiny inputs, with DuckDB as the only peer."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from bench.chart import draw
from bench.measure import ROOT


@pytest.mark.parametrize("job", ["pv-uv", "pv-uv-rows", "word-count-rows", "traffic", "tracked"])
def test_every_answer_is_right(job, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    results = tmp_path / "results.json"
    flags = ["--scale=0.0001", "--runs=1", "--peer=duckdb", f"--json={results}"]
    done = subprocess.run([sys.executable, "-m", "bench", job, *flags], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(results.read_text())["jobs"][job]
    assert {result["outcome"] for result in report["results"]} == {"right"}
    assert all(target["name"] in done.stdout for target in report["targets"])


def test_the_chart_has_a_bar_for_each_measured_rate(tmp_path):
    timed = [
        {"name": "Waterspout", "peer": None, "rate": 4e6, "wall_seconds": 1.5},
        {"name": "Flink", "peer": "flink", "rate": 1e6, "wall_seconds": 8.0},
        {"name": "Storm", "peer": "storm", "rate": None, "wall_seconds": None},
    ]
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    results.write_text(json.dumps({"machine": {"cores": 2}, "jobs": {"pv-uv": {"results": timed}}}))
    draw(results, chart)
    text = "".join(ElementTree.parse(chart).getroot().itertext())
    assert all(label in text for label in ("Waterspout", "4.00", "Flink", "8.0 s"))
    assert "Storm" not in text
