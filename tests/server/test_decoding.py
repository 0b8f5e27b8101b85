"""The quick ways to read a request agree with the thorough one."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import InputError
from plait_server.protocol import binary, envelope, json_text, long_data, plain, request
from plait_server.protocol.datatypes import DTYPES
from tests.server.samples import SEVEN, data_of, error_of, tensor

repeatably = settings(derandomize=True, deadline=None, database=None, max_examples=300)

EDGES = [sign * 2**bits + step for sign in (1, -1) for bits in (7, 8, 63, 64) for step in (0, -1)]
elements = st.one_of(
    st.integers(0, 1),
    st.floats(),
    st.sampled_from([*EDGES, 2**60 + 2**36 + 1, 3.4028235e38, 3.4028236e38, True, None, "1", [1]]),
)


def thorough(text, blobs=b""):
    return request.from_document(json_text.parse(text), memoryview(blobs))


def in_pieces(text):
    return request.from_document(envelope.parse(text))


def essence(decoded):
    arrays = {
        name: (a.dtype, a.shape, bytes(binary.to_bytes(a))) for name, a in decoded.tensors.items()
    }
    return (
        arrays,
        decoded.outputs,
        decoded.binary_by_default,
        decoded.id,
        decoded.timeout,
        decoded.priority,
    )


def outcome(decode, text):
    try:
        return essence(decode(text))
    except InputError:
        return "refused"


def body_of(*inputs, **fields):
    return json.dumps({"inputs": inputs, **fields}).encode()


@repeatably
@given(st.sampled_from(list(DTYPES)), st.lists(elements, max_size=2), st.integers(-1, 1))
def test_the_plain_reader_gives_the_same_elements_or_none(datatype, data, surplus):
    for size in (len(data), len(data) + surplus):
        text = body_of(tensor("x", datatype, [size], data))
        if quick := plain.decode(text, memoryview(b"")):
            assert essence(quick) == essence(thorough(text))


def test_the_plain_reader_takes_what_stock_clients_send():
    blob = np.arange(3).tobytes()
    text = body_of(
        SEVEN,
        {"name": "y", "shape": [3], "datatype": "INT64", "parameters": {"binary_data_size": 24}},
        id="7",
        outputs=[{"name": "a"}, {"name": "b", "parameters": {"binary_data": False}}],
        parameters={"binary_data_output": True, "timeout": 5, "priority": 2},
    )
    quick = plain.decode(text, memoryview(blob))
    assert essence(quick) == essence(thorough(text, blob))
    assert np.shares_memory(quick.tensors["y"], np.frombuffer(blob))


@settings(repeatably, max_examples=500)
@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=3),
    st.integers(1, 9),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 3), st.text('[], 1"{}', max_size=2))),
)
def test_damaged_data_fares_in_pieces_as_it_does_whole(shape, piece_bytes, edits):
    data = json.dumps(np.arange(np.prod(shape)).reshape(shape).tolist())
    for place, length, text in edits[:2]:
        place %= len(data) + 1
        data = data[:place] + text + data[place + length :]
    text = body_of(tensor("x", "INT32", shape, "@")).replace(b'"@"', data.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_data, "PIECE_BYTES", piece_bytes)
        assert outcome(in_pieces, text) == outcome(thorough, text)


@settings(repeatably, max_examples=500)
@given(
    st.lists(st.text('a"\\[],:{}é', max_size=4), min_size=4, max_size=4),
    st.sampled_from([[4], [2, 2]]),
    st.integers(1, 9),
    st.none() | st.tuples(st.integers(0, 99), st.text('[],"\\:}', max_size=1)),
)
def test_text_fares_in_pieces_as_it_does_whole(strings, shape, piece_bytes, edit):
    data = json.dumps(np.array(strings, object).reshape(shape).tolist(), ensure_ascii=False)
    if edit:
        place = edit[0] % len(data)
        data = data[:place] + edit[1] + data[place + 1 :]
    text = body_of(tensor("x", "BYTES", shape, "@")).replace(b'"@"', data.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_data, "PIECE_BYTES", piece_bytes)
        assert outcome(in_pieces, text) == outcome(thorough, text)
        if not edit:
            assert isinstance(envelope.parse(text)["inputs"][0]["data"], long_data.LongData)


ODD_ELEMENTS = [
    *("true", "false", "null", '"1"', '""', "[]", "[1]", "[[1]]", "NaN", "Infinity", "-Infinity"),
    *(
        "3.4028235e38",
        "3.4028236e38",
        "-1e39",
        "1.7976931348623157e308",
        "1e309",
        "1e-400",
        "65520",
    ),
    *("-0", "-0.0", "1E2", "7.038531e-26", "1e-45", "0.1234567890123456789012345", "01", "1.", ""),
    *map(str, [*EDGES, 2**60 + 2**36 + 1, 2**64 + 2**11 + 1, 2**128, -(10**308), 10**309]),
]


@pytest.mark.parametrize("datatype", ["FP16", "BF16", "FP32", "FP64"])
@pytest.mark.parametrize("layout", ["[%s, 1, 2, 3]", "[0, 1, 2, %s]", "[[0, 1], [%s, 3]]"])
def test_the_short_cut_for_floats_changes_no_element_and_no_error(monkeypatch, datatype, layout):
    def read(data):
        text = data.encode()
        long = long_data.LongData(text, bytearray(text), 0, len(text))
        try:
            return long.to_array(DTYPES[datatype], [2, 2]).tobytes()
        except InputError as error:
            return str(error)

    quickly = {element: read(layout % element) for element in ODD_ELEMENTS}
    monkeypatch.setattr(long_data, "_plain_floats", lambda piece, dtype: None)
    assert quickly == {element: read(layout % element) for element in ODD_ELEMENTS}
    assert "is true" in quickly["true"]
    assert "overflows" in quickly["1e309"]


@st.composite
def binary_inputs(draw):
    datatype = draw(st.sampled_from(list(DTYPES)))
    shape = draw(st.lists(st.integers(0, 3), max_size=2))
    count = int(np.prod(shape))
    if datatype == "BYTES":
        blob = binary.to_bytes(np.array([draw(st.text(max_size=3)) for _ in range(count)], object))
    else:
        blob = bytes(draw(st.integers(0, 1)) for _ in range(count * DTYPES[datatype].itemsize))
    parameters = {"binary_data_size": len(blob)}
    return {"shape": shape, "datatype": datatype, "parameters": parameters}, blob


@settings(repeatably, max_examples=400)
@given(
    st.lists(binary_inputs(), min_size=1, max_size=3),
    st.lists(
        st.tuples(st.integers(-60, 400), st.integers(0, 2), st.binary(max_size=2)), max_size=2
    ),
    st.sampled_from([0, 0, 0, 0, -1, 1, 10**6]),
)
def test_a_damaged_binary_body_is_refused_or_every_byte_of_it_is_used(inputs, edits, slip):
    text = body_of(*({"name": f"x{n}"} | described for n, (described, _) in enumerate(inputs)))
    body = text + b"".join(blob for _, blob in inputs)
    for place, length, content in edits:
        place %= len(body)
        body = body[:place] + content + body[place + length :]
    try:
        tensors = request.decode(body, len(text) + slip, ()).tensors
    except InputError:
        assert edits or slip
    else:
        assert b"".join(map(binary.to_bytes, tensors.values())) == body[len(text) + slip :]


@pytest.mark.parametrize("indent", [None, 2])
def test_no_parser_is_given_much_of_a_long_body(parsed_lengths, indent):
    array = np.random.default_rng(0).standard_normal((3, 100, 200), np.float32)
    inputs = [
        tensor("nested", "FP32", array.shape, array.tolist()),
        tensor("text", "BYTES", [1], ['"data": [' + "1," * 20_000 + "1]}"]),
        dict(reversed(tensor("flat", "FP32", array.shape, array.ravel().tolist()).items())),
    ]
    tensors = request.decode(
        json.dumps({"inputs": inputs}, indent=indent).encode(), None, ()
    ).tensors
    assert tensors["nested"].tobytes() == tensors["flat"].tobytes() == array.tobytes()
    assert tensors["text"].tolist() == inputs[1]["data"]
    assert max(parsed_lengths) < 2 * long_data.PIECE_BYTES


def test_a_long_tensor_crosses_the_server_and_its_bad_element_is_named(server):
    def scale(data):
        inputs = tensor("x", "FP32", [1, len(data)], data), tensor("by", "FP32", [], [1])
        return server.http.post("/v2/models/scale/infer", content=body_of(*inputs))

    data = [*map(float, range(100_000)), float("inf")]
    assert data_of(scale(data))["y"] == data
    data[77_777] = None
    assert "input 'x': element 77777 is null" in error_of(scale(data))


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("first", [[1.0], [float("nan")], [1.0] * 50_000])
def test_every_reader_takes_the_last_value_of_a_repeated_key(mark, first):
    text = body_of(tensor("x", "FP32", [1], first) | {"@": [2.0]}).replace(b"@", b"data")
    assert request.decode(mark + text, None, ()).tensors["x"].tolist() == [2.0]
