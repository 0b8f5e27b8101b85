"""Requests as people write them get the clean answer, and wrong ones an error that says why."""

import json
import socket

import numpy as np
import pytest

from tests.server.process import PATIENCE, serve, wait_for
from tests.server.samples import FOREVER, PIXELS, SEVEN, data_of, error_of, tensor

INFER = "/v2/models/digits/infer"
CLEAN = json.dumps({"inputs": [SEVEN]})


@pytest.mark.parametrize(
    "body",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        json.dumps({"inputs": [SEVEN]}, indent="\t").replace("\n", "\r\n"),
        json.dumps({"inputs": [SEVEN | {"data": PIXELS.tolist(), "shape": [1.0, 64.0]}]}),
        json.dumps({"id": "", "inputs": [SEVEN], "outputs": [], "parameters": {"mine": 1}}),
        json.dumps({"id": None, "inputs": [SEVEN | {"parameters": None}], "outputs": None}),
    ],
    ids=["mark", "utf-16", "windows", "nested", "empty-fields", "null-fields"],
)
@pytest.mark.parametrize("headers", [{}, {"content-type": "application/x-www-form-urlencoded"}])
def test_other_spellings_give_the_same_reply(server, body, headers):
    response = server.http.post(INFER, content=body, headers=headers)
    assert data_of(response)
    assert response.content == server.infer("digits", SEVEN).content


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([], ["pixels"]),
        ([SEVEN | {"name": "pixel"}], ["unknown input 'pixel'", "'pixels'"]),
        ([SEVEN, SEVEN], ["'pixels' is given twice"]),
        ([SEVEN | {"datatype": "INT32"}], ["pixels", "int32", "float32"]),
        ([SEVEN | {"datatype": "float"}], ["pixels", "unknown datatype 'float'", "FP32"]),
        ([SEVEN | {"shape": [64]}], ["pixels", "[64]"]),
        ([SEVEN | {"shape": [2, 32]}], ["pixels", "32", "64"]),
        ([SEVEN | {"shape": [2, 64]}], ["pixels", "needs 128 elements", "has 64"]),
        ([SEVEN | {"shape": [-1, 64]}], ["'pixels': shape[0] should be greater than"]),
        ([SEVEN | {"shape": [0, 2**62, 2**62], "data": []}], ["pixels", "too large"]),
        ([SEVEN | {"shape": [10**4000] * 2}], ["pixels", "shape[0] should be less than"]),
        ([SEVEN | {"data": None}], ["pixels", "exactly one of data"]),
        ([SEVEN | {"data": [None] * 64}], ["pixels", "element 0 is null"]),
        ([{"name": "pixels", "data": []}], ["'pixels': shape is missing"]),
        ([7], ["inputs[0] should be an object"]),
    ],
)
def test_a_wrong_input_is_named(server, inputs, words):
    message = error_of(server.infer("digits", *inputs))
    assert all(word in message for word in words), message


