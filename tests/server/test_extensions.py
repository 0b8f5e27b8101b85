"""Compression, classification, priority and timeout, as the stock clients use them."""

import asyncio
import gzip
import json
import zlib

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http.aio
from tritonclient.http import InferInput, InferRequestedOutput

from plait_server.protocol.classification import top_classes
from plait_server.protocol.compression import preferred_coding
from tests.server.samples import PIXELS, SEVEN, assert_reads_digits, data_of, error_of, tensor

INFER = "/v2/models/digits/infer"
CLEAN = json.dumps({"inputs": [SEVEN]}).encode()
MANY = np.tile(PIXELS, (2000, 1))


def pixels(array, binary=True):
    return [InferInput("pixels", array.shape, "FP32").set_data_from_numpy(array, binary)]


@pytest.mark.parametrize("array", [PIXELS, MANY], ids=["short", "long"])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_the_stock_client_compresses_both_ways(triton, coding, binary, array):
    result = triton.infer(
        "digits",
        pixels(array, binary),
        outputs=[InferRequestedOutput("probabilities", binary)],
        request_compression_algorithm=coding,
        response_compression_algorithm=coding,
    )
    assert_reads_digits(result.as_numpy("probabilities"), array)


def test_the_asyncio_client_uses_every_extension(server):
    async def session():
        async with tritonclient.http.aio.InferenceServerClient(server.address) as client:
            assert (await client.get_model_metadata("digits"))["name"] == "digits"
            with pytest.raises(tritonclient.http.InferenceServerException, match="pixels"):
                await client.infer("digits", [], response_compression_algorithm="gzip")
            options = [
                {},
                {"request_compression_algorithm": "gzip"},
                {"response_compression_algorithm": "deflate"},
                {"priority": 2, "timeout": 60_000_000, "request_id": "mine", "model_version": "1"},
            ]
            for result in await asyncio.gather(
                *(client.infer("digits", pixels(MANY), **each) for each in options)
            ):
                assert_reads_digits(result.as_numpy("probabilities"), MANY)
            top = [InferRequestedOutput("probabilities", class_count=1)]
            return await client.infer("digits", pixels(PIXELS), outputs=top)

    [[best]] = asyncio.run(session()).as_numpy("probabilities")
    assert best.split(b":")[1] == b"7"


@pytest.mark.parametrize(
    ("accepted", "coding"),
    [
        ("gzip", "gzip"),
        ("Deflate", "deflate"),
        ("gzip;q=0.5, deflate", "deflate"),
        ("br, gzip; q=0.8", "gzip"),
        ("identity;q=0, *", "gzip"),
        ("gzip;q=0.5, identity", None),
        ("gzip;q=0", None),
        ("gzip, deflate, br", None),
        ("*", None),
        ("br", None),
        ("gzip;q=much", None),
    ],
)
def test_a_reply_is_compressed_if_the_client_prefers_that(server, accepted, coding):
    assert preferred_coding(accepted.encode()) == (coding and coding.encode())
    headers = {"accept-encoding": accepted}
    response = server.http.post(INFER, content=CLEAN, headers=headers)
    assert response.headers.get("content-encoding") == coding
    assert_reads_digits(data_of(response)["probabilities"])
    assert "content-encoding" not in server.http.post(INFER, content="{}", headers=headers).headers


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (CLEAN, "not gzip or zlib data"),
        (gzip.compress(CLEAN)[:-9], "cut short"),
        (gzip.compress(CLEAN)[:-8] + bytes(8), "incorrect data check"),
        (zlib.compress(CLEAN) + b"more", "4 bytes follow"),
        (b"", "cut short"),
    ],
    ids=["plain", "cut", "checksum", "surplus", "empty"],
)
def test_damaged_compression_is_named(server, body, cause):
    response = server.http.post(INFER, content=body, headers={"content-encoding": "gzip"})
    assert cause in error_of(response)


@pytest.mark.parametrize("binary", [False, True])
def test_classification_ranks_each_row_with_its_labels(triton, binary):
    x = InferInput("x", [2, 2], "FP32").set_data_from_numpy(np.float32([[1, 2.5], [5, 3]]))
    top = InferRequestedOutput("scores", binary, class_count=9)
    assert triton.infer("classify", [x], outputs=[top]).as_numpy("scores").astype(str).tolist() == [
        ["2.500000:1:dog", "1.000000:0:cat"],
        ["5.000000:0:cat", "3.000000:1:dog"],
    ]


def test_only_numbers_can_be_ranked(server):
    outputs = [{"name": "label", "parameters": {"classification": 1}}]
    response = server.infer("classify", tensor("x", "FP32", [1, 2], [1, 2]), outputs=outputs)
    assert "'label': classification needs" in error_of(response)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (np.float16([[1, np.nan], [2, 1]]), ["2.000000:2", "1.000000:0:a", "1.000000:3"]),
        (np.array([-1, 3], ml_dtypes.bfloat16), ["3.000000:1", "-1.000000:0:a"]),
        (np.int64([-(2**63), 2**63 - 1]), [f"{2**63 - 1}:1", f"{-(2**63)}:0:a"]),
        (np.uint8([0, 255, 0]), ["255:1", "0:0:a", "0:2"]),
        (np.array([False, True]), ["1:1", "0:0:a"]),
        (np.array(1.5), ["1.500000:0:a"]),
        (np.zeros((0, 4)), []),
    ],
)
def test_without_a_batch_all_elements_are_ranked_together(scores, expected):
    assert top_classes("y", scores, 3, ["a", ""], batched=False).tolist() == expected
