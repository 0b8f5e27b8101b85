"""Requests, each with the very reply that an idle server gives it.

An answer has the same bits alone and under load, and every request has an id of its own, so a
reply under load is right only if it is one of these.
"""

import contextlib
import itertools
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import np_to_triton_dtype

from benchmarks.serving.servers import HOST, ServerError
from benchmarks.serving.workloads import Workload
from tests.zoo.feeds import Feeds
from tests.zoo.oracle import reference_outputs, reference_session, relative_error

BAD_REQUEST = "bad request"

_JSON_LENGTH = "Inference-Header-Content-Length"
_TOLERANCE = 2e-4


@dataclass(frozen=True)
class Exchange:
    """`label` is the model's name, or `BAD_REQUEST`. `request` is whole, and `reply` a body."""

    label: str
    request: bytes
    reply: bytes


def call(port: int, method: str, route: str) -> int:
    with contextlib.closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request(method, route)
        return connection.getresponse().status


def good_exchanges(port: int, name: str, workload: Workload, count: int) -> Iterator[Exchange]:
    """Each answer is checked against onnxruntime's."""
    session = reference_session(workload.model())
    for number, feeds in enumerate(_first(workload, count)):
        expected = reference_outputs(session, feeds)
        outputs = [InferRequestedOutput(output, workload.binary) for output in expected]
        body, json_length = InferenceServerClient.generate_request_body(
            _inputs(feeds, workload.binary), outputs, request_id=str(number)
        )
        request = _message(name, body, json_length)
        response, reply = _send(port, request, 200)
        result = InferenceServerClient.parse_response_body(
            reply, header_length=response.getheader(_JSON_LENGTH)
        )
        for output, wanted in expected.items():
            if not (error := relative_error(result.as_numpy(output), wanted)) <= _TOLERANCE:
                raise ServerError(f"{name}'s {output} differs from onnxruntime's by {error:.1e}")
        yield Exchange(name, request, reply)


def bad_exchanges(port: int, name: str, workload: Workload) -> Iterator[Exchange]:
    """Cut short, not JSON, of the wrong rank, and for token ids, out of range."""
    [feeds] = _first(workload, 1)
    wrong = [{key: array[None] for key, array in feeds.items()}]
    if (ids := feeds.get("input_ids")) is not None:
        # Only one, since of several the error may name any.
        wrong.append(feeds | {"input_ids": np.insert(ids[:, 1:], 0, 10**6, axis=1)})
    (body, json_length), *others = (
        InferenceServerClient.generate_request_body(_inputs(each, workload.binary))
        for each in (feeds, *wrong)
    )
    for content in [(body[:-3], json_length), (b"<html>", None), *others]:
        request = _message(name, *content)
        yield Exchange(BAD_REQUEST, request, _send(port, request, 400)[1])


def _first(workload: Workload, count: int) -> Iterator[Feeds]:
    return itertools.islice(workload.requests(np.random.default_rng(0)), count)


def _inputs(feeds: Feeds, binary: bool) -> list[InferInput]:
    return [
        InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, binary)
        for name, x in feeds.items()
    ]


def _message(model: str, body: bytes, json_length: int | None) -> bytes:
    head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}"
    if json_length:
        head += f"\r\n{_JSON_LENGTH}: {json_length}"
    return f"{head}\r\n\r\n".encode() + body


def _send(port: int, request: bytes, status: int) -> tuple[HTTPResponse, bytes]:
    with socket.create_connection((HOST, port), timeout=60) as connection:
        connection.sendall(request)
        response = HTTPResponse(connection)
        response.begin()
        reply = response.read()
    if response.status != status:
        raise ServerError(f"status {response.status}, not {status}: {reply[:300]!r}")
    return response, reply
