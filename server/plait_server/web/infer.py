"""The infer route, as plain ASGI: FastAPI's routing would cost more than a small model's run."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns
from typing import TypeVar, TypeVarTuple

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

import plait
from plait_server.protocol.messages import Reply, Request
from plait_server.protocol.reply import TooLongError, encode
from plait_server.protocol.request import decode
from plait_server.repository import Repository, ServedModel
from plait_server.web.connection import JOIN_WRITES
from plait_server.web.errors import error_response
from plait_server.web.waiting import WaitingRoom

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_JSON_LENGTH = b"inference-header-content-length"
_JSON = (b"content-type", b"application/json")
_BINARY = (b"content-type", b"application/octet-stream")

# Up to here, decoding, encoding or copying is quicker than handing it to a thread.
_SMALL_BYTES = 64 * 1024
_FEW_ELEMENTS = 8 * 1024
# This work holds the GIL, so more threads would only crowd out the event loop.
_CODING_THREADS = 2


class InferRoute:
    """Answers infer requests, and passes all others to `rest`."""

    def __init__(self, rest: ASGIApp, repository: Repository, max_body_size: int) -> None:
        self._rest = rest
        self._repository = repository
        self._max_body_size = max_body_size
        self._waiting = WaitingRoom()
        self._coders = ThreadPoolExecutor(_CODING_THREADS, "plait-coder")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A small request to a cheap plan goes through here without once leaving the loop."""
        route = scope["type"] == "http" and _PATH.fullmatch(scope["path"])
        if not route:
            await self._rest(scope, receive, send)
            return
        try:
            if scope["method"] != "POST":
                raise HTTPException(405, "infer takes a POST request", {"allow": "POST"})
            model = self._repository.find(route[1], route[2])
        except (HTTPException, plait.PlaitError) as error:
            await error_response(error)(scope, receive, send)
            return

        statistics, arrived = model.statistics, perf_counter_ns()
        statistics.in_flight += 1
        try:
            request = await self._read(model, dict(scope["headers"]), receive)
            feeds, names = model.arguments(request)
            started = perf_counter_ns()
            results = model.interpreter.run_if_cheap(feeds, names, request.timeout)
            if results is None:
                fetch = model.interpreter.submit(feeds, names, request.timeout)
                await self._waiting.until_done(fetch, receive)
                results, times, group_size = fetch.result(), fetch.times, fetch.group_size
            else:
                times, group_size = plait.RunTimes(started, started, perf_counter_ns()), 1
            try:
                reply = encode(model.name, model.version, request, results, _FEW_ELEMENTS)
            except TooLongError:
                reply = await self._aside(encode, model.name, model.version, request, results)
        except Exception as error:
            response = error_response(error)
            statistics.note_failure(arrived, response.status_code, perf_counter_ns())
            await response(scope, receive, send)
        else:
            statistics.note_success(arrived, times, group_size, perf_counter_ns())
            scope["state"][JOIN_WRITES]()
            if reply.blobs:
                await _send_binary(reply, send)
            else:
                headers = [(b"content-length", b"%d" % len(reply.json)), _JSON]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": reply.json})
        finally:
            statistics.in_flight -= 1

    async def _read(
        self, model: ServedModel, headers: dict[bytes, bytes], receive: Receive
    ) -> Request:
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise HTTPException(501, "compressed requests are not supported")
        json_length = _count(headers[_JSON_LENGTH]) if _JSON_LENGTH in headers else None
        limit = self._max_body_size
        if int(headers.get(b"content-length", 0)) > limit:
            raise self._too_large()
        chunks, size, more = [], 0, True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise plait.CancelledError("the client left")
            chunk, more = message.get("body", b""), message.get("more_body", False)
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise self._too_large()
        if size <= _SMALL_BYTES:
            return decode(b"".join(chunks), json_length, model.program.inputs)
        return await self._aside(_decode_chunks, chunks, json_length, model.program)

    def _aside(self, work: Callable[[*_Arguments], _T], *args: *_Arguments) -> asyncio.Future[_T]:
        return asyncio.get_running_loop().run_in_executor(self._coders, work, *args)

    def _too_large(self) -> HTTPException:
        return HTTPException(
            413, f"the body is larger than {self._max_body_size} bytes (--max-body-size)"
        )


def _count(text: bytes) -> int:
    if not text.isdigit() or len(text) > 18:
        raise plait.InputError("Inference-Header-Content-Length is not a count of bytes")
    return int(text)


def _decode_chunks(chunks: list[bytes], json_length: int | None, program: plait.Program) -> Request:
    body = b"".join(chunks)  # a long join releases the GIL
    chunks.clear()
    return decode(body, json_length, program.inputs)


async def _send_binary(reply: Reply, send: Send) -> None:
    parts = [reply.json, *reply.blobs]
    size = sum(map(len, parts))
    headers = [(b"content-length", b"%d" % size), _BINARY, (_JSON_LENGTH, b"%d" % len(reply.json))]
    if size <= _SMALL_BYTES:
        parts = [b"".join(parts)]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    for part in parts[:-1]:
        await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body", "body": parts[-1]})
