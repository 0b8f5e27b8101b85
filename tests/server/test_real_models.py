"""Real models give onnxruntime's answers over HTTP."""

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

from tests.server.process import PATIENCE, serve
from tests.server.samples import data_of, error_of, tensor
from tests.zoo.oracle import reference_outputs, reference_session, relative_error

pytestmark = pytest.mark.zoo
ZOO = pytest.importorskip("tests.zoo.models", reason="needs the zoo extra").ZOO

MINILM = "all-MiniLM-L6-v2"


@pytest.mark.parametrize("name", ZOO)
def test_the_stock_client_gets_onnxruntimes_answer(name):
    model = ZOO[name]
    session = reference_session(model.path())
    with (
        serve(f"{name}={model.path()}") as server,
        InferenceServerClient(server.address, network_timeout=PATIENCE) as client,
    ):
        for feeds in model.feeds():
            inputs = [
                InferInput(key, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
                for key, x in feeds.items()
            ]
            result = client.infer(name, inputs)
            for output, wanted in reference_outputs(session, feeds).items():
                got = result.as_numpy(output)
                assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), output
                if wanted.dtype.kind == "f":
                    assert relative_error(got, wanted) < model.tolerance, output
                elif wanted.dtype == object:
                    assert [item.decode() for item in got.flat] == list(wanted.flat), output
                else:
                    np.testing.assert_array_equal(got, wanted, output)


@pytest.fixture(scope="module")
def minilm():
    with serve(f"hf:Xenova/{MINILM}/onnx/model.onnx") as server:
        yield server


def ask(server, feeds):
    inputs = (tensor(name, "INT64", x.shape, x.tolist()) for name, x in feeds.items())
    return server.infer(MINILM, *inputs)


def sentence(ids):
    ids = np.array([ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def test_minilm_from_the_hub_answers_json_and_compiles_nothing_more(minilm):
    session = reference_session(ZOO["minilm"].path())
    compiles = minilm.metric("plait_kernel_compiles_total")
    for feeds in ZOO["minilm"].feeds():
        [(name, wanted)] = reference_outputs(session, feeds).items()
        got = np.reshape(data_of(ask(minilm, feeds))[name], wanted.shape)
        assert relative_error(got, wanted) < 1e-4
    assert minilm.metric("plait_kernel_compiles_total") == compiles > 0


def test_minilm_names_what_does_not_fit(minilm):
    too_long = error_of(ask(minilm, sentence([101] * 513)))
    assert all(word in too_long for word in ("input_ids", "513", "512")), too_long
    unknown_word = error_of(ask(minilm, sentence([101, 99999, 102])))
    assert all(word in unknown_word for word in ("input_ids", "99999")), unknown_word
    assert data_of(ask(minilm, sentence([101, 7592, 102])))


def test_minilm_has_a_sample(minilm):
    sample = minilm.http.get(f"/v2/models/{MINILM}/sample").json()
    assert data_of(minilm.infer(MINILM, *sample["inputs"]))
