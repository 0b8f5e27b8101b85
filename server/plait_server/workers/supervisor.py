"""The process that owns the port: it starts the workers, and deals connections to them in turn.

With SO_REUSEPORT the kernel would deal them by a hash, which is uneven for the few connections of
a proxy, and a second server could join the port unnoticed.
"""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import uvloop

from plait import usable_cores
from plait_server.settings import ServeSettings
from plait_server.sources import Source
from plait_server.workers.channel import Channel, WorkerError

_RETRY_SECONDS = 0.05

logger = logging.getLogger("plait.server")


@dataclass(frozen=True)
class _Worker:
    process: asyncio.subprocess.Process
    channel: Channel
    intake: socket.socket


def supervise(listener: socket.socket, sources: Sequence[Source], settings: ServeSettings) -> None:
    """Serves until a signal comes, and then ends as a single process would on that signal."""
    signal.raise_signal(uvloop.run(_Supervisor(listener, sources, settings).run()))


class _Supervisor:
    def __init__(
        self, listener: socket.socket, sources: Sequence[Source], settings: ServeSettings
    ) -> None:
        self._listener, self._sources, self._settings = listener, sources, settings
        self._workers: deque[_Worker] = deque()
        self._signal: int | None = None

    async def run(self) -> int:
        serving = asyncio.create_task(self._serve())
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._on_signal, number, serving)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await serving
        finally:
            self._listener.close()
            self._signal_workers(signal.SIGTERM)
            await asyncio.gather(*(worker.process.wait() for worker in self._workers))
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.remove_signal_handler(number)
        assert self._signal is not None
        return self._signal

    def _on_signal(self, number: int, serving: asyncio.Task[None]) -> None:
        if self._signal is not None and number == signal.SIGINT:
            self._signal_workers(signal.SIGKILL)
        self._signal = number
        serving.cancel()

    def _signal_workers(self, number: int) -> None:
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                worker.process.send_signal(number)

    async def _serve(self) -> None:
        for _ in range(self._settings.workers):
            self._workers.append(await self._spawn())
        # The first fills the disk cache. The others then compile nothing, and map the same weights.
        welcome = await self._start(0)
        await asyncio.gather(*map(self._start, range(1, len(self._workers))))
        print(welcome, flush=True)

        self._listener.setblocking(False)
        dealing = asyncio.create_task(self._deal())
        try:
            ends = [worker.process.wait() for worker in self._workers]
            status = await next(asyncio.as_completed(ends))
        finally:
            dealing.cancel()
        raise WorkerError(f"a worker ended with status {status}, so the server stops")

    async def _spawn(self) -> _Worker:
        calls, their_calls = socket.socketpair()
        intake, their_intake = socket.socketpair()
        with their_calls, their_intake:
            descriptors = their_calls.fileno(), their_intake.fileno()
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "plait_server.workers.worker"),
                *map(str, descriptors),
                pass_fds=descriptors,
                stdin=asyncio.subprocess.PIPE,  # it closes with this process, however that ends
                start_new_session=True,  # so that Ctrl+C reaches only this process
            )
        intake.setblocking(False)
        return _Worker(process, await Channel.open(calls, {"ask_all": self._ask_all}), intake)

    async def _start(self, index: int) -> str:
        settings = self._settings
        threads, spare = divmod(settings.threads or usable_cores(), settings.workers)
        own = {
            "threads": max(1, threads + (index < spare)),
            "refresh": settings.refresh and not index,
        }
        address = self._listener.getsockname()[:2]
        welcome: str = await self._workers[index].channel.call(
            "start", self._sources, settings.model_copy(update=own), address
        )
        return welcome

    async def _ask_all(self, name: str, *arguments: object) -> list[Any]:
        return await asyncio.gather(*(w.channel.call(name, *arguments) for w in self._workers))

    async def _deal(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, _ = await loop.sock_accept(self._listener)
            except OSError as error:
                logger.warning("cannot accept a connection: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            with connection:
                while not self._hand_over(connection):
                    await asyncio.sleep(_RETRY_SECONDS)

    def _hand_over(self, connection: socket.socket) -> bool:
        """To the next worker that has room for it."""
        for _ in range(len(self._workers)):
            self._workers.rotate()
            with contextlib.suppress(OSError):
                socket.send_fds(self._workers[0].intake, [b"\0"], [connection.fileno()])
                return True
        return False
