"""`/metrics`: every topology's status in Prometheus' text format."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from waterspout.control.terminal import encodable
from waterspout.web.topologies import statuses

_STATUSES = ("active", "inactive", "rebalancing", "recovering", "finished", "killed", "failed")
_COUNTS = {
    "emitted": "Tuples emitted.",
    "transferred": "Tuples delivered to subscribers.",
    "executed": "Tuples executed.",
    "acked": "Tuples acked.",
    "failed": "Tuples failed.",
}
_LEVELS = {
    "capacity": "The share of the last 10 s that the busiest executor spent in hooks.",
    "queue_fill": "How full the fullest input queue is, from 0 to 1.",
    "lag": "How far a spout is behind its source, in the source's own unit.",
}
_LATENCIES = {
    "execute": "Time in execute, per tuple.",
    "process": "Time from a tuple's arrival to its ack.",
    "complete": "Time from a spout's emit until the whole tree is acked.",
}
_QUANTILES = {"median": "0.5", "p99": "0.99"}
_CHECKPOINT = {
    "age_seconds": "Time since the last checkpoint.",
    "size_bytes": "The size of the kept state.",
    "duration_seconds": "How long the last checkpoint took.",
}


def scrape(request: Request) -> Response:
    return Response(generate_latest(_Families(statuses())), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Families(Collector):
    """Names that users choose go into labels, where any text is safe."""

    def __init__(self, topologies: Iterable[dict[str, Any]]) -> None:
        self._families: dict[str, Metric] = {}
        for status in topologies:
            self._add_topology(status, {"topology": status["name"]})

    def collect(self) -> Iterator[Metric]:
        yield from self._families.values()

    def _add_topology(self, status: dict[str, Any], labels: dict[str, Any]) -> None:
        for word in _STATUSES:
            is_current = status["status"] == word
            self._add("status", "1 for the topology's present status.", labels | {"status": word}, is_current)
        self._add("restarts_total", "Recoveries since the start.", labels, status["restarts"])
        self._add("dead_letters_total", "Tuples set aside.", labels, status["dead_letters"])
        for name, meaning in _CHECKPOINT.items():
            self._add(f"checkpoint_{name}", meaning, labels, (status["checkpoint"] or {}).get(name))
        self._add("workers", "Running workers.", labels, len(status["workers"]))
        # The figures of a stopped topology are its last ones, and would pass for live.
        if not status["workers"]:
            return
        for worker in status["workers"]:
            place = labels | {"worker": worker["index"]}
            self._add("worker_memory_bytes", "Resident memory.", place, worker["memory_bytes"])
        for edge in status["edges"]:
            ends = labels | {name: edge[name] for name in ("source", "stream", "target")}
            self._add("edge_transferred_total", _COUNTS["transferred"], ends, edge["transferred"])
        for component in status["components"]:
            self._add_component(component, labels | {"component": component["name"]})

    def _add_component(self, component: dict[str, Any], labels: dict[str, Any]) -> None:
        self._add("component_executors", "Threads.", labels, component["executors"])
        self._add("component_tasks", "Instances.", labels, component["tasks"])
        errors = [error["time"] for error in component["last_errors"] if error["level"] != "WARNING"]
        self._add("component_last_error_timestamp_seconds", "The newest error.", labels, max(errors, default=None))
        self._add_measures("component", component, labels)
        for executor in component["by_executor"]:
            self._add_measures("executor", executor, labels | {"executor": executor["id"]})

    def _add_measures(self, level: str, measures: dict[str, Any], labels: dict[str, Any]) -> None:
        for name, meaning in _COUNTS.items():
            self._add(f"{level}_{name}_total", meaning, labels, measures[name])
        for name, meaning in _LEVELS.items():
            self._add(f"{level}_{name}", meaning, labels, measures[name])
        for kind, meaning in _LATENCIES.items():
            for name, seconds in (measures["latency"][kind] or {}).items():
                self._add(f"{level}_{kind}_latency_seconds", meaning, labels | {"quantile": _QUANTILES[name]}, seconds)
        for name, value in measures["counters"].items():
            self._add(f"{level}_user_total", "What context.count added up.", labels | {"name": name}, value)
        for name, value in measures["gauges"].items():
            self._add(f"{level}_user_value", "What context.gauge set.", labels | {"name": name}, value)

    def _add(self, name: str, meaning: str, labels: Mapping[str, Any], value: float | None) -> None:
        if value is None:
            return
        name = f"waterspout_{name}"
        if name not in self._families:
            kind = "counter" if name.endswith("_total") else "summary" if "quantile" in labels else "gauge"
            self._families[name] = Metric(name.removesuffix("_total"), meaning, kind)
        texts = {key: encodable(str(label), "utf-8") for key, label in labels.items()}
        self._families[name].add_sample(name, texts, value)
