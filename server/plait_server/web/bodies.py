"""Reads the body of an infer request within its limits, and sends that of a reply."""

import asyncio
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Send

import plait
from plait_server.protocol import compression
from plait_server.protocol.messages import Reply, Request
from plait_server.protocol.request import decode
from plait_server.web.admission import Ticket

type Headers = dict[bytes, bytes]
type Outgoing = tuple[list[tuple[bytes, bytes]], list[bytes | memoryview]]
"""A reply's headers, and the parts of its body."""

JSON_LENGTH = b"inference-header-content-length"
JSON = (b"content-type", b"application/json")
_BINARY = (b"content-type", b"application/octet-stream")

SMALL_BYTES = 64 * 1024
"""Up to here, decoding or copying is quicker than handing it to a thread."""

# A body that stops arriving would hold its share of the queue's bytes for ever.
_STALL_SECONDS = 30


def json_length(headers: Headers) -> int | None:
    if (text := headers.get(JSON_LENGTH)) is None:
        return None
    if not text.isdigit() or len(text) > 18:
        raise plait.InputError("Inference-Header-Content-Length is not a count of bytes")
    return int(text)


def is_compressed(headers: Headers) -> bool:
    coding = headers.get(b"content-encoding", b"").lower()
    if coding not in (b"", b"identity", *compression.CODINGS):
        raise HTTPException(501, "a body may be compressed only with gzip or deflate")
    return coding in compression.CODINGS


def too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the body is larger than {limit} bytes (--max-body-size)")


async def read_chunks(message: Message, receive: Receive, ticket: Ticket, most: int) -> list[bytes]:
    """`message` is the request's first."""
    chunks, size = [], 0
    while True:
        if message["type"] == "http.disconnect":
            raise plait.CancelledError("the client left")
        chunks.append(message.get("body", b""))
        if (size := size + len(chunks[-1])) > most:
            raise too_large(most)
        ticket.hold(size)
        if not message.get("more_body"):
            return chunks
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                message = await receive()
        except TimeoutError:
            stalled = f"no more of the body came for {_STALL_SECONDS} seconds"
            raise HTTPException(408, stalled, {"connection": "close"}) from None


def decode_chunks(
    chunks: list[bytes], headers: Headers, inputs: Sequence[plait.TensorSpec], most: int
) -> tuple[Request, int]:
    """Also gives the bytes that the request now holds, which may be more than were sent."""
    body = b"".join(chunks)  # a long join releases the GIL
    chunks.clear()
    if is_compressed(headers) and len(body := compression.decompress(body, most + 1)) > most:
        raise too_large(most)
    request = decode(body, json_length(headers), inputs)
    return request, max(len(body), sum(array.nbytes for array in request.tensors.values()))


def outgoing(reply: Reply, coding: bytes | None) -> Outgoing:
    parts = [reply.json, *reply.blobs]
    headers = [_BINARY, (JSON_LENGTH, b"%d" % len(reply.json))] if reply.blobs else [JSON]
    if coding:
        parts = [compression.compress(parts, coding)]
        headers.append((b"content-encoding", coding))
    size = sum(map(len, parts))
    headers.append((b"content-length", b"%d" % size))
    return headers, [b"".join(parts)] if size <= SMALL_BYTES else parts


async def send_parts(send: Send, reply: Outgoing, takes_views: bool) -> None:
    """ASGI promises only that a server takes `bytes`."""
    headers, parts = reply
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    for number, part in enumerate(parts, 1):
        body = part if takes_views else bytes(part)
        await send({"type": "http.response.body", "body": body, "more_body": number < len(parts)})
