"""Requests that arrive together run together, and none can tell."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
import tritonclient.http

from tests.server.process import serve, wait_for
from tests.server.samples import DIGITS, FOREVER, SEVEN, data_of, error_of, save_model, tensor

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
    """With one thread, which a test can keep busy until its requests are all waiting."""
    folder = tmp_path_factory.mktemp("repository")
    save_encoder(folder / "encoder.onnx")
    save_model("count", folder / "count.onnx")
    with serve(folder, DIGITS, "--threads", 1) as running:
        yield running


def in_flight(server, model="encoder"):
    return server.metric("plait_requests_in_flight", model=model)


def words(ids):
    return tensor("words", "INT64", [len(ids)], list(ids))


def ask(server, number):
    ids = range(number, number + 3 + number % 7)
    outputs = [{"name": name} for name in FETCHES[number % len(FETCHES)]]
    return server.infer("encoder", words(ids), outputs=outputs, id=str(number))


def statistics(server, model="encoder"):
    with tritonclient.http.InferenceServerClient(server.address) as client:
        [figures] = client.get_inference_statistics(model)["model_stats"]
    return figures


def test_groups_form_and_give_the_lone_answers(server):
    numbers = range(12)
    alone = [ask(server, number) for number in numbers]
    assert [list(data_of(reply)) for reply in alone] == list(FETCHES) * 4
    before = statistics(server)
    with ThreadPoolExecutor(len(numbers)) as pool, server.abandoned("count", FOREVER):
        together = [pool.submit(ask, server, number) for number in numbers]
        wait_for(lambda: in_flight(server) == len(numbers))
    assert [reply.result().content for reply in together] == [reply.content for reply in alone]

    after = statistics(server)
    assert after["inference_count"] - before["inference_count"] == 12
    assert after["execution_count"] - before["execution_count"] == 1
    [group] = [batch for batch in after["batch_stats"] if batch["batch_size"] == 12]
    assert group["compute_infer"]["count"] == 1

    def groups_up_to(size):
        return server.metric("plait_group_size_bucket", model="encoder", le=size)

    assert groups_up_to("16") - groups_up_to("8") == 1
    assert groups_up_to("+Inf") == after["execution_count"]
    assert server.metric("plait_group_size_sum", model="encoder") == after["inference_count"]


def test_an_error_a_timeout_or_a_disconnect_touches_no_other(server):
    numbers = range(6)
    alone = [ask(server, number).content for number in numbers]
    failures = statistics(server)["inference_stats"]["fail"]["count"]
    with ThreadPoolExecutor(8) as pool, server.abandoned("count", FOREVER):
        with server.abandoned("encoder", words([1, 2, 3])):
            wrong = pool.submit(server.infer, "encoder", words([1, 2, 3, 777]))
            late = pool.submit(server.infer, "encoder", words([4, 5, 6]), parameters={"timeout": 1})
            good = [pool.submit(ask, server, number) for number in numbers]
            wait_for(lambda: in_flight(server) + late.done() == 9)
        wait_for(lambda: server.metric("plait_requests_total", model="encoder", status="499"))
    assert "777" in error_of(wrong.result())
    assert "deadline" in error_of(late.result(), 503)
    assert [reply.result().content for reply in good] == alone
    assert statistics(server)["inference_stats"]["fail"]["count"] == failures + 3


def test_a_cheap_plan_needs_no_free_thread(server):
    first = server.infer("digits", SEVEN)
    with server.abandoned("count", FOREVER):
        assert server.infer("digits", SEVEN).content == first.content
    assert statistics(server, "digits")["execution_count"] == 2
