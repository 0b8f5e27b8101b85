"""Ragged feeds and fetches: in Python, split and merged, and over HTTP."""

import json

import numpy as np
import pytest

import plait
from plait_server.repository import ServedModel
from plait_server.sample import sample_request
from tests.paddle import fixtures
from tests.server.process import serve
from tests.server.samples import IRIS, data_of

BAD_OFFSETS = [
    ("words.lod", [0, 5, 2, 6, 7, 9], "must be sorted, but 2 follows 5"),
    ("words.lod", [0, 2, 2, 5, 6, 10], "must end at the number of rows, 9, not 10"),
    ("words.lod", [2, 0, 3, 1, 3], "must start at 0, not 2"),
    ("words.lod", [], "must be a vector of integer offsets, such as [0, 9]"),
    ("words.lod.lod", [0, 2, 9], "must end at the number of sequences, 5, not 9"),
]


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    return fixtures.unpack("legacy/documents", tmp_path_factory.mktemp("models") / "documents")


@pytest.fixture(scope="module")
def interpreter(documents):
    return plait.Interpreter(plait.load(documents.folder))


@pytest.fixture(scope="module")
def server(documents, shared_cache):
    with serve(documents.folder / "model", IRIS, env={"PLAIT_CACHE_DIR": shared_cache}) as running:
        yield running


def tensors(feeds):
    return [
        {"name": name, "shape": np.shape(x), "datatype": "INT64", "data": np.ravel(x).tolist()}
        for name, x in feeds.items()
    ]


def test_without_offsets_the_input_is_one_sequence(documents, interpreter):
    words = {"words": documents.feeds[0]["words"]}
    spelled_out = interpreter.run(words | {"words.lod": [0, 9], "words.lod.lod": [0, 1]})
    np.testing.assert_equal(interpreter.run(words), spelled_out)
    np.testing.assert_equal(plait.submit_split([interpreter] * 2, words).merged(), spelled_out)


def test_rows_and_offsets_can_be_fetched_apart(documents, interpreter):
    for name in (documents.output("sentences"), documents.output("sentences") + ".lod"):
        outputs = interpreter.run(documents.feeds[0], name)
        assert not fixtures.differences(outputs, {name: documents.answers[0][name]})


def test_no_rows(documents, interpreter):
    outputs = interpreter.run({"words": np.zeros((0, 1), np.int64)})
    np.testing.assert_array_equal(outputs[documents.output("sentences")], [[-3, -3, -3]])


def test_a_negative_id_is_refused(interpreter):
    with pytest.raises(plait.InputError, match="out of range"):
        interpreter.run({"words": [[1], [-1]]})


@pytest.mark.parametrize("ways", [2, 3, 5])
def test_a_merged_fetch_shifts_the_offsets_of_every_level(documents, interpreter, ways):
    split = plait.submit_split([interpreter] * ways, documents.feeds[0])
    assert len(split.parts) == min(ways, 3)
    assert not fixtures.differences(split.merged(), documents.answers[0])


def test_a_dense_feed_is_split_in_step_with_the_sequences(tmp_path):
    fixture = fixtures.unpack("legacy/ragged", tmp_path)
    interpreter = plait.Interpreter(plait.load(tmp_path))
    names = [fixture.output("gru 1"), fixture.output("gru 1") + ".lod"]
    merged = plait.submit_split([interpreter] * 2, fixture.feeds[0], names).merged()
    assert not fixtures.differences(merged, {name: fixture.answers[0][name] for name in names})


@pytest.mark.parametrize(("name", "offsets", "cause"), BAD_OFFSETS)
def test_bad_offsets_are_refused_by_name(documents, interpreter, server, name, offsets, cause):
    feeds = documents.feeds[0] | {name: np.array(offsets, np.int64)}
    for run in (interpreter.run, lambda feeds: plait.submit_split([interpreter] * 2, feeds)):
        with pytest.raises(plait.InputError) as caught:
            run(feeds)
        assert f"'{name}' {cause}" in str(caught.value)
    response = server.infer("model", *tensors(feeds))
    assert response.status_code == 400
    assert f"'{name}' {cause}" in response.json()["error"]


def test_offsets_travel_over_http(documents, server):
    metadata = server.http.get("/v2/models/model").json()
    assert metadata["platform"] == "paddle"
    assert [spec["name"] for spec in metadata["inputs"]] == ["words", "words.lod", "words.lod.lod"]
    outputs = data_of(server.infer("model", *tensors(documents.feeds[0])))
    assert outputs.keys() == documents.answers[0].keys()
    for name, wanted in documents.answers[0].items():
        np.testing.assert_allclose(np.ravel(outputs[name]), wanted.ravel(), atol=1e-6)
    alone = data_of(server.infer("model", *tensors({"words": [[1], [2], [3]]})))
    assert list(alone[documents.output("words") + ".lod"]) == [0, 3]


def test_a_made_up_request_leaves_the_offsets_out(interpreter):
    request = sample_request(ServedModel("documents", interpreter.program))
    assert [tensor["name"] for tensor in request["inputs"]] == ["words"]


def test_the_example_names_its_flower(server):
    [flower] = json.loads((IRIS / "request.json").read_text())["inputs"]
    [probabilities] = data_of(server.infer("iris", flower)).values()
    assert np.argmax(probabilities) == 2
