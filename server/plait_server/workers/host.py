"""How a serving process hosts its app on uvicorn."""

import asyncio
import ctypes
import gc
import socket
import sys
from collections.abc import Callable, Coroutine
from typing import Any

import uvicorn
from starlette.types import ASGIApp

import plait
from plait_server.settings import ServeSettings
from plait_server.web.connection import JoiningProtocol

# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
# How long the event loop may have to wait for the GIL. Python's own 5 ms would be felt.
_SWITCH_SECONDS = 0.001

Duty = Callable[[], Coroutine[Any, Any, None]]


def collect_and_freeze() -> None:
    """The graphs that are left live until the next reload, so no collection need walk them."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    # Reading a model takes large buffers, which glibc would otherwise keep.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Host(uvicorn.Server):
    """Runs `duty` beside the requests. If that or the device fails, it drains and then raises."""

    def __init__(self, app: ASGIApp, settings: ServeSettings, duty: Duty | None = None) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=JoiningProtocol,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.drain_seconds,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        super().__init__(config)
        self._duty = duty
        self._failure: BaseException | None = None

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        await super().serve(sockets)
        if self._failure:
            raise self._failure

    async def main_loop(self) -> None:
        if self._duty is None:
            return await super().main_loop()
        duty = asyncio.create_task(self._duty())
        duty.add_done_callback(self._on_duty_done)
        await super().main_loop()
        duty.cancel()
        return None

    async def on_tick(self, counter: int) -> bool:
        if failure := plait.device_failure():
            self._failure = plait.RunError(f"the device has failed for good: {failure}")
        return await super().on_tick(counter) or self._failure is not None

    def _on_duty_done(self, duty: asyncio.Task[None]) -> None:
        if not duty.cancelled():
            self._failure = self._failure or duty.exception()
