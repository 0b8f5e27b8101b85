"""Each limit is tried against a server that may have only so much memory and processor time."""

import gzip
import json
import socket
import tracemalloc

import numpy as np
import psutil
import pytest

from plait import InputError
from plait_server.protocol import long_data, request
from plait_server.protocol.limits import MAX_ENVELOPE_BYTES, MAX_RANK, MAX_STRINGS
from plait_server.protocol.messages import Request
from plait_server.protocol.reply import encode
from plait_server.web.errors import error_response
from tests.helpers import model_bytes
from tests.server.process import serve
from tests.server.samples import DIGITS, ROOT, SEVEN, data_of, error_of, tensor

MIB = 1 << 20
BODY = 16 * MIB
INFER = "/v2/models/digits/infer"


def body_of(data, datatype="FP32", shape=(1, 64)):
    text = json.dumps({"inputs": [tensor("pixels", datatype, shape, "@")]}).encode()
    return text.replace(b'"@"', data)


@pytest.fixture(scope="module")
def capped(tmp_path_factory, warm):
    path = tmp_path_factory.mktemp("models") / "fill.onnx"
    path.write_bytes(model_bytes("(int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }"))
    limits = "--max-body-size", BODY, "--max-request-memory", 32 * MIB
    with serve(DIGITS, path, *limits, env=warm) as running:
        # Threads reserve address space, so they are started before it is capped.
        assert data_of(running.http.post(INFER, content=body_of(b"[0" + b",0" * 63 + b"]")))
        top = psutil.Process(running.process.pid)
        for process in (top, *top.children()):
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 192 * MIB,) * 2)
            process.rlimit(psutil.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + 30,) * 2)
        yield running


FILL = BODY - 200
HOSTILE = {
    "open brackets": (lambda: b"[" * FILL, "outside"),
    "deep data": (lambda: body_of(b"[" * (FILL // 2) + b"]" * (FILL // 2)), "nested more than"),
    "deep rows": (lambda: body_of(b"[" * 33 + b"1" + b"]" * 33), "nested more than"),
    "rank": (lambda: body_of(b"[1]", shape=[1] * (MAX_RANK + 1)), "at most 32"),
    "objects": (lambda: body_of(b"[{}" + b",{}" * (FILL // 3) + b"]"), "outside"),
    "cut short": (lambda: body_of(b"[1" + b",1" * (FILL // 2))[:-3], "cut short"),
    "many inputs": (lambda: b'{"inputs":[1' + b",1" * (MIB // 3) + b"]}", "inputs[0]"),
    "a vast shape": (lambda: body_of(b"[1" + b",1" * MIB + b"]", shape=[2**40]), "needs"),
    "a vast number": (lambda: body_of(b"[" + b"9" * FILL + b"]"), "not valid JSON"),
    "many strings": (lambda: body_of(b'["ab"]', "BYTES", [MAX_STRINGS + 1]), "at most"),
    "unclaimed strings": (lambda: body_of(b'[""' + b',"ab"' * (FILL // 5) + b"]", "BYTES"), "has"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_body_is_refused_within_the_caps(capped, name):
    make, cause = HOSTILE[name]
    message = error_of(capped.http.post(INFER, content=make()))
    assert cause in message
    assert len(message) < 300
    assert data_of(capped.infer("digits", SEVEN))


def test_the_limit_on_a_body_holds_after_decompression(capped):
    def post(content):
        return capped.http.post(INFER, content=content, headers={"content-encoding": "gzip"})

    data = b"[0" + b",0" * 63
    full = body_of(data.ljust(BODY - len(body_of(b"]"))) + b"]")
    assert data_of(post(gzip.compress(full, 1)))
    for content in (full + b" ", bytes(256 * MIB)):
        assert f"{BODY} bytes" in error_of(post(gzip.compress(content, 1)), 413)


def test_a_small_request_cannot_ask_for_a_huge_tensor_or_a_huge_text(capped):
    def fill(count, **parameters):
        return capped.infer("fill", tensor("n", "INT64", [1], [count]), parameters=parameters)

    assert "a run may use 32 MiB" in error_of(fill(2**33))
    assert "ask for binary" in error_of(fill(MIB))
    assert len(fill(MIB, binary_data_output=True).content) > 4 * MIB


@pytest.mark.parametrize(
    ("start", "status"), [(b"POST / HTTP/1.1\r\nx: ", b"431"), (b"\x16\x03\x01", b"400")]
)
def test_a_head_that_is_endless_or_not_http_is_refused(capped, start, status):
    host, port = capped.address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        with pytest.raises(ConnectionError):
            connection.sendall(start + b"a" * 64 * MIB)
        reply = connection.recv(1000)
    assert reply.split()[1] == status
    assert json.loads(reply.partition(b"\r\n\r\n")[2])["error"]


def test_an_unexpected_error_shows_nothing_of_the_server(caplog):
    response = error_response(FileNotFoundError(2, "No such file", str(ROOT)))
    assert response.status_code == 500
    assert str(ROOT) in caplog.text
    assert str(ROOT).encode() not in response.body


def numbers(count):
    return body_of(json.dumps([[0.25] * 100] * (count // 100)).encode(), shape=[count // 100, 100])


def strings(count):
    return body_of(json.dumps(['a "b", [c]: \\'] * count).encode(), "BYTES", [count])


def many_inputs(count):
    inputs = [tensor(f"x.{n}", "INT64", [200], [7] * 200) for n in range(count // 200)]
    return json.dumps({"inputs": inputs}).encode()


@pytest.mark.parametrize("make", [numbers, strings, many_inputs])
def test_work_and_memory_grow_linearly_and_no_parser_gets_much_at_once(parsed_lengths, make):
    def cost(count):
        body = make(count)
        parsed_lengths.clear()
        tracemalloc.start()
        tensors = request.decode(body, None, ()).tensors
        assert sum(array.size for array in tensors.values()) == count
        encode("model", "1", Request({}), tensors)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([sum(parsed_lengths), peak])

    assert (cost(500_000) < 11 * cost(50_000)).all()
    assert max(parsed_lengths) < 2 * long_data.PIECE_BYTES


@pytest.mark.parametrize("make", [numbers, strings])
@pytest.mark.parametrize("damage", [lambda body: body[:-9], lambda body: b"{," + body[1:]])
def test_no_parser_gets_much_of_a_broken_body(parsed_lengths, make, damage):
    with pytest.raises(InputError, match="not valid JSON"):
        request.decode(damage(make(300_000)), None, ())
    assert max(parsed_lengths, default=0) <= MAX_ENVELOPE_BYTES
