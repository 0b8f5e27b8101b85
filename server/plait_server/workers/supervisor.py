"""The process that owns the port: it keeps the workers going, and deals connections to them.

With SO_REUSEPORT the kernel would deal them by a hash, which is uneven for the few connections of
a proxy, and a second server could join the port unnoticed.
"""

import asyncio
import contextlib
import signal
import socket
import sys
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import uvloop

import plait
from plait_server.figures import Counters
from plait_server.lifecycle.coordinator import Coordinator
from plait_server.lifecycle.startup import start_and_watch
from plait_server.logs import fields, logger
from plait_server.settings import ServeSettings
from plait_server.sources import Catalog
from plait_server.workers.channel import Channel, Handlers
from plait_server.workers.pulse import Pulse

_RETRY_SECONDS = 0.05
# A worker that ends sooner than this is replaced after a pause, which doubles up to the same time.
_STEADY_SECONDS = 30.0
_FIRST_PAUSE_SECONDS = 0.25
# Beyond the time for draining. A worker that is still there then is stuck.
_EXIT_SECONDS = 5


@dataclass(frozen=True)
class _Worker:
    process: asyncio.subprocess.Process
    channel: Channel
    intake: socket.socket
    pulse: Pulse


def supervise(listener: socket.socket, catalog: Catalog, settings: ServeSettings) -> None:
    """Serves until a signal comes, and then ends as a single process would on that signal."""
    signal.raise_signal(uvloop.run(_Supervisor(listener, catalog, settings).run()))


class _Supervisor:
    def __init__(self, listener: socket.socket, catalog: Catalog, settings: ServeSettings) -> None:
        self._listener, self._settings = listener, settings
        self._coordinator = Coordinator(catalog, settings)
        self._processes: dict[int, asyncio.subprocess.Process] = {}
        self._serving: deque[_Worker] = deque()
        self._counted: dict[int, Counters] = {}
        self._departed = Counters()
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
            patience = self._settings.drain_seconds + _EXIT_SECONDS
            loop.call_later(patience, self._signal_workers, signal.SIGKILL)
            await asyncio.gather(*(process.wait() for process in self._processes.values()))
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
        for process in self._processes.values():
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(number)

    async def _serve(self) -> None:
        workers = [await self._spawn(index) for index in range(self._settings.workers)]
        for index, worker in enumerate(workers):
            await self._enlist(index, worker)
        address = self._listener.getsockname()[:2]
        duties = [
            asyncio.create_task(duty)
            for duty in (
                self._deal(),
                start_and_watch(self._coordinator, self._settings, address),
                *(self._keep_going(index, worker) for index, worker in enumerate(workers)),
            )
        ]
        try:
            await asyncio.gather(*duties)
        finally:
            for duty in duties:
                duty.cancel()

    async def _keep_going(self, index: int, worker: _Worker) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            status = await worker.process.wait()
            self._dismiss(worker)
            logger.error(
                "a worker ended with status %s; starting another",
                status,
                extra=fields(worker=worker.process.pid),
            )
            pause = pause if time.monotonic() - began < _STEADY_SECONDS else 0.0
            await asyncio.sleep(pause)
            pause = min(max(2 * pause, _FIRST_PAUSE_SECONDS), _STEADY_SECONDS)
            worker = await self._spawn(index)
            try:
                await self._enlist(index, worker)
            except plait.PlaitError as error:
                logger.error("a new worker cannot serve: %s", error)
                with contextlib.suppress(ProcessLookupError):
                    worker.process.kill()

    async def _spawn(self, index: int) -> _Worker:
        calls, their_calls = socket.socketpair()
        intake, their_intake = socket.socketpair()
        with their_calls, their_intake:
            descriptors = their_calls.fileno(), their_intake.fileno()
            process = self._processes[index] = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "plait_server.workers.worker"),
                *map(str, descriptors),
                pass_fds=descriptors,
                stdin=asyncio.subprocess.PIPE,  # it closes with this process, however that ends
                start_new_session=True,  # so that Ctrl+C reaches only this process
            )
        intake.setblocking(False)
        figures: Handlers = {"counters": self._counters, "reports": self._reports}
        channel = await Channel.open(calls, self._coordinator.handlers | figures)
        return _Worker(process, channel, intake, Pulse(process, channel.call))

    async def _enlist(self, index: int, worker: _Worker) -> None:
        """It is dealt connections only once it serves what the others do."""
        settings = self._settings
        threads, spare = divmod(settings.threads or plait.usable_cores(), settings.workers)
        own = settings.model_copy(update={"threads": max(1, threads + (index < spare))})
        await worker.channel.call("configure", own)
        worker.pulse.watch(settings.worker_timeout)
        await self._coordinator.admit(worker.channel.call)
        self._serving.append(worker)

    def _dismiss(self, worker: _Worker) -> None:
        if worker in self._serving:
            self._serving.remove(worker)
            self._coordinator.members.remove(worker.channel.call)
        worker.intake.close()
        last = self._counted.pop(worker.process.pid, Counters()).without_gauges()
        self._departed = Counters.total([self._departed, last, Counters(ended_workers=1)])

    async def _counters(self) -> list[Counters]:
        """With the last reading of workers that are silent or gone, so that no counter falls."""
        for share in await self._ask_responsive("counters"):
            if (pid := share.process_ids[0]) in (each.process.pid for each in self._serving):
                self._counted[pid] = share
        return [self._departed, *self._counted.values()]

    async def _reports(self, name: str, version: str) -> list[plait.Report]:
        reports = await self._ask_responsive("report", name, version)
        return reports or await self._coordinator.ask_all("report", name, version)

    async def _ask_responsive(self, name: str, *arguments: object) -> list[Any]:
        calls = (w.pulse.unless_silent(w.channel.call(name, *arguments)) for w in self._serving)
        return [answer for answer in await asyncio.gather(*calls) if answer is not None]

    async def _deal(self) -> None:
        loop = asyncio.get_running_loop()
        self._listener.setblocking(False)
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
        """To the next worker that answers and has room for it."""
        for _ in range(len(self._serving)):
            self._serving.rotate()
            if self._serving[0].pulse.is_silent:
                continue
            with contextlib.suppress(OSError):
                socket.send_fds(self._serving[0].intake, [b"\0"], [connection.fileno()])
                return True
        return False
