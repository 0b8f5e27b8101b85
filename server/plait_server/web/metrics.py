"""The plain counters of the server and the engine, handed to prometheus-client at a scrape."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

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

from plait_server.figures import Counters
from plait_server.statistics import BUCKET_SECONDS, ModelStatistics
from plait_server.web.context import Context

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
_DEVICE_FIGURES = (
    (GaugeMetricFamily, "streams", "Streams that exist"),
    (GaugeMetricFamily, "streams_in_use", "Streams that a run holds"),
    (GaugeMetricFamily, "graphs", "Captured graphs that are kept"),
    (GaugeMetricFamily, "memory_bytes", "Device memory that Plait holds"),
    (GaugeMetricFamily, "pinned_bytes", "Pinned host memory that Plait holds"),
    (GaugeMetricFamily, "total_memory_bytes", "Memory that the device has"),
    (CounterMetricFamily, "captures", "Graphs captured"),
    (CounterMetricFamily, "replays", "Graphs replayed"),
    (CounterMetricFamily, "fallbacks", "Runs launched without a graph, after a capture failed"),
    (CounterMetricFamily, "busy_seconds", "Time that runs took on the device"),
)


@dataclass(eq=False)
class _Snapshot(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


async def scrape(server: Context) -> Response:
    disk_bytes, counters = await server.figures.disk_cache_bytes(), await server.figures.counters()
    repository = server.repository
    ready = {name: status.state == "READY" for name, status in repository.statuses.items()}
    # Versions are added up, so that a new one continues its model's series.
    models: defaultdict[str, ModelStatistics] = defaultdict(ModelStatistics)
    for (name, _), statistics in counters.models.items():
        models[name] += statistics
    metrics = chain(
        _request_metrics(models),
        _group_metrics(models),
        _repository_metrics(ready, {model.name: int(model.version) for model in repository}),
        _engine_metrics(counters, disk_bytes),
        _process_metrics(counters),
    )
    return Response(await asyncio.to_thread(_exposition, metrics), media_type=CONTENT_TYPE_LATEST)


def _exposition(metrics: Iterable[Metric]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(list(metrics)))
    return generate_latest(registry)


def _repository_metrics(ready: dict[str, bool], latest: dict[str, int]) -> Iterator[Metric]:
    for figure, meaning, values in (
        ("ready", "1 if the model answers requests", ready),
        ("version", "The version that answers requests that name none", latest),
    ):
        family = GaugeMetricFamily(f"plait_model_{figure}", meaning, labels=["model"])
        for name, value in values.items():
            family.add_metric([name], value)
        yield family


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


def _process_metrics(counters: Counters) -> Iterator[Metric]:
    ended, process_ids = counters.ended_workers, counters.process_ids
    yield CounterMetricFamily(
        "plait_worker_restarts", "Workers that ended and were replaced", ended
    )
    collectors = [ProcessCollector(pid=pid.__int__, registry=None) for pid in process_ids]
    found = filter(None, (list(collector.collect()) for collector in collectors))
    for families in zip(*found, strict=True):
        total = families[0]
        combine = min if total.name in _NOT_ADDED_UP else sum
        value = combine([family.samples[0].value for family in families])
        total.samples = [total.samples[0]._replace(value=value)]
        yield total


def _engine_metrics(counters: Counters, disk_bytes: int) -> Iterator[Metric]:
    for label, figures, records in (
        ("cache", _CACHE_FIGURES, counters.caches),
        ("device", _DEVICE_FIGURES, counters.devices),
    ):
        for kind, figure, meaning in figures if records else ():
            family = kind(f"plait_{label}_{figure}", meaning, labels=[label])
            for name, record in records.items():
                family.add_metric([name], getattr(record, figure))
            yield family
    compiles = counters.caches["kernel"].created
    yield CounterMetricFamily("plait_kernel_compiles", "Kernels compiled", compiles)
    yield GaugeMetricFamily("plait_disk_cache_bytes", "Size of the cache folder", disk_bytes)
