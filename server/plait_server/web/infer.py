"""The infer route, as plain ASGI: FastAPI's routing would cost more than a small model's run."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import plait
from plait_server.logs import REQUEST_ID
from plait_server.protocol.classification import top_classes
from plait_server.protocol.compression import preferred_coding
from plait_server.protocol.messages import Request
from plait_server.protocol.reply import encode_if_short
from plait_server.protocol.request import decode
from plait_server.repository import Repository
from plait_server.served import ServedModel
from plait_server.settings import ServeSettings
from plait_server.web import bodies
from plait_server.web.admission import Admission, Ticket
from plait_server.web.bodies import JSON, JSON_LENGTH, SMALL_BYTES, Headers, Outgoing
from plait_server.web.connection import JOIN_WRITES, joining
from plait_server.web.errors import error_response
from plait_server.web.waiting import WaitingRoom

type _Results = dict[str, Any]

_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")

# Up to here, encoding is quicker than handing it to a thread.
_FEW_ELEMENTS = 8 * 1024
# This work holds the GIL, so more threads would only crowd out the event loop.
_CODING_THREADS = 2
# An element's text, and the copies made in joining it to the rest.
_BYTES_PER_TEXT_ELEMENT = 64
# The protocol counts priorities down from 1, and the engine up from 0.
_BEYOND_PRIORITIES = 2**64


class InferRoute:
    """Answers infer requests, and passes all others to `rest`."""

    def __init__(self, rest: ASGIApp, repository: Repository, settings: ServeSettings) -> None:
        self._rest = rest
        self._repository = repository
        self._max_body_size = int(settings.max_body_size)
        self._small_bytes = min(SMALL_BYTES, self._max_body_size)
        self._admission = Admission(int(settings.max_queue_bytes))
        self._waiting = WaitingRoom()
        self._coders = ThreadPoolExecutor(_CODING_THREADS, "plait-coder")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A small request to a cheap plan goes through here without once leaving the loop."""
        route = scope["type"] == "http" and (_PATH.fullmatch(scope["path"]) or _below_root(scope))
        if not route:
            await self._pass_on(scope, receive, send)
            return
        try:
            if scope["method"] != "POST":
                raise HTTPException(405, "infer takes a POST request", {"allow": "POST"})
            model = self._repository.find(route[1], route[2])
        except (HTTPException, plait.PlaitError) as error:
            await error_response(error, scope)(scope, receive, joining(scope, send))
            return

        statistics, arrived = model.statistics, perf_counter_ns()
        statistics.in_flight += 1
        headers, ticket = dict(scope["headers"]), None
        join_writes = scope["state"].get(JOIN_WRITES) if "state" in scope else None
        try:
            size = int(headers.get(b"content-length", 0))
            if size > self._small_bytes or self._admission.nbytes:
                self._require_room(model, size)
            message = await receive()
            body = message.get("body")
            if (
                body
                and len(body) == size <= self._small_bytes
                and not message.get("more_body")
                and b"content-encoding" not in headers
            ):
                json_length = bodies.json_length(headers) if JSON_LENGTH in headers else None
                request = decode(body, json_length, model.inputs)
            else:
                ticket = Ticket(self._admission, model)
                request, size = await self._read(model, headers, message, receive, ticket)
            if request.id:
                scope[REQUEST_ID] = request.id

            feeds, names = model.arguments(request)
            started = perf_counter_ns()
            timeout = request.timeout and max(0, request.timeout - (started - arrived) / 1e9)
            results = model.interpreter.run_if_cheap(feeds, names, timeout)
            if results is None:
                ticket = ticket or Ticket(self._admission, model)
                ticket.join_queue(size)
                priority = request.priority and _BEYOND_PRIORITIES - request.priority
                fetch = model.interpreter.submit(feeds, names, timeout, priority=priority)
                results = await self._waiting.result(fetch, receive, timeout)
                times, group_size = fetch.times, fetch.group_size
            else:
                times, group_size = plait.RunTimes(started, started, perf_counter_ns()), 1

            accepted = headers.get(b"accept-encoding")
            coding = preferred_coding(accepted) if accepted else None
            reply = None
            if not coding and not request.classes:
                reply = encode_if_short(model.name, model.version, request, results, _FEW_ELEMENTS)
            if reply is None:
                job = self._coders.submit(_encode_slowly, model, request, results, coding)
                answer: Outgoing | bytes = await asyncio.wrap_future(job)
            else:
                answer = bodies.outgoing(reply, None) if reply.blobs else reply.json
        except (Exception, asyncio.CancelledError) as error:
            response = error_response(error, scope)
            # It refers to this frame, which would keep the tensors until the next collection.
            error.__traceback__ = None
            statistics.note_failure(arrived, response.status_code, perf_counter_ns())
            if join_writes:
                join_writes()
            await response(scope, receive, send)
        else:
            rows = model.rows(request) if model.takes_batches else 1
            statistics.note_success(rows, arrived, times, group_size, perf_counter_ns())
            if join_writes:
                join_writes()
            if isinstance(answer, bytes):
                fields = [(b"content-length", b"%d" % len(answer)), JSON]
                await send({"type": "http.response.start", "status": 200, "headers": fields})
                await send({"type": "http.response.body", "body": answer})
            else:
                await bodies.send_parts(send, answer, takes_views=bool(join_writes))
        finally:
            statistics.in_flight -= 1
            if ticket:
                ticket.give_back()

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._rest(scope, receive, send)
            return
        try:
            await self._rest(scope, receive, joining(scope, send))
        except asyncio.CancelledError as error:
            await error_response(error)(scope, receive, send)

    def _require_room(self, model: ServedModel, size: int) -> None:
        """From the headers alone, so that a refusal takes little from the admitted requests."""
        if size > self._max_body_size:
            raise bodies.too_large(self._max_body_size)
        self._admission.require_place(model)
        self._admission.require_bytes(size)

    async def _read(
        self, model: ServedModel, headers: Headers, first: Message, receive: Receive, ticket: Ticket
    ) -> tuple[Request, int]:
        """A body that is long, compressed or in several pieces. Also gives its size, decoded."""
        is_compressed = bodies.is_compressed(headers)
        chunks = await bodies.read_chunks(first, receive, ticket, self._max_body_size)
        size = sum(map(len, chunks))
        if size <= SMALL_BYTES and not is_compressed:
            return bodies.decode_chunks(chunks, headers, model.inputs, self._max_body_size)
        ticket.join_queue(size)
        job = self._coders.submit(
            bodies.decode_chunks, chunks, headers, model.inputs, self._max_body_size
        )
        return await self._waiting.result(job, receive)


def _below_root(scope: Scope) -> re.Match[str] | None:
    """Under a server that mounts the application at a prefix."""
    root = scope.get("root_path")
    return _PATH.fullmatch(scope["path"].removeprefix(root.rstrip("/"))) if root else None


def _encode_slowly(
    model: ServedModel, request: Request, results: _Results, coding: bytes | None
) -> Outgoing:
    for name, count in (request.classes or {}).items():
        labels, batched = model.labels.get(name, ()), model.max_batch_size > 0
        results[name] = top_classes(name, results[name], count, labels, batched)

    allowed = plait.memory_limit() // _BYTES_PER_TEXT_ELEMENT
    if (reply := encode_if_short(model.name, model.version, request, results, allowed)) is None:
        raise plait.MemoryLimitError(
            f"a reply may have {allowed} elements as text (--max-request-memory); "
            "ask for binary outputs"
        )
    return bodies.outgoing(reply, coding)
