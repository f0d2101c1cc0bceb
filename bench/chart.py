"""Draw the rates in a results file: python -m bench.chart RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_PANELS = {
    "pv-uv": "Page views, visitors and depth",
    "word-count": "Word count",
    "traffic": "Access log report",
    "pv-uv-rows": "Page views, visitors and depth in row bolts",
    "word-count-rows": "Word count in row bolts",
}
# Mid tones on no background, which read on a light page and on a dark one.
_OURS, _PEER, _INK = "#2f81f7", "#8c959f", "#757e89"
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "svg.fonttype": "none",
    "text.color": _INK,
    "ytick.labelcolor": _INK,
    "svg.hashsalt": "same results, same file",
}


def draw(results: Path, chart: Path) -> None:
    report = json.loads(results.read_text())
    panels = {
        title: timed
        for job, title in _PANELS.items()
        if job in report["jobs"] and (timed := [result for result in report["jobs"][job]["results"] if result["rate"]])
    }
    if not panels:
        raise SystemExit(f"{results} has no rate to draw. Run one of: {', '.join(_PANELS)}")
    bars = [len(timed) for timed in panels.values()]
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8, 0.5 + 0.26 * sum(bars) + 0.42 * len(bars)), layout="constrained")
        figure.suptitle(f"Million lines a second after start-up, on {report['machine']['cores']} cores", size=12)
        column = figure.subplots(len(bars), squeeze=False, height_ratios=bars)[:, 0]
        for axes, (title, timed) in zip(column, panels.items(), strict=True):
            _draw_panel(axes, title, timed)
        figure.savefig(chart, transparent=True, metadata={"Date": None, "Creator": None})


def _draw_panel(axes: Axes, title: str, results: list[dict[str, Any]]) -> None:
    results = sorted(results, key=lambda result: result["rate"])
    bars = axes.barh(
        [result["name"] for result in results],
        [result["rate"] / 1e6 for result in results],
        color=[_PEER if result["peer"] else _OURS for result in results],
        height=0.7,
    )
    labels = [f"{result['rate'] / 1e6:.2f}  ({result['wall_seconds']:.1f} s in all)" for result in results]
    axes.bar_label(bars, labels, padding=4)
    axes.set_title(title, loc="left", weight="bold", size=10)
    axes.set(xticks=[], xlim=(0, results[-1]["rate"] / 1e6 * 1.3), ylim=(-0.5, len(results) - 0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(Path(sys.argv[1]), Path(sys.argv[2]))
