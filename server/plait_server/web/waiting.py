"""How the event loop waits for runs: with no task or timer for each, and few wake-ups."""

import asyncio
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from starlette.types import Receive

import plait

# Watching for a disconnect takes a task. Only runs that two sweeps find waiting are given one.
_SWEEP_SECONDS = 0.025


@dataclass(slots=True)
class _Waiter:
    done: asyncio.Future[None]
    receive: Receive
    deadline: float | None
    error: plait.CancelledError | None = None
    was_swept: bool = False
    watch: asyncio.Task[None] | None = None


class WaitingRoom:
    """Belongs to the event loop that first uses it."""

    _loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self._waiters: dict[Future[Any], _Waiter] = {}
        self._finished: deque[Future[Any]] = deque()
        self._is_waking = self._is_sweeping = False

    async def result[T](
        self, fetch: Future[T], receive: Receive, timeout: float | None = None
    ) -> T:
        """Cancels the work if its client leaves, if it waits too long, or if the server stops."""
        if not self._is_sweeping:
            self._is_sweeping = True
            self._loop = asyncio.get_running_loop()
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        deadline = None if timeout is None else perf_counter() + timeout
        waiter = self._waiters[fetch] = _Waiter(self._loop.create_future(), receive, deadline)
        fetch.add_done_callback(self._on_done)
        try:
            await waiter.done
        except asyncio.CancelledError:
            fetch.cancel()
            raise
        finally:
            del self._waiters[fetch]
            if waiter.watch:
                waiter.watch.cancel()
                # The task refers back to the waiter, and a cycle would keep the request's tensors.
                waiter.watch = None
        if waiter.error:
            raise waiter.error
        return fetch.result()

    def _on_done(self, fetch: Future[Any]) -> None:
        """On any thread. The first of a group wakes the loop, which then finds the others too."""
        self._finished.append(fetch)
        if not self._is_waking and not self._loop.is_closed():
            self._is_waking = True
            self._loop.call_soon_threadsafe(self._release)

    def _release(self) -> None:
        self._is_waking = False  # first, so that a run that ends from here on is not missed
        while self._finished:
            waiter = self._waiters.get(self._finished.popleft())
            if waiter and not waiter.done.cancelled():
                waiter.done.set_result(None)

    def _sweep(self) -> None:
        now = perf_counter()
        for fetch, waiter in self._waiters.items():
            if waiter.deadline and now > waiter.deadline and not fetch.done():
                waiter.error = plait.DeadlineError("the request's timeout passed")
                fetch.cancel()
            elif waiter.was_swept and not waiter.watch:
                waiter.watch = self._loop.create_task(_cancel_on_disconnect(fetch, waiter))
            waiter.was_swept = True
        self._is_sweeping = bool(self._waiters)
        if self._is_sweeping:
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)


async def _cancel_on_disconnect(fetch: Future[Any], waiter: _Waiter) -> None:
    await waiter.receive()  # the body has been read, so nothing else can come
    waiter.error = plait.CancelledError("the client left")
    fetch.cancel()
