"""Tells a worker that hangs from one that is only busy: its event loop no longer answers."""

import asyncio
import contextlib
from collections.abc import Awaitable

from plait_server.logs import fields, logger
from plait_server.workers.channel import Call, WorkerError

# Well above the pauses of a healthy worker, such as a collection after a load.
_BEAT_SECONDS = 2


class Pulse:
    """A worker is silent from when a ping is a beat late until it is answered."""

    def __init__(self, process: asyncio.subprocess.Process, call: Call) -> None:
        self._process, self._call = process, call
        self._silent = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None

    @property
    def is_silent(self) -> bool:
        return self._silent.is_set()

    def watch(self, timeout: int) -> None:
        """From now until the worker ends. It is killed after `timeout` seconds of silence."""
        self._watching = asyncio.create_task(self._watch(timeout))

    async def unless_silent[T](self, question: Awaitable[T]) -> T | None:
        """The worker's answer, or None if it falls silent or ends first."""
        answer, silence = asyncio.ensure_future(question), asyncio.create_task(self._silent.wait())
        try:
            await asyncio.wait([answer, silence], return_when=asyncio.FIRST_COMPLETED)
            return answer.result() if answer.done() else None
        except WorkerError:
            return None
        finally:
            answer.cancel()
            silence.cancel()

    async def _watch(self, timeout: int) -> None:
        with contextlib.suppress(WorkerError, ProcessLookupError):
            while await self._answers_within(timeout):
                await asyncio.sleep(_BEAT_SECONDS)
            logger.error(
                "a worker has not answered for %s seconds (--worker-timeout); killing it",
                timeout,
                extra=fields(worker=self._process.pid),
            )
            self._process.kill()

    async def _answers_within(self, timeout: int) -> bool:
        """Beats are counted, and not time, so that pausing the whole server kills nobody."""
        ping = asyncio.ensure_future(self._call("ping"))
        try:
            for _ in range(0, timeout, _BEAT_SECONDS):
                await asyncio.wait([ping], timeout=_BEAT_SECONDS)
                if ping.done():
                    ping.result()
                    self._silent.clear()
                    return True
                self._silent.set()
            return False
        finally:
            ping.cancel()
