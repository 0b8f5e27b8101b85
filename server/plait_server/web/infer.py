"""The infer route, as plain ASGI: FastAPI's routing would cost more than a small model's run."""

import asyncio
import re
from time import perf_counter_ns
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

import plait
from plait_server.protocol.reply import Reply, encode
from plait_server.protocol.request import decode
from plait_server.repository import Repository, ServedModel
from plait_server.web.errors import error_response

_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_JSON_LENGTH = b"inference-header-content-length"

# Up to here, decoding, encoding or copying is quicker than handing it to a thread.
_SMALL_BYTES = 64 * 1024
# Watching for a disconnect takes a task, which a run that ends sooner than this is spared.
_WATCH_AFTER_SECONDS = 0.002


class InferRoute:
    """Answers infer requests, and passes all others to `rest`."""

    def __init__(self, rest: ASGIApp, repository: Repository, max_body_size: int) -> None:
        self._rest = rest
        self._repository = repository
        self._max_body_size = max_body_size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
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
            reply = await self._infer(model, dict(scope["headers"]), receive)
        except Exception as error:
            response = error_response(error)
            statistics.statuses[response.status_code] += 1
            await response(scope, receive, send)
        else:
            statistics.statuses[200] += 1
            statistics.request.add(perf_counter_ns() - arrived)
            await _send_reply(reply, send)
        finally:
            statistics.in_flight -= 1

    async def _infer(
        self, model: ServedModel, headers: dict[bytes, bytes], receive: Receive
    ) -> Reply:
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise HTTPException(501, "compressed requests are not supported")
        json_length = _json_length(headers)
        body = await self._read_body(int(headers.get(b"content-length", 0)), receive)
        if len(body) <= _SMALL_BYTES:
            request = decode(body, json_length, model.program.inputs)
        else:
            request = await asyncio.to_thread(decode, body, json_length, model.program.inputs)

        fetch = model.submit(request)
        await _until_done(fetch, receive)
        results, times = fetch.result(), fetch.times
        model.statistics.queue.add(times.started - times.submitted)
        model.statistics.run.add(times.ended - times.started)

        if sum(map(_size_of, results.values())) <= _SMALL_BYTES:
            return encode(model.name, model.version, request, results)
        return await asyncio.to_thread(encode, model.name, model.version, request, results)

    async def _read_body(self, announced: int, receive: Receive) -> bytes:
        chunks, size = [], 0
        while max(announced, size) <= self._max_body_size:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise plait.CancelledError("the client left")
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if not message.get("more_body") and size <= self._max_body_size:
                return b"".join(chunks)
        raise HTTPException(
            413, f"the body is larger than {self._max_body_size} bytes (--max-body-size)"
        )


def _json_length(headers: dict[bytes, bytes]) -> int | None:
    text = headers.get(_JSON_LENGTH)
    if text is None:
        return None
    if not text.isdigit() or len(text) > 18:
        raise plait.InputError("Inference-Header-Content-Length is not a count of bytes")
    return int(text)


def _size_of(result: Any) -> int:
    if isinstance(result, list):
        return sum(map(_size_of, result))
    return 0 if result is None else int(result.nbytes)


async def _until_done(fetch: plait.Fetch, receive: Receive) -> None:
    """Waits for a run, and cancels it if its client leaves or the server stops."""
    if fetch.done():
        return
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    watch: asyncio.Handle | asyncio.Task[None]
    fetch.add_done_callback(lambda _: loop.call_soon_threadsafe(done.set))

    async def cancel_on_disconnect() -> None:
        await receive()  # the body has been read, so nothing else can come
        fetch.cancel()

    def start_watching() -> None:
        nonlocal watch
        watch = loop.create_task(cancel_on_disconnect())

    watch = loop.call_later(_WATCH_AFTER_SECONDS, start_watching)
    try:
        await done.wait()
    except asyncio.CancelledError:
        fetch.cancel()
        raise
    finally:
        watch.cancel()


async def _send_reply(reply: Reply, send: Send) -> None:
    parts = [reply.json, *reply.blobs]
    size = sum(map(len, parts))
    headers = [(b"content-length", b"%d" % size)]
    if reply.blobs:
        headers.append((b"content-type", b"application/octet-stream"))
        headers.append((_JSON_LENGTH, b"%d" % len(reply.json)))
    else:
        headers.append((b"content-type", b"application/json"))
    if size <= _SMALL_BYTES:
        parts = [b"".join(parts)]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    for part in parts[:-1]:
        await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body", "body": parts[-1]})
