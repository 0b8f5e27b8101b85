"""What a server knows of itself, added up over all of its processes."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

import plait
from plait_server.repository import Repository
from plait_server.statistics import ModelStatistics
from plait_server.workers.channel import Call, Handlers

# Measuring the cache folder lists every file in it.
_DISK_SECONDS = 60.0
_DEVICE_GAUGES = ("streams", "streams_in_use", "graphs", "memory_bytes", "pinned_bytes")


@dataclass(frozen=True)
class Counters:
    """`models` is by name and version. A process's own id comes first in `process_ids`."""

    models: dict[tuple[str, str], ModelStatistics] = field(default_factory=dict)
    caches: dict[str, plait.CacheStats] = field(default_factory=dict)
    devices: dict[str, plait.DeviceStats] = field(default_factory=dict)
    process_ids: tuple[int, ...] = ()
    ended_workers: int = 0

    @classmethod
    def total(cls, shares: Sequence[Self]) -> Self:
        models: defaultdict[tuple[str, str], ModelStatistics] = defaultdict(ModelStatistics)
        for share in shares:
            for key, statistics in share.models.items():
                models[key] += statistics
        sizes = {place: d.total_memory_bytes for s in shares for place, d in s.devices.items()}
        devices = {
            place: replace(device, total_memory_bytes=sizes[place])
            for place, device in _sums_by_key([share.devices for share in shares]).items()
        }
        return cls(
            dict(models),
            _sums_by_key([share.caches for share in shares]),
            devices,
            tuple(dict.fromkeys(pid for share in shares for pid in share.process_ids)),
            sum(share.ended_workers for share in shares),
        )

    def without_gauges(self) -> Counters:
        """What remains true of a worker that has ended."""
        idle = dict.fromkeys(_DEVICE_GAUGES, 0)
        return Counters(
            {key: replace(each, in_flight=0) for key, each in self.models.items()},
            {name: replace(each, entries=0, bytes=0) for name, each in self.caches.items()},
            {place: replace(each, **idle) for place, each in self.devices.items()},
        )


class Figures:
    def __init__(self, repository: Repository, coordinator: Call, is_worker: bool) -> None:
        self._repository, self._coordinator = repository, coordinator
        self._process_ids = (os.getpid(), os.getppid()) if is_worker else (os.getpid(),)
        self._disk_bytes, self._disk_expiry = 0, 0.0
        self.handlers: Handlers = {"counters": self._own_counters, "report": self._own_report}

    async def counters(self) -> Counters:
        """Of the models that are loaded now."""
        total = Counters.total(await self._coordinator("counters"))
        loaded = self._repository.statistics
        return replace(total, models={k: v for k, v in total.models.items() if k[0] in loaded})

    async def disk_cache_bytes(self) -> int:
        if not self._repository.has_started or time.monotonic() >= self._disk_expiry:
            if self._repository.has_started:
                self._disk_expiry = time.monotonic() + _DISK_SECONDS
            self._disk_bytes = await asyncio.to_thread(plait.disk_cache_bytes)
        return self._disk_bytes

    async def report(self, name: str, version: str) -> plait.Report:
        reports: list[plait.Report] = await self._coordinator("reports", name, version)
        runs = _sum([report.runs for report in reports])
        return replace(
            reports[0],
            threads=sum(report.threads for report in reports),
            builds=_distinct([build for report in reports for build in report.builds]),
            runs=replace(runs, last_run_seconds=max(r.runs.last_run_seconds for r in reports)),
        )

    async def _own_counters(self) -> Counters:
        models = {
            (name, version): statistics
            for name, versions in self._repository.statistics.items()
            for version, statistics in versions.items()
        }
        return Counters(models, plait.cache_stats(), plait.device_stats(), self._process_ids)

    async def _own_report(self, name: str, version: str) -> plait.Report:
        return await asyncio.to_thread(self._repository.find(name, version).report)


def _sum[Record](records: Sequence[Record]) -> Record:
    rows: list[Any] = list(records)
    return type(records[0])(*map(sum, zip(*map(astuple, rows), strict=True)))


def _sums_by_key[Record](tables: Sequence[dict[str, Record]]) -> dict[str, Record]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: _sum([table[key] for table in tables if key in table]) for key in keys}


def _distinct(builds: Sequence[plait.BuildReport]) -> tuple[plait.BuildReport, ...]:
    """Workers hold the same builds, and each has plans of its own."""
    copies: defaultdict[str, list[plait.BuildReport]] = defaultdict(list)
    for build in builds:
        copies[repr((build.feeds, build.fetches))].append(build)
    return tuple(
        replace(
            same[0],
            plans=sum(build.plans for build in same),
            largest_arena_bytes=max(build.largest_arena_bytes for build in same),
        )
        for same in copies.values()
    )
