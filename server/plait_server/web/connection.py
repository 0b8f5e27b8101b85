"""uvicorn's HTTP protocol, able to send a reply's head and body in one system call.

Sent apart they are two TCP segments, and the second costs more than a small model's run.
It also declines offers to upgrade, which Java's HTTP client and `curl --http2` make by default.
"""

import asyncio
from typing import Any, cast

import httptools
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

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as offer:
            # The parser has skipped the body, so the request is read again without the offer.
            if self._should_upgrade():
                self.parser = httptools.HttpRequestParser(self)
                self.data_received(self._head_without_offer() + data[offer.args[0] :])

    def _should_upgrade(self) -> bool:
        """While this holds, uvicorn does not start on the request."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_offer(self) -> bytes:
        start = f"{self.scope['method']} %b HTTP/{self.scope['http_version']}".encode() % self.url
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"\r\n"])
