"""The event loop's side of waiting for runs."""

import asyncio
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
