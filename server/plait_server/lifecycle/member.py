"""A serving process's part in a load: it stages versions aside, and swaps them in when told."""

import asyncio
import pickle
import weakref
from collections.abc import Callable

import plait
from plait.runtime.lifetimes import release_with
from plait_server.layout import Layout
from plait_server.lifecycle.threads import in_background
from plait_server.loading import make_ready, read_program, read_sample
from plait_server.logs import logger
from plait_server.repository import Repository, ServedModel, Status
from plait_server.settings import ServeSettings
from plait_server.workers.channel import Handlers

Digests = dict[str, str]
"""What each version's program holds."""

_POLL_SECONDS = 0.1
_POLLS = 600


class Member:
    """`collect` frees what is left of versions that are no longer served."""

    def __init__(
        self, repository: Repository, settings: ServeSettings, collect: Callable[[], object]
    ) -> None:
        self._repository, self._settings, self._collect = repository, settings, collect
        self._staged: list[ServedModel] = []
        self._collecting: set[asyncio.Task[None]] = set()
        self.handlers: Handlers = {
            "ping": self._ping,
            "stage": self._stage,
            "export": self._export,
            "stage_copy": self._stage_copy,
            "commit": self._commit,
            "discard": self._discard,
            "remove": self._remove,
            "mark": self._mark,
            "started": self._started,
        }

    async def _ping(self) -> None:
        """An answer shows that the event loop runs."""

    async def _stage(self, layout: Layout, refresh: bool) -> Digests:
        def load(version: str) -> ServedModel:
            model = self._model(layout, version, read_program(layout, version, refresh))
            make_ready(model, layout)
            return model

        return await self._stage_each(layout, load)

    async def _export(self, name: str) -> bytes:
        programs = {each.version: each.program_as_read for each in self._repository.versions(name)}
        return await in_background(lambda: pickle.dumps(programs))

    async def _stage_copy(self, layout: Layout, exported: bytes) -> Digests:
        """From another worker's programs, when the files no longer hold them."""
        programs = await in_background(lambda: pickle.loads(exported))

        def load(version: str) -> ServedModel:
            release_with(programs[version])
            model = self._model(layout, version, programs[version])
            model.sample = read_sample(model, layout)
            model.interpreter.prepare()
            return model

        return await self._stage_each(layout, load)

    def _model(self, layout: Layout, version: str, program: plait.Program) -> ServedModel:
        return ServedModel(layout.name, program, self._settings, layout.config, version)

    async def _stage_each(self, layout: Layout, load: Callable[[str], ServedModel]) -> Digests:
        try:
            self._staged = await in_background(lambda: list(map(load, layout.versions)))
        except plait.PlaitError as error:
            raise plait.ModelError(str(error)) from None
        except Exception:
            logger.exception("loading %s failed", layout.name)
            raise plait.ModelError("internal error; the server's log has the details") from None
        return {model.version: model.program.digest for model in self._staged}

    async def _commit(self, name: str) -> None:
        self._collect_after(name)
        self._repository.serve(name, self._staged)
        self._staged = []

    async def _discard(self) -> None:
        self._staged = []

    async def _remove(self, name: str, status: Status | None) -> None:
        self._collect_after(name)
        self._repository.remove(name)
        if status:
            self._repository.statuses[name] = status

    async def _mark(self, statuses: dict[str, Status]) -> None:
        self._repository.statuses.update(statuses)

    async def _started(self) -> None:
        self._repository.has_started = True
        self._collect()

    def _collect_after(self, name: str) -> None:
        """Once the requests in flight have let go of the versions that are served now."""

        async def wait_and_collect() -> None:
            for _ in range(_POLLS):
                if not retired:
                    break
                await asyncio.sleep(_POLL_SECONDS)
            self._collect()

        retired = weakref.WeakSet(self._repository.versions(name))
        if self._repository.has_started:
            task = asyncio.create_task(wait_and_collect())
            self._collecting.add(task)
            task.add_done_callback(self._collecting.discard)
