"""uvicorn's HTTP protocol, able to send a reply's head and body in one system call.

Sent apart they are two TCP segments, and the second costs more than a small model's run.
It also declines offers to upgrade, which Java's HTTP client and `curl --http2` make by default,
and limits a request's head, which uvicorn would let grow without end.
"""

import asyncio
import json
from http import HTTPStatus
from typing import Any, cast

import httptools
from starlette.types import Message, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

JOIN_WRITES = "plait.join_writes"
"""In a request's `scope["state"]`: a function that makes the next two writes one."""

_MAX_HEAD_BYTES = 64 * 1024
_BODILESS = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)


def joining(scope: Scope, send: Send) -> Send:
    """Triton's aio client reads only the status of `ready`, and leaks a reply that is not whole."""
    join_writes = scope.get("state", {}).get(JOIN_WRITES)
    if not join_writes or scope["method"] == "HEAD":  # no second write would follow
        return send

    async def send_joined(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] not in _BODILESS:
            join_writes()
        await send(message)

    return send_joined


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
    _unfinished: object = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        joining = _JoiningTransport(transport)
        self.app_state = self.app_state | {JOIN_WRITES: joining.join_writes}
        super().connection_made(cast(asyncio.Transport, joining))

    def data_received(self, data: bytes | memoryview) -> None:
        if idle_timer := self.timeout_keep_alive_task:
            idle_timer.cancel()
            self.timeout_keep_alive_task = None
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse(HTTPStatus.BAD_REQUEST, "this is not an HTTP/1 request")
        except httptools.HttpParserUpgrade as offer:
            # The parser has skipped the body, so the request is read again without the offer.
            if self._should_upgrade():
                self.parser = httptools.HttpRequestParser(self)
                self.data_received(self._head_without_offer() + data[offer.args[0] :])
        else:
            if self.cycle is None or self.cycle.scope is not self.scope:
                self._count_head(len(data))

    def _count_head(self, nbytes: int) -> None:
        """The read in which a head begins is left out: it may hold the previous request's body."""
        if self._unfinished is not self.scope:
            self._unfinished, self._head_bytes = self.scope, 0
            return
        self._head_bytes += nbytes
        if self._head_bytes > _MAX_HEAD_BYTES:
            reason = f"the request's headers are larger than {_MAX_HEAD_BYTES} bytes"
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, reason)

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        body = json.dumps({"error": reason})
        self.transport.write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode()
        )
        self.transport.close()

    def _should_upgrade(self) -> bool:
        """While this holds, uvicorn does not start on the request. It has no public way to ask."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_offer(self) -> bytes:
        start = f"{self.scope['method']} %b HTTP/{self.scope['http_version']}".encode() % self.url
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"\r\n"])
