"""Elements cross JSON and bytes exactly, or are refused."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import InputError
from plait_server.protocol import binary, json_text
from plait_server.protocol.datatypes import DTYPES
from plait_server.protocol.elements import to_array


def read(text, datatype, shape=None):
    return to_array(json_text.parse(text.encode()), DTYPES[datatype], shape)


def written(array):
    return json_text.dump_elements(array).decode()


@pytest.mark.parametrize(
    ("text", "datatype", "shape", "expected"),
    [
        ("[3.0, 1e2, -0.0]", "INT8", [3], [3, 100, 0]),
        ("[9223372036854775807, 3.0]", "INT64", [2], [2**63 - 1, 3]),
        ("[18446744073709551615, 0]", "UINT64", [2], [2**64 - 1, 0]),
        ("[1, 0, true]", "BOOL", [3], [True, False, True]),
        ("[1e-60, -Infinity]", "FP32", [2], [0, -np.inf]),
        ("5", "FP32", [], 5),
        ("[[1, 2, 3, 4]]", "INT32", [1, 2, 2], [[[1, 2], [3, 4]]]),
        ("[[], []]", "INT32", [2, 0], [[], []]),
    ],
)
def test_accepted(text, datatype, shape, expected):
    array = read(text, datatype, shape)
    assert (array.tolist(), array.dtype) == (expected, DTYPES[datatype])


@pytest.mark.parametrize(
    ("text", "datatype", "cause"),
    [
        ("[1, 1.5]", "INT64", "element 1 is 1.5, which is not a whole number"),
        ("[NaN]", "INT32", "element 0 is NaN, which is not a whole number"),
        ("[9007199254740993.0]", "INT64", "too large to be exact"),
        ("[9223372036854775808]", "INT64", "overflows int64"),
        ("[-1]", "UINT8", "is -1, which overflows uint8"),
        ("[128.0]", "INT8", "overflows int8"),
        ('[1, "1"]', "FP32", 'element 1 is "1", which is not a number'),
        ("[1, null]", "FP32", "element 1 is null"),
        ("[true]", "INT32", "element 0 is true"),
        ("[1e39]", "FP32", "overflows float32"),
        ("[70000]", "FP16", "overflows float16"),
        ("[1e39]", "BF16", "overflows bfloat16"),
        ("[1e400]", "FP64", "element 0 overflows"),
        ("[Infinity, 1e400]", "FP64", "element 1 overflows"),
        (f"[{10**400}]", "FP64", "overflows float64"),
        ("[2]", "BOOL", "is 2, which is not true, false, 0 or 1"),
        ("[1]", "BYTES", "is not a string"),
        ('["\\ud800"]', "BYTES", "surrogate"),
        ("[[1, 2], [3]]", "FP32", "rows of data differ"),
        ("[[1], 2]", "FP32", "rows of data differ"),
        ("[1, [2]]", "FP32", "element 1 is a list"),
    ],
)
def test_refused(text, datatype, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text, datatype)


def test_transposed_nesting_is_refused():
    with pytest.raises(InputError, match=re.escape("nested as [3, 2]")):
        read("[[1, 2], [3, 4], [5, 6]]", "FP32", [2, 3])


@pytest.mark.parametrize("datatype", ["FP16", "BF16", "FP32", "FP64", "INT64", "UINT64"])
def test_random_bits_round_trip(datatype):
    array = np.frombuffer(np.random.default_rng(0).bytes(400_000), DTYPES[datatype])
    with np.errstate(invalid="ignore"):
        array = array[np.isfinite(array)]
    assert read(written(array), datatype).tobytes() == array.tobytes()


def test_a_float32_that_rounds_twice_survives_a_client_that_reads_doubles():
    array = np.array([0x15AE43FD], np.uint32).view(np.float32)
    assert np.float32(float(str(array[0]))) != array[0]
    assert np.array(json.loads(written(array)), np.float32) == array


def test_arrays_of_any_layout_are_written_row_major():
    array = np.arange(6, dtype=np.int16).reshape(2, 3).T
    assert json.loads(written(array)) == [0, 3, 1, 4, 2, 5]
    assert bytes(binary.to_bytes(array)) == array.tobytes()


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.binary(max_size=12), st.sampled_from(list(DTYPES)), st.lists(st.integers(0, 3), max_size=2)
)
def test_any_bytes_are_refused_or_read_exactly(blob, datatype, shape):
    try:
        array = binary.from_bytes(memoryview(blob), DTYPES[datatype], shape)
    except InputError:
        return
    assert (list(array.shape), bytes(binary.to_bytes(array))) == (shape, blob)
