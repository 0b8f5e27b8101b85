"""Stock clients get right answers, with their default arguments."""

import asyncio
import json
import re
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
from tritonclient.http import InferInput, InferRequestedOutput, aio
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from tests.server.samples import ONNX_TYPES, PIXELS, assert_reads_digits, data_of, tensor


def fed(name, datatype, array, binary=True):
    return InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)


def awkward_values(datatype):
    if datatype == "BYTES":
        return np.array([text.encode() for text in ("", "naïve ☃", 'a\0"\n', "null")], object)
    if datatype == "BOOL":
        return np.array([True, False, True])
    dtype = np.dtype(ml_dtypes.bfloat16 if datatype == "BF16" else triton_to_np_dtype(datatype))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, 0, limits.max - 1, limits.max], dtype)
    limits = ml_dtypes.finfo(dtype)
    extremes = [limits.max, limits.min, limits.smallest_subnormal]
    return np.array([0.1, -0.0, np.nan, np.inf, -np.inf, *extremes], dtype)


def test_health_and_metadata(triton):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert triton.is_model_ready("digits")
    assert triton.is_model_ready("digits", "1")
    assert not triton.is_model_ready("digits", "2")
    assert not triton.is_model_ready("absent")
    assert set(triton.get_server_metadata()["extensions"]) == {
        "binary_tensor_data",
        "classification",
        "model_configuration",
        "schedule_policy",
        "statistics",
    }
    index = triton.get_model_repository_index()
    assert {"name": "digits", "version": "1", "state": "READY"} in index
    assert triton.get_model_metadata("digits") == {
        "name": "digits",
        "versions": ["1"],
        "platform": "onnx",
        "inputs": [{"name": "pixels", "datatype": "FP32", "shape": [-1, 64]}],
        "outputs": [{"name": "probabilities", "datatype": "FP32", "shape": [-1, 10]}],
    }


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rows", [1, 3, 4000])
def test_infer(triton, rows, binary):
    pixels = np.random.default_rng(rows).integers(0, 17, (rows, 64)).astype(np.float32)
    outputs = None if binary else [InferRequestedOutput("probabilities", binary_data=False)]
    inputs = [fed("pixels", "FP32", pixels, binary)]
    result = triton.infer("digits", inputs, "1", outputs, request_id="mine")
    assert result.get_response()["id"] == "mine"
    assert ("data" in result.get_output("probabilities")) != binary
    assert_reads_digits(result.as_numpy("probabilities"), pixels)


def test_concurrent_requests_each_get_their_own_answer(server):
    random = np.random.default_rng(0)
    batches = [random.integers(0, 17, (1 + n % 5, 64)).astype(np.float32) for n in range(40)]

    async def ask_all():
        async with aio.InferenceServerClient(server.address) as client:
            asked = (client.infer("digits", [fed("pixels", "FP32", x)]) for x in batches)
            return await asyncio.gather(*asked)

    answers = [result.as_numpy("probabilities") for result in asyncio.run(ask_all())]
    assert_reads_digits(np.concatenate(answers), np.concatenate(batches))


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_every_datatype_comes_back_exactly(triton, binary_in, binary_out):
    sent = {name: awkward_values(name) for name in ONNX_TYPES}
    # The client has no JSON form for BF16.
    inputs = [fed(name, name, array, binary_in or name == "BF16") for name, array in sent.items()]
    outputs = [InferRequestedOutput(f"same_{n}", binary_out or n == "BF16") for n in sent]
    result = triton.infer("echo", inputs, outputs=outputs)
    for name, array in sent.items():
        back = result.as_numpy(f"same_{name}")
        if name == "BYTES":
            assert [item if binary_out else item.encode() for item in back] == array.tolist()
        else:
            assert back.astype(array.dtype).tobytes() == array.tobytes(), name


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (2, 0)])
def test_scalars_and_empty_tensors(triton, shape, binary):
    x = np.ones(shape, np.float32)
    inputs = [fed("by", "FP32", np.array(3, np.float32), binary), fed("x", "FP32", x, binary)]
    outputs = [InferRequestedOutput(name, binary) for name in ("y", "minus")]
    result = triton.infer("scale", inputs, outputs=outputs)
    np.testing.assert_array_equal(result.as_numpy("y"), 3 * x, strict=True)
    np.testing.assert_array_equal(result.as_numpy("minus"), np.float32(-3), strict=True)


def test_only_the_outputs_asked_for_come_back(server):
    inputs = tensor("x", "FP32", [1, 1], [2]), tensor("by", "FP32", [], [3])
    assert data_of(server.infer("scale", *inputs, outputs=[{"name": "minus"}])) == {"minus": [-3]}


def test_a_body_with_no_json_is_the_only_input(server):
    headers = {"Inference-Header-Content-Length": "0"}
    body = np.array([2, 0], np.int64).tobytes()
    response = server.http.post("/v2/models/lookup/infer", content=body, headers=headers)
    start = int(response.headers["Inference-Header-Content-Length"])
    assert np.frombuffer(response.content[start:], np.float32).tolist() == [30, 10]


def test_sequences_travel_as_numbered_tensors(server):
    items = tensor("items.1", "FP32", [1], [3]), tensor("items.0", "FP32", [2], [1, 2])
    response = server.infer("append", *items, tensor("last", "FP32", [1], [4]))
    assert data_of(response) == {"longer.0": [1, 2], "longer.1": [3], "longer.2": [4]}


def test_empty_optionals_are_left_out(server):
    assert data_of(server.infer("maybe")) == {"given": [False]}
    response = server.infer("maybe", tensor("x", "FP32", [2], [1, 2]))
    assert data_of(response) == {"given": [True], "same": [1, 2]}


def test_a_classifier_has_text_labels(triton):
    scores = triton.get_model_metadata("classify")["outputs"][1]
    assert scores["parameters"] == {"labels": ["cat", "dog"]}
    result = triton.infer("classify", [fed("x", "FP32", np.array([[1, 2], [5, 3]], np.float32))])
    assert result.as_numpy("label").tolist() == [b"dog", b"cat"]
    assert result.as_numpy("scores").tolist() == [[1, 2], [5, 3]]


def test_the_client_can_read_errors(triton):
    with pytest.raises(InferenceServerException, match="Request for unknown model"):
        triton.infer("absent", [fed("pixels", "FP32", PIXELS)])
    top = InferRequestedOutput("imagined")
    with pytest.raises(InferenceServerException, match="unknown output 'imagined'"):
        triton.infer("digits", [fed("pixels", "FP32", PIXELS)], outputs=[top])


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_printed_curl_line_reads_a_seven(server):
    line = re.search(r"curl .*", server.log.read_text())[0]
    reply = json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    assert np.argmax(reply["outputs"][0]["data"]) == 7


@pytest.mark.parametrize("rows", [1, 2000])
def test_an_offer_of_http2_is_declined_and_the_body_still_read(server, rows):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    pixels = PIXELS.repeat(rows, axis=0)
    body = {"inputs": [tensor("pixels", "FP32", pixels.shape, pixels.tolist())]}
    for _ in range(2):  # on one connection
        response = server.http.post("/v2/models/digits/infer", json=body, headers=offer)
        assert_reads_digits(data_of(response)["probabilities"], pixels)
