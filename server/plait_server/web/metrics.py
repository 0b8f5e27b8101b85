"""The plain counters of the server and the engine, handed to prometheus-client at a scrape."""

import asyncio
from collections.abc import Iterable, Iterator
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
from plait_server.figures import Counters
from plait_server.statistics import BUCKET_SECONDS, ModelStatistics

_BOUNDS = [*map(str, BUCKET_SECONDS), "+Inf"]
_DURATIONS = {
    "request": "Time from a request's headers to its encoded reply",
    "queue": "Time that a run waited for a worker",
    "run": "Time that a run took",
}
_GROUP_BOUNDS = (1, 2, 4, 8, 16, 32, 64)
_NOT_ADDED_UP = {"process_start_time_seconds", "process_max_fds"}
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


async def scrape(counters: Counters) -> Response:
    text = await asyncio.to_thread(_exposition, counters)  # it reads the disk
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _exposition(counters: Counters) -> bytes:
    metrics = [
        *_request_metrics(counters.models),
        *_group_metrics(counters.models),
        *_engine_metrics(counters.caches),
        *_process_metrics(counters.process_ids),
    ]
    registry = CollectorRegistry()
    registry.register(_Snapshot(metrics))
    return generate_latest(registry)


def _request_metrics(models: dict[str, ModelStatistics]) -> Iterator[Metric]:
    requests = CounterMetricFamily(
        "plait_requests", "Infer requests answered, by HTTP status", labels=["model", "status"]
    )
    in_flight = GaugeMetricFamily(
        "plait_requests_in_flight", "Infer requests being answered", labels=["model"]
    )
    for name, statistics in models.items():
        in_flight.add_metric([name], statistics.in_flight)
        for status, count in [(200, statistics.successes), *sorted(statistics.failures.items())]:
            requests.add_metric([name, str(status)], count)
    yield requests
    yield in_flight

    for stage, meaning in _DURATIONS.items():
        histogram = HistogramMetricFamily(f"plait_{stage}_seconds", meaning, labels=["model"])
        for name, statistics in models.items():
            durations = getattr(statistics, stage)
            buckets = list(zip(_BOUNDS, accumulate(durations.counts), strict=True))
            histogram.add_metric([name], buckets, durations.total_ns / 1e9)
        yield histogram


def _group_metrics(models: dict[str, ModelStatistics]) -> Iterator[Metric]:
    histogram = HistogramMetricFamily(
        "plait_group_size", "Requests that ran together in one execution", labels=["model"]
    )
    for name, statistics in models.items():
        executions = statistics.executions
        buckets = [
            (str(bound), sum(count for size, count in executions.items() if size <= bound))
            for bound in _GROUP_BOUNDS
        ]
        buckets.append(("+Inf", sum(executions.values())))
        histogram.add_metric([name], buckets, statistics.successes)
    yield histogram


def _process_metrics(process_ids: Iterable[int]) -> Iterator[Metric]:
    collectors = [ProcessCollector(pid=pid.__int__, registry=None) for pid in process_ids]
    found = filter(None, (list(collector.collect()) for collector in collectors))
    for families in zip(*found, strict=True):
        total = families[0]
        combine = min if total.name in _NOT_ADDED_UP else sum
        value = combine([family.samples[0].value for family in families])
        total.samples = [total.samples[0]._replace(value=value)]
        yield total


def _engine_metrics(caches: dict[str, plait.CacheStats]) -> Iterator[Metric]:
    for kind, figure, meaning in _CACHE_FIGURES:
        family = kind(f"plait_cache_{figure}", meaning, labels=["cache"])
        for cache, stats in caches.items():
            family.add_metric([cache], getattr(stats, figure))
        yield family
    yield CounterMetricFamily("plait_kernel_compiles", "Kernels compiled", caches["kernel"].created)
    yield GaugeMetricFamily(
        "plait_disk_cache_bytes", "Size of the cache folder", plait.disk_cache_bytes()
    )
