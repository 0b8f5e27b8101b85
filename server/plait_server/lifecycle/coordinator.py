"""Decides what is served, for all of a server's processes alike.

A load has two phases. Every process builds and warms the new versions while the old ones serve.
Only when all have succeeded, on the same programs, does any of them switch.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import plait
from plait_server.hub import cache_folder
from plait_server.layout import Layout
from plait_server.lifecycle.fingerprint import Fingerprint, fingerprint
from plait_server.lifecycle.member import Digests
from plait_server.lifecycle.threads import in_background
from plait_server.logs import fields, logger
from plait_server.repository import LOADING, READY, UNLOADED, Status, UnknownModelError
from plait_server.settings import ServeSettings
from plait_server.sources import Catalog, Source, as_text
from plait_server.workers.channel import Call, Handlers, WorkerError


class LoadError(plait.ModelError):
    """The message is fit for clients. `details` may hold paths, so it is for the log."""

    details = ""


@dataclass(frozen=True)
class _Served:
    layout: Layout
    digests: Digests


class Coordinator:
    def __init__(self, catalog: Catalog, settings: ServeSettings) -> None:
        self.catalog, self._settings = catalog, settings
        self.members: list[Call] = []
        self.statuses: dict[str, Status] = {}
        self.tried: dict[str, Fingerprint] = {}
        """When files are watched: those of each model's last load, whether or not it succeeded."""
        self._served: dict[str, _Served] = {}
        self._has_started = False
        self._one_at_a_time = asyncio.Lock()
        self.handlers: Handlers = {
            "counters": partial(self.ask_all, "counters"),
            "reports": partial(self.ask_all, "report"),
            "names": self._names,
            "load": self.load,
            "unload": self.unload,
        }

    async def start(self) -> None:
        """Loads every model. Raises if none loads and nothing could change that."""
        sources = await self.scan()
        await self._mark(dict.fromkeys(sources, LOADING))
        failures: dict[str, str] = {}
        for name, source in sources.items():
            try:
                await self._load(source)
            except LoadError as error:
                failures[name] = error.details
        lines = [f"cannot serve {name}: {details}" for name, details in failures.items()]
        if lines and not self._served and not self._settings.can_change_models:
            raise plait.ModelError("; ".join(lines))
        for name, line in zip(failures, lines, strict=True):
            logger.error("%s", line, extra=fields(model=name))
        self._has_started = True
        await self.ask_all("started")

    async def scan(self) -> dict[str, Source]:
        try:
            return await in_background(self.catalog.scan)
        except OSError as error:
            raise LoadError(f"cannot list a repository: {error.strerror}") from None

    async def load(self, name: str) -> None:
        """Loads or reloads a model. The name is only ever looked up, never made into a path."""
        source = (await self.scan()).get(name)
        if source is None:
            raise UnknownModelError(f"Request for unknown model: no source holds {name!r:.200}")
        try:
            # Shielded, since a caller that leaves must not stop a load between its phases.
            versions = await asyncio.shield(self._load(source))
        except LoadError as error:
            logger.error("cannot load %s: %s", name, error.details, extra=fields(model=name))
            raise
        logger.info("loaded %s", name, extra=fields(model=name, versions=versions))

    async def unload(self, name: str, is_gone: bool = False) -> None:
        """A model whose files are gone leaves the index too."""
        async with self._one_at_a_time:
            if name not in self.statuses:
                raise UnknownModelError(f"Request for unknown model: {name!r:.200}")
            for table in (self._served, self.statuses, self.tried):
                table.pop(name, None)
            if not is_gone:
                self.statuses[name] = UNLOADED
            await self.ask_all("remove", name, self.statuses.get(name))
        logger.info("unloaded %s", name, extra=fields(model=name))

    async def admit(self, member: Call) -> None:
        """Brings a new process to serve just what the others do."""
        async with self._one_at_a_time:
            for name, served in list(self._served.items()):
                try:
                    await self._restore(member, served)
                except plait.ModelError as error:
                    if self.members:
                        raise
                    logger.error("cannot serve %s: %s", name, error, extra=fields(model=name))
                    del self._served[name]
                    self.statuses[name] = Status(
                        "UNAVAILABLE", "all workers ended, and its files no longer load"
                    )
            await member("mark", self.statuses)
            if self._has_started:
                await member("started")
            self.members.append(member)

    async def ask_all(self, name: str, *arguments: object) -> list[Any]:
        """The answers of the processes that are still there."""
        return list((await _ask(self.members, name, *arguments)).values())

    async def _roll_call(self) -> list[Call]:
        """A process that hangs holds this up until it is killed, and is then left out."""
        return list(await _ask(self.members, "ping"))

    async def _names(self) -> list[str]:
        return list(await self.scan())

    async def _mark(self, statuses: dict[str, Status]) -> None:
        self.statuses.update(statuses)
        await self.ask_all("mark", statuses)

    async def _load(self, source: Source) -> list[str]:
        name = source.name
        async with self._one_at_a_time:
            if name not in self._served:
                await self._mark({name: LOADING})
            try:
                served = await self._stage(source)
            except plait.PlaitError as cause:
                error = LoadError(_without_paths(str(cause), source))
                error.details = str(cause)
                await self.ask_all("discard")
                kept = Status("READY", f"the last reload failed: {error}")
                failed = Status("UNAVAILABLE", str(error))
                await self._mark({name: kept if name in self._served else failed})
                raise error from None
            self._served[name], self.statuses[name] = served, READY
            await self.ask_all("commit", name)
            return list(served.digests)

    async def _stage(self, source: Source) -> _Served:
        is_watched = self._settings.watch
        if is_watched:
            self.tried[source.name] = await in_background(lambda: fingerprint(source))
        layout = await in_background(lambda: Layout.of(source))
        if not (members := await self._roll_call()):
            self.tried.pop(source.name, None)  # these files are still to be tried
            raise WorkerError("no worker is running")
        # The first fills the disk cache. The others then compile nothing, and map the same weights.
        first, *others = members
        digests: Digests = await first("stage", layout, self._settings.refresh)
        theirs = (await _ask(others, "stage", layout, False)).values()
        if any(each != digests for each in theirs) or (
            is_watched
            and self.tried[source.name] != await in_background(lambda: fingerprint(source))
        ):
            raise plait.ModelError("its files changed while it was loading")
        return _Served(layout, digests)

    async def _restore(self, member: Call, served: _Served) -> None:
        layout, digests = served.layout, None
        if not self.members:  # with nobody to agree with, the files count, as after a restart
            self._served[layout.name] = _Served(layout, await member("stage", layout, False))
        else:
            with contextlib.suppress(plait.ModelError):
                digests = await member("stage", layout, False)
            if digests != served.digests:
                await member("stage_copy", layout, await self.members[0]("export", layout.name))
        await member("commit", layout.name)


async def _ask(members: Iterable[Call], name: str, *arguments: object) -> dict[Call, Any]:
    """Those that end meanwhile are left out. Any other failure is raised, once all are done."""
    calls = {member: member(name, *arguments) for member in members}
    outcomes = await asyncio.gather(*calls.values(), return_exceptions=True)
    answers = {}
    for member, outcome in zip(calls, outcomes, strict=True):
        if not isinstance(outcome, BaseException):
            answers[member] = outcome
        elif not isinstance(outcome, WorkerError):
            raise outcome
    return answers


def _without_paths(message: str, source: Source) -> str:
    """Files are then named from the model's own folder down."""
    for place in filter(None, (source.location, source.rival)):
        above = place.parent if isinstance(place, Path) else cache_folder()
        spellings = {str(each) for each in (above, above.absolute(), above.resolve())} - {".", "/"}
        for spelling in sorted(spellings, key=len, reverse=True):
            message = message.replace(f"{spelling}/", "")
    return as_text(message)
