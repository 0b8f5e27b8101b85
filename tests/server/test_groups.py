"""Requests that arrive together run together, and none can tell."""

import json
import signal
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import onnx
import onnx.parser
import pytest
import tritonclient.http

from tests.server.process import serve
from tests.server.samples import DIGITS, SEVEN, tensor

WORDS, WIDTH = 100, 768
FETCHES = (["last"], ["first"], ["first", "last"])


def save_encoder(path):
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
        encoder (int64[n] words) => (float[n, {WIDTH}] first, float[n, {WIDTH}] last) {{
            embedded = Gather(table, words)
            mixed = MatMul(embedded, a)
            first = Tanh(mixed)
            last = MatMul(first, b)
        }}""")
    random = np.random.default_rng(0)
    for name, rows in (("table", WORDS), ("a", WIDTH), ("b", WIDTH)):
        weights = random.standard_normal((rows, WIDTH), np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With one thread, so that requests have to wait for one another."""
    folder = tmp_path_factory.mktemp("repository")
    save_encoder(folder / "encoder.onnx")
    with serve(folder / "encoder.onnx", DIGITS, "--threads", 1) as running:
        yield running


def request(ids, **fields):
    return {"inputs": [tensor("words", "INT64", [len(ids)], list(ids))], **fields}


MIXED = [
    request(range(n, n + 3 + n % 7), outputs=[{"name": name} for name in FETCHES[n % 3]], id=str(n))
    for n in range(12)
]


def burst(server, requests, leaving=()):
    """The server is paused until all are sent. Clients at the `leaving` indices do not wait."""
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(HTTPConnection(server.address))) for _ in requests]
        server.process.send_signal(signal.SIGSTOP)
        try:
            for client, document in zip(clients, requests, strict=True):
                client.request("POST", "/v2/models/encoder/infer", json.dumps(document).encode())
        finally:
            server.process.send_signal(signal.SIGCONT)
        for index in leaving:
            clients[index].close()
        replies = [client.getresponse() for client in clients if client.sock]
        return [(reply.status, reply.read()) for reply in replies]


@pytest.fixture(scope="module")
def lone_answers(server):
    answers = [burst(server, [document])[0] for document in MIXED]
    assert {status for status, _ in answers} == {200}, answers
    names = [[output["name"] for output in json.loads(body)["outputs"]] for _, body in answers]
    assert names == list(FETCHES) * 4
    return answers


def statistics(server, model="encoder"):
    with tritonclient.http.InferenceServerClient(server.address) as client:
        [figures] = client.get_inference_statistics(model)["model_stats"]
    return figures


def test_groups_form_and_give_the_lone_answers(server, lone_answers):
    before = statistics(server)
    for _ in range(5):
        assert burst(server, MIXED) == lone_answers
    after = statistics(server)
    assert after["inference_count"] - before["inference_count"] == 60
    assert after["execution_count"] - before["execution_count"] < 60
    groups = {
        batch["batch_size"]: batch["compute_infer"]["count"] for batch in after["batch_stats"]
    }
    assert max(groups) > 1
    assert server.metric("plait_group_size_bucket", model="encoder", le="1") == groups[1]
    assert server.metric("plait_group_size_count", model="encoder") == after["execution_count"]
    assert server.metric("plait_group_size_sum", model="encoder") == after["inference_count"]


def test_an_error_a_timeout_or_a_disconnect_touches_no_other(server, lone_answers):
    troubled = request([1, 2, 3, 777]), request([4, 5], parameters={"timeout": 1}), request([6, 7])
    for _ in range(5):
        replies = burst(server, [*MIXED[:6], *troubled, *MIXED[6:]], leaving=[8])
        assert replies[:6] + replies[8:] == lone_answers
        (wrong, why), (late, _) = replies[6:8]
        assert (wrong, late) == (400, 503)
        assert b"777" in why


def test_a_cheap_plan_skips_the_queue(server):
    first = server.infer("digits", SEVEN)
    before = statistics(server, "digits")["inference_stats"]["queue"]
    assert server.infer("digits", SEVEN).content == first.content
    after = statistics(server, "digits")["inference_stats"]["queue"]
    assert after == before | {"count": 2}
