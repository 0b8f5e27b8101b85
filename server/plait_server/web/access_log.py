"""A record for every request, as middleware that is left out unless it is asked for."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plait_server.logs import about, logger


class AccessLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.perf_counter(), None

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            elapsed = round((time.perf_counter() - began) * 1e3, 3)
            client, _ = scope.get("client") or (None, None)
            logger.info("request", extra=about(scope, status=status, ms=elapsed, client=client))
