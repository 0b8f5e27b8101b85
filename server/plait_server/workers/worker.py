"""One process of several. It serves the connections that the supervisor hands to it."""

import asyncio
import os
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from functools import partial

import uvicorn
import uvloop

import plait
from plait_server import service
from plait_server.figures import Figures
from plait_server.progress import start_logging
from plait_server.settings import ServeSettings
from plait_server.sources import Source
from plait_server.workers.channel import Channel, Handlers


class _DealtServer(uvicorn.Server):
    """Listens on no port: its connections arrive as descriptors on `intake`."""

    def __init__(self, config: uvicorn.Config, intake: socket.socket) -> None:
        super().__init__(config)
        self._intake = intake
        self._adopting: set[asyncio.Task[object]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        asyncio.get_running_loop().add_reader(self._intake, self._adopt)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().remove_reader(self._intake)
        await super().shutdown()

    def _adopt(self) -> None:
        loop = asyncio.get_running_loop()
        message, descriptors, *_ = socket.recv_fds(self._intake, 1, 1)
        if not message:
            loop.remove_reader(self._intake)
        for descriptor in descriptors:
            connection = socket.socket(fileno=descriptor)
            task = loop.create_task(loop.connect_accepted_socket(self._protocol, connection))
            self._adopting.add(task)
            task.add_done_callback(self._adopting.discard)

    def _protocol(self) -> asyncio.Protocol:
        return self.config.http_protocol_class(  # type: ignore[call-arg]
            config=self.config, server_state=self.server_state, app_state=self.lifespan.state
        )


async def _work(calls: socket.socket, intake: socket.socket) -> None:
    configured: asyncio.Future[uvicorn.Config] = asyncio.get_running_loop().create_future()

    async def start(
        sources: Sequence[Source], settings: ServeSettings, address: tuple[str, int]
    ) -> str:
        if settings.cache_dir:
            plait.set_cache_dir(settings.cache_dir)
        repository = service.load(sources, settings)
        figures = Figures(repository, partial(channel.call, "ask_all"))
        handlers.update(figures.handlers)
        configured.set_result(service.configure(repository, figures, settings))
        return service.welcome(repository, *address)

    handlers: Handlers = {"start": start}
    channel = await Channel.open(calls, handlers)
    await _DealtServer(await configured, intake).serve()


def _end_with_supervisor() -> None:
    """On a thread, so that it works even during a long build."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    start_logging()
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    uvloop.run(_work(*(socket.socket(fileno=int(number)) for number in sys.argv[1:])))
