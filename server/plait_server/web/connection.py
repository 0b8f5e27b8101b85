"""uvicorn's HTTP protocol, able to send a reply's head and body in one system call.

Sent apart they are two TCP segments, and the second costs more than a small model's run.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

JOIN_WRITES = "plait.join_writes"
"""In a request's `scope["state"]`: a function that makes the next two writes one."""


class _JoiningTransport:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held: list[bytes] | None = None
        self.is_closing = transport.is_closing  # asked on every request, so kept from __getattr__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def join_writes(self) -> None:
        self._held = []

    def write(self, data: bytes) -> None:
        if (held := self._held) is None:
            self._transport.write(data)
        elif held:
            self._held = None
            self._transport.writelines((*held, data))
        else:
            held.append(data)


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        joining = _JoiningTransport(transport)
        self.app_state = self.app_state | {JOIN_WRITES: joining.join_writes}
        super().connection_made(cast(asyncio.Transport, joining))
