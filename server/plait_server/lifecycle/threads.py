"""Slow work off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def in_background[T](work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it lets the process end in the middle of a build or download."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="plait-loader", daemon=True).start()
    return await asyncio.wrap_future(outcome)
