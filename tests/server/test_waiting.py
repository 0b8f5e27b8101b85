"""The event loop's side of waiting for runs."""

import asyncio
import gc
import weakref
from concurrent.futures import Future
from threading import Thread
from unittest.mock import patch

from plait_server.web.waiting import WaitingRoom


def test_runs_that_end_together_wake_the_loop_once():
    async def wakes_for(fetches):
        room, loop, stays = WaitingRoom(), asyncio.get_running_loop(), asyncio.Event().wait
        waits = [asyncio.create_task(room.result(fetch, stays)) for fetch in fetches]
        await asyncio.sleep(0)
        with patch.object(loop, "call_soon_threadsafe", wraps=loop.call_soon_threadsafe) as wake:
            worker = Thread(target=lambda: [fetch.set_result({}) for fetch in fetches])
            worker.start()
            worker.join()
            await asyncio.gather(*waits)
        return wake.call_count

    assert asyncio.run(wakes_for([Future() for _ in range(16)])) == 1


def test_work_that_was_watched_is_freed_without_a_collection():
    async def outlives_its_request():
        fetch = Future()
        reference = weakref.ref(fetch)

        async def receive():
            reference().set_result("done")
            await asyncio.Future()

        assert await WaitingRoom().result(fetch, receive) == "done"
        del fetch
        for _ in range(3):  # the watch ends in the loop's next turns
            await asyncio.sleep(0)
        return reference() is not None

    gc.disable()
    try:
        assert not asyncio.run(outlives_its_request())
    finally:
        gc.enable()
