"""One serving process, put together: its models, its part in loading them, and its ASGI app."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp, Lifespan

import plait
from plait_server.engine import configure_engine
from plait_server.figures import Figures
from plait_server.lifecycle.coordinator import Coordinator
from plait_server.lifecycle.member import Member
from plait_server.lifecycle.watch import watch
from plait_server.repository import Repository
from plait_server.settings import ServeSettings
from plait_server.sources import open_catalog
from plait_server.web.app import create_app
from plait_server.web.context import Context
from plait_server.welcome import welcome
from plait_server.workers.channel import Call, Handlers, local_call


class Service:
    """`coordinator` calls the one in charge, which may be in another process."""

    def __init__(
        self,
        settings: ServeSettings,
        coordinator: Call,
        collect: Callable[[], object] = gc.collect,
        lifespan: Lifespan[FastAPI] | None = None,
    ) -> None:
        configure_engine(settings)
        if settings.place:
            plait.resolve_place(settings.place)  # one error now, and not one for each model
        self._settings, self._repository = settings, Repository()
        member = Member(self._repository, settings, collect)
        figures = Figures(self._repository, coordinator, is_worker=settings.workers > 1)
        self.handlers: Handlers = member.handlers | figures.handlers | {"welcome": self._welcome}
        self.app = create_app(Context(settings, self._repository, figures, coordinator), lifespan)

    async def _welcome(self, host: str, port: int) -> str:
        return welcome(self._repository, self._settings, host, port)


def make_app(sources: Sequence[str], settings: ServeSettings) -> ASGIApp:
    """The whole server, for any ASGI host. Its lifespan's start-up loads and warms the models."""
    settings = settings.model_copy(update={"workers": 1})
    coordinator = Coordinator(open_catalog(sources, settings.can_change_models), settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await coordinator.admit(local_call(service.handlers))
        await coordinator.start()
        watching = asyncio.create_task(watch(coordinator)) if settings.watch else None
        yield
        if watching:
            watching.cancel()

    service = Service(settings, local_call(coordinator.handlers), lifespan=lifespan)
    return service.app