def test_an_index_out_of_range_is_given(server):
    assert "77" in error_of(server.infer("lookup", tensor("index", "INT64", [2], [0, 77])))
    assert data_of(server.infer("lookup", tensor("index", "INT64", [1], [2.0]))) == {"y": [30]}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "not valid JSON"),
        (CLEAN[:-1], "not valid JSON"),
        (b"\x80\x81", "not valid JSON"),
        ("[]", "JSON object"),
        ('{"pixels": [1]}', "inputs is missing"),
        ('{"id": "\\ud800", "inputs": []}', "id"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_body_that_is_no_request(server, body, cause):
    assert cause in error_of(server.http.post(INFER, content=body))


@pytest.mark.parametrize(
    ("size", "sent", "length", "cause"),
    [
        (256, 200, None, "'pixels': binary_data_size is 256, but 200 bytes are left"),
        (200, 200, None, "'pixels': shape [1, 64] needs 64 elements"),
        (256, 260, None, "the last 4 bytes"),
        (256, 256, "-1", "not a count of bytes"),
        (256, 256, "99999", "is 99999, but the body has"),
    ],
)
def test_binary_sizes_must_add_up(server, size, sent, length, cause):
    described = SEVEN | {"data": None, "parameters": {"binary_data_size": size}}
    text = json.dumps({"inputs": [described]}).encode()
    headers = {"Inference-Header-Content-Length": length or str(len(text))}
    assert cause in error_of(server.http.post(INFER, content=text + bytes(sent), headers=headers))


def test_every_failure_has_the_protocols_form(server):
    assert "POST" in error_of(server.http.get(INFER), 405)
    assert error_of(server.http.get("/nowhere"), 404)
    assert error_of(server.http.post("/v2"), 405)
    assert "version '2'" in error_of(server.infer("digits/versions/2", SEVEN), 404)
    packed = {"content": CLEAN, "headers": {"content-encoding": "br"}}
    assert "gzip or deflate" in error_of(server.http.post(INFER, **packed), 501)


def test_inner_values_look_like_names_that_do_not_exist(server):
    for ask in (
        lambda name: server.infer("digits", SEVEN, outputs=[{"name": name}]),
        lambda name: server.infer("digits", SEVEN | {"name": name}),
    ):
        names = ("hidden", "hidden_weight", "imagined")
        assert len({error_of(ask(name)).replace(name, "") for name in names}) == 1


@pytest.fixture(scope="module")
def configured(warm):
    with serve("--allow-inspect", env=warm | {"PLAIT_MAX_BODY_SIZE": "4KiB"}) as running:
        yield running


def test_inner_values_can_be_allowed(configured):
    hidden = data_of(configured.infer("digits", SEVEN, outputs=[{"name": "hidden"}]))["hidden"]
    assert len(hidden) == 128
    assert min(hidden) == 0 < max(hidden)
    even = data_of(configured.infer("digits", tensor("logits", "FP32", [1, 10], [0] * 10)))
    np.testing.assert_allclose(even["probabilities"], 0.1, 1e-6)


def test_the_runtime_report_names_inner_values_only_if_they_are_allowed(server, configured):
    route = "/v2/models/digits/runtime"
    builds = configured.http.get(route).json()["model"]["builds"]
    steps = [step for build in builds for step in build["steps"]]
    inner = {name for step in steps for name in (*step["outputs"], *step["sources"])}
    assert "hidden" in inner
    [build] = server.http.get(route).json()["model"]["builds"]
    shown = {name for step in build["steps"] for name in (*step["outputs"], *step["sources"])}
    assert "probabilities" in shown & inner <= set(build["fetches"])
    assert "hidden" not in server.http.get(route).text


def test_the_body_has_a_limit(configured):
    full = CLEAN.encode().ljust(4096)
    assert data_of(configured.http.post(INFER, content=full))
    for content in (full + b" ", iter([full, b" "])):  # with a length, and in chunks
        assert "4096 bytes" in error_of(configured.http.post(INFER, content=content), 413)


def test_a_timeout_stops_a_run(server):
    assert error_of(server.infer("count", FOREVER, parameters={"timeout": 20_000}), 503)


def test_a_disconnect_stops_a_run(server):
    with server.abandoned("count", FOREVER):
        pass
    wait_for(lambda: server.metric("plait_requests_total", model="count", status="499") == 1)
    assert data_of(server.infer("count", FOREVER | {"data": [3]})) == {"total": [3]}


@pytest.mark.parametrize(
    "path", ["/v2/health/live", "/v2/models/absent/ready", "/v2/models/x/infer"]
)
def test_a_short_reply_comes_whole_and_one_without_a_body_is_not_held_back(server, path):
    host, port = server.address.split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        for method, end in [("HEAD", b"\r\n\r\n"), ("GET", b"}")] * 2:
            connection.sendall(f"{method} {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
            assert connection.recv(4096).endswith(end)
