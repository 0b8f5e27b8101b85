"""What a server knows of itself, added up over all of its processes."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import plait
from plait_server.repository import Repository
from plait_server.statistics import ModelStatistics
from plait_server.workers.channel import Handlers

AskAll = Callable[..., Awaitable[list[Any]]]
"""Calls a handler, given by name and followed by its arguments, in every worker."""


@dataclass(frozen=True)
class Counters:
    models: dict[str, ModelStatistics]
    caches: dict[str, plait.CacheStats]
    process_ids: set[int]


class Figures:
    """With no `ask_all`, this process is the whole server."""

    def __init__(self, repository: Repository, ask_all: AskAll | None = None) -> None:
        self._repository = repository
        self._ask_all = ask_all or self._ask_self
        self._process_ids = {os.getpid(), os.getppid()} if ask_all else {os.getpid()}
        self.handlers: Handlers = {"counters": self._own_counters, "report": self._own_report}

    async def counters(self) -> Counters:
        shares: list[Counters] = await self._ask_all("counters")
        models: defaultdict[str, ModelStatistics] = defaultdict(ModelStatistics)
        for share in shares:
            for name, statistics in share.models.items():
                models[name] += statistics
        caches = {
            name: plait.CacheStats(*_sums([share.caches[name] for share in shares]))
            for name in shares[0].caches
        }
        return Counters(dict(models), caches, set().union(*(s.process_ids for s in shares)))

    async def report(self, model: str) -> plait.Report:
        reports: list[plait.Report] = await self._ask_all("report", model)
        runs = plait.RunsReport(*_sums([report.runs for report in reports]))
        return replace(
            reports[0],
            threads=sum(report.threads for report in reports),
            builds=_distinct([build for report in reports for build in report.builds]),
            runs=replace(runs, last_run_seconds=max(r.runs.last_run_seconds for r in reports)),
        )

    async def _ask_self(self, name: str, *arguments: object) -> list[Any]:
        return [await self.handlers[name](*arguments)]

    async def _own_counters(self) -> Counters:
        models = {model.name: model.statistics for model in self._repository}
        return Counters(models, plait.cache_stats(), self._process_ids)

    async def _own_report(self, model: str) -> plait.Report:
        return await asyncio.to_thread(self._repository.find(model).report)


def _sums(records: Sequence[Any]) -> list[Any]:
    return [sum(column) for column in zip(*map(astuple, records), strict=True)]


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
