"""A server with one thread and short queues, kept busy by a run that never ends."""

import http.client
import json
import re
from contextlib import ExitStack, closing

import pytest

from tests.helpers import model_bytes
from tests.server.process import PATIENCE, serve, wait_for
from tests.server.samples import DIGITS, FOREVER, SEVEN, data_of, error_of, save_model, tensor

QUEUE, QUEUE_BYTES = 8, 1 << 20
COUNT = "/v2/models/count/infer"
# Sequences have no native kernels, so each trip is Python that holds the GIL.
HOST_STEPS = """(int64 times) => (float[1] y) <float[1] x = {1}, bool yes = {1}, int64 zero = {0}> {
    y = Loop(times, yes, x) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)  items = SequenceConstruct(a, a)  b = SequenceAt(items, zero)
    }>
}"""


@pytest.fixture(scope="module")
def small(tmp_path_factory, warm):
    folder = tmp_path_factory.mktemp("models")
    models = [save_model(name, folder / f"{name}.onnx") for name in ("count", "scale")]
    limits = "--threads", 1, "--max-queue-size", QUEUE, "--max-queue-bytes", QUEUE_BYTES
    with serve(DIGITS, *models, *limits, env=warm) as running:
        yield running


def in_flight(server, model="count"):
    return server.metric("plait_requests_in_flight", model=model)


def answered(server, status):
    return server.metric("plait_requests_total", model="count", status=str(status))


def runs(server):
    figures = server.http.get("/v2/models/count/runtime").json()["model"]["runs"]
    return figures["succeeded"] + figures["failed"]


def times(count):
    return FOREVER | {"data": [count]}


@pytest.fixture
def send(small):
    """Sends a request, waits until the server has it, and gives its connection."""

    def sent(*inputs, route=COUNT, padding=0, withheld=0, **parameters):
        before = in_flight(small)
        body = json.dumps({"inputs": inputs, "parameters": parameters}).ljust(padding)
        connection = http.client.HTTPConnection(small.address, timeout=PATIENCE)
        stack.enter_context(closing(connection))
        connection.request("POST", route, body, {"content-length": len(body) + withheld})
        wait_for(lambda: in_flight(small) > before)
        return connection

    with ExitStack() as stack:
        yield sent
    wait_for(lambda: not in_flight(small))


def total_from(connection):
    return json.load(connection.getresponse())["outputs"][0]["data"][0]


def test_a_full_queue_refuses_unread_and_all_else_still_answers(small, send):
    hog, *waiting = send(FOREVER), *(send(times(n)) for n in range(1, QUEUE))
    for body in (json.dumps({"inputs": [times(1)]}), "not even JSON"):
        refusal = small.http.post(COUNT, content=body)
        assert f"{QUEUE} requests" in error_of(refusal, 503)
        assert refusal.headers["retry-after"] == "1"
    for route in ("/v2/health/live", "/v2/health/ready", "/metrics", "/v2/models/count/stats"):
        assert small.http.get(route).status_code == 200
    assert data_of(small.infer("digits", SEVEN))
    hog.close()
    assert list(map(total_from, waiting)) == list(range(1, QUEUE))
    assert data_of(small.infer("count", times(2))) == {"total": [2]}


def test_the_bytes_of_all_models_are_bounded_together(small, send):
    def scale(count):
        x = tensor("x", "FP32", [1, count], [0] * count)
        return small.infer("scale", x, tensor("by", "FP32", [], [1]))

    hog = send(FOREVER, padding=QUEUE_BYTES // 2)
    wait_for(lambda: scale(QUEUE_BYTES // 4).status_code == 503)
    assert f"{QUEUE_BYTES} bytes" in error_of(scale(QUEUE_BYTES // 6), 503)  # only once decoded
    assert data_of(scale(1000))
    hog.close()
    wait_for(lambda: not in_flight(small))
    assert data_of(scale(QUEUE_BYTES // 2))  # alone, it fits


def test_slow_senders_take_no_places(small, send):
    for _ in range(QUEUE + 1):
        send(times(1), withheld=1)
    assert data_of(small.infer("count", times(2))) == {"total": [2]}


def test_expired_and_abandoned_requests_never_start_and_free_their_places(small, send):
    before, left = runs(small), answered(small, 499)
    hog = send(FOREVER)
    for _ in range(2):
        for connection in [send(times(1)) for _ in range(QUEUE - 1)]:
            connection.close()
        wait_for(lambda: in_flight(small) == 1)
    assert answered(small, 499) == left + 2 * (QUEUE - 1)
    expired = small.infer("count", times(1), parameters={"timeout": 10_000})
    assert re.search("timeout|deadline", error_of(expired, 503))
    hog.close()
    assert data_of(small.infer("count", times(3))) == {"total": [3]}
    assert runs(small) == before + 2


def test_the_most_urgent_request_starts_first(send):
    hog = send(FOREVER)
    unmarked, second = send(FOREVER), send(FOREVER, priority=2)
    first = send(times(1), priority=1)
    hog.close()
    assert total_from(first) == 1
    third = send(times(3), priority=3)
    second.close()
    assert total_from(third) == 3
    unmarked.close()


def test_health_and_metrics_answer_while_every_thread_runs_python(tmp_path):
    (tmp_path / "count.onnx").write_bytes(model_bytes(HOST_STEPS))
    with serve(tmp_path / "count.onnx", "--threads", 4) as server, ExitStack() as stack:
        for _ in range(16):
            connection = stack.enter_context(closing(http.client.HTTPConnection(server.address)))
            connection.request("POST", COUNT, json.dumps({"inputs": [FOREVER]}))
        wait_for(lambda: in_flight(server) == 16)
        assert server.http.get("/v2/health/ready").status_code == 200
        assert in_flight(server) == 16
        stack.close()
        assert data_of(server.infer("count", times(2))) == {"y": [1]}
