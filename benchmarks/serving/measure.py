"""Finds a server's best settings for a workload, and measures it at them."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.serving.servers import Running, Setting, started
from benchmarks.serving.settings import Server
from benchmarks.serving.traffic import Traffic
from benchmarks.serving.workloads import Workload

_SHORT_SECONDS = 1


@dataclass(frozen=True)
class Result:
    """Each figure is the median over the runs, but for memory, which is read after the last."""

    server: str
    is_peer: bool
    setting: str
    clients: int
    per_second: float
    p50_ms: float
    p99_ms: float
    cpu_ms: float
    resident_mb: float


@dataclass(frozen=True)
class Bench:
    """The first of `clients` and a lone client are the loads reported; others are only plotted."""

    workload: Workload
    model: Path
    traffic: Traffic
    clients: Sequence[int]
    seconds: int
    repeats: int

    def is_reported(self, clients: int) -> bool:
        return clients in (self.clients[0], 1)

    def measure(self, server: Server) -> Iterator[Result]:
        for setting, loads in self._choose(server.settings(self.workload)).items():
            with self._warm(setting) as running:
                for clients in loads:
                    figures = self._medians(running, clients)
                    memory = running.resident_bytes() / 1e6
                    yield Result(
                        server.title, server.is_peer, setting.label, clients, *figures, memory
                    )
                self.traffic.check(running.port)

    def _choose(self, settings: list[Setting]) -> dict[Setting, Sequence[int]]:
        """The best by throughput under load, and the best by median latency for a lone client."""
        if len(settings) <= 1:
            return dict.fromkeys(settings, self.clients)
        rates, latencies = {}, {}
        for setting in settings:
            with self._warm(setting) as running:
                load = self.traffic.drive(running.port, self.clients[0], self.seconds)
                rates[setting] = load.per_second
                if 1 in self.clients:
                    latencies[setting] = self.traffic.drive(running.port, 1, _SHORT_SECONDS).p50_ms
            print(f"    tried {setting.label}: {load.per_second:,.0f}/s", file=sys.stderr)
        under_load = max(rates, key=rates.__getitem__)
        chosen = defaultdict(list)
        for clients in self.clients:
            best = min(latencies, key=latencies.__getitem__) if clients == 1 else under_load
            chosen[best].append(clients)
        return dict(chosen)

    @contextlib.contextmanager
    def _warm(self, setting: Setting) -> Iterator[Running]:
        with started(setting, self.model) as running:
            self.traffic.check(running.port)
            self.traffic.drive(running.port, self.clients[0], _SHORT_SECONDS)
            yield running

    def _medians(self, running: Running, clients: int) -> tuple[float, float, float, float]:
        is_reported, runs = self.is_reported(clients), []
        for _ in range(self.repeats if is_reported else 1):
            before = running.cpu_seconds()
            seconds = self.seconds if clients == self.clients[0] else _SHORT_SECONDS
            load = self.traffic.drive(running.port, clients, seconds)
            cpu_ms = (running.cpu_seconds() - before) * 1e3 / max(load.requests, 1)
            runs.append((load.per_second, load.p50_ms, load.p99_ms, cpu_ms))
        rate, p50, p99, cpu = map(median, zip(*runs, strict=True))
        return rate, p50, p99, cpu
