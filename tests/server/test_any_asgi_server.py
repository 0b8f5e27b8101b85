"""The infer route asks for nothing beyond ASGI, so that other servers can host it."""

import asyncio
import json

import numpy as np
import pytest

import plait
from plait_server.served import ServedModel
from plait_server.settings import ServeSettings
from plait_server.web import bodies
from plait_server.web.infer import InferRoute
from tests.server.samples import DIGITS, PIXELS, SEVEN, assert_reads_digits


class OneModel:
    def find(self, name, version):
        return ServedModel(name, plait.load(DIGITS))


def exchange(*messages):
    """Under a prefix, with no `state`, no Content-Length and the body in pieces."""
    scope = {"type": "http", "method": "POST", "headers": [], "root_path": "/at"}
    incoming, sent = asyncio.Queue(), []
    for message in messages:
        incoming.put_nowait({"type": "http.request"} | message)

    async def send(message):
        sent.append(message)

    route = InferRoute(None, OneModel(), ServeSettings())
    asyncio.run(route(scope | {"path": "/at/v2/models/digits/infer"}, incoming.get, send))
    start, *parts = sent
    assert {type(part["body"]) for part in parts} == {bytes}
    return start["status"], dict(start["headers"]), b"".join(part["body"] for part in parts)


@pytest.mark.parametrize("rows", [1, 2000])
def test_a_bare_scope_is_enough(rows):
    pixels = SEVEN | {"shape": [rows, 64], "data": SEVEN["data"] * rows}
    body = json.dumps({"inputs": [pixels], "parameters": {"binary_data_output": True}}).encode()
    status, headers, content = exchange({"body": body, "more_body": True}, {})
    assert (status, int(headers[b"content-length"])) == (200, len(content))
    blob = content[int(headers[bodies.JSON_LENGTH]) :]
    assert_reads_digits(np.frombuffer(blob, np.float32), np.tile(PIXELS, (rows, 1)))


def test_a_body_that_stops_arriving_is_given_up(monkeypatch):
    monkeypatch.setattr(bodies, "_STALL_SECONDS", 0.01)
    status, headers, _ = exchange({"body": b"{", "more_body": True})
    assert (status, headers[b"connection"]) == (408, b"close")
