"""One process of several. It serves the connections that the supervisor hands to it."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import threading

import uvloop
from starlette.types import ASGIApp

import plait
from plait_server.logs import logger, start_logging
from plait_server.service import Service
from plait_server.settings import ServeSettings
from plait_server.workers.channel import Channel, Handlers
from plait_server.workers.host import Host, collect_and_freeze


class _DealtHost(Host):
    """Listens on no port: its connections arrive as descriptors on `intake`."""

    def __init__(self, app: ASGIApp, settings: ServeSettings, intake: socket.socket) -> None:
        super().__init__(app, settings)
        self._intake = intake
        self._adopting: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        asyncio.get_running_loop().add_reader(self._intake, self._receive)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().remove_reader(self._intake)
        self._intake.close()  # the supervisor then deals to the others
        await super().shutdown()

    def _receive(self) -> None:
        loop = asyncio.get_running_loop()
        message, descriptors, *_ = socket.recv_fds(self._intake, 1, 1)
        if not message:
            loop.remove_reader(self._intake)
        for descriptor in descriptors:
            task = loop.create_task(self._adopt(socket.socket(fileno=descriptor)))
            self._adopting.add(task)
            task.add_done_callback(self._adopting.discard)

    async def _adopt(self, connection: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):  # a failed TLS handshake is the client's affair
            await loop.connect_accepted_socket(self._protocol, connection, ssl=self.config.ssl)

    def _protocol(self) -> asyncio.Protocol:
        return self.config.http_protocol_class(  # type: ignore[call-arg]
            config=self.config, server_state=self.server_state, app_state=self.lifespan.state
        )


async def _work(calls: socket.socket, intake: socket.socket) -> None:
    host: asyncio.Future[Host] = asyncio.get_running_loop().create_future()

    async def configure(settings: ServeSettings) -> None:
        start_logging(settings.log_format)
        service = Service(settings, channel.call, collect_and_freeze)
        handlers.update(service.handlers)
        host.set_result(_DealtHost(service.app, settings, intake))

    handlers: Handlers = {"configure": configure}
    channel = await Channel.open(calls, handlers)
    await (await host).serve()


def _end_with_supervisor() -> None:
    """On a thread, so that it works even if the event loop is busy."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    try:
        uvloop.run(_work(*(socket.socket(fileno=int(number)) for number in sys.argv[1:])))
    except plait.PlaitError as error:
        logger.error("%s", error)
        sys.exit(1)
