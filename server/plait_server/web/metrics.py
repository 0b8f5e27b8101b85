"""The plain counters of the server and the engine, handed to prometheus-client at a scrape."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector
from starlette.responses import Response

import plait
from plait_server.repository import Repository
from plait_server.statistics import BUCKET_SECONDS

_BOUNDS = [*map(str, BUCKET_SECONDS), "+Inf"]
_DURATIONS = {
    "request": "Time from a request's headers to its encoded reply",
    "queue": "Time that a run waited for a worker",
    "run": "Time that a run took",
}
_CACHE_FIGURES = (
    (CounterMetricFamily, "hits", "Look-ups answered from memory"),
    (CounterMetricFamily, "misses", "Look-ups not answered from memory"),
    (CounterMetricFamily, "disk_hits", "Entries read from disk"),
    (CounterMetricFamily, "created", "Entries made anew"),
    (CounterMetricFamily, "evictions", "Entries dropped to stay within the limit"),
    (GaugeMetricFamily, "entries", "Entries in memory"),
    (GaugeMetricFamily, "bytes", "Size of the entries in memory"),
)


@dataclass(eq=False)
class _Snapshot(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


async def scrape(repository: Repository) -> Response:
    engine = await asyncio.to_thread(list, _engine_metrics())  # it reads the disk
    registry = CollectorRegistry()
    registry.register(_Snapshot([*_request_metrics(repository), *engine]))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _request_metrics(repository: Repository) -> Iterator[Metric]:
    requests = CounterMetricFamily(
        "plait_requests", "Infer requests answered, by HTTP status", labels=["model", "status"]
    )
    in_flight = GaugeMetricFamily(
        "plait_requests_in_flight", "Infer requests being answered", labels=["model"]
    )
    for model in repository:
        in_flight.add_metric([model.name], model.statistics.in_flight)
        for status, count in sorted(model.statistics.statuses.items()):
            requests.add_metric([model.name, str(status)], count)
    yield requests
    yield in_flight

    for stage, meaning in _DURATIONS.items():
        histogram = HistogramMetricFamily(f"plait_{stage}_seconds", meaning, labels=["model"])
        for model in repository:
            durations = getattr(model.statistics, stage)
            buckets = list(zip(_BOUNDS, accumulate(durations.counts), strict=True))
            histogram.add_metric([model.name], buckets, durations.total_ns / 1e9)
        yield histogram


def _engine_metrics() -> Iterator[Metric]:
    caches = plait.cache_stats()
    for kind, figure, meaning in _CACHE_FIGURES:
        family = kind(f"plait_cache_{figure}", meaning, labels=["cache"])
        for cache, stats in caches.items():
            family.add_metric([cache], getattr(stats, figure))
        yield family
    yield CounterMetricFamily("plait_kernel_compiles", "Kernels compiled", caches["kernel"].created)
    yield GaugeMetricFamily(
        "plait_disk_cache_bytes", "Size of the cache folder", plait.disk_cache_bytes()
    )
