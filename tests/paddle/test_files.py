"""Finding, reading and refusing Paddle's files."""

import json
import pickle
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

import plait
from plait.formats.paddle.messages import ATTRIBUTE_FIELDS, ProgramMessage, TensorMessage
from plait.formats.paddle.model import describe
from plait.formats.paddle.weights import read_weights
from tests.paddle import fixtures
from tests.server.process import command

GRAPHS = {"pir": "model.json", "legacy": "model.pdmodel"}


@pytest.fixture(params=GRAPHS)
def dialect(request):
    return request.param


@pytest.fixture
def model(dialect, tmp_path):
    return fixtures.unpack(f"{dialect}/viterbi", tmp_path / "model")


@pytest.fixture
def legacy(tmp_path):
    return fixtures.unpack("legacy/viterbi", tmp_path / "model")


def differences(source, fixture):
    outputs = plait.Interpreter(plait.load(source)).run(fixture.feeds[1])
    return fixtures.differences(outputs, fixture.answers[1])


def refusal(source):
    with pytest.raises(plait.ModelError) as caught:
        plait.load(source)
    return str(caught.value)


def edit_legacy(fixture, edit):
    graph = fixture.folder / "model.pdmodel"
    message = ProgramMessage.FromString(graph.read_bytes())
    edit(message.blocks[0])
    graph.write_bytes(message.SerializeToString())


def weights_of(graph):
    return read_weights(graph, describe(graph.read_bytes()).weights)[0]


def record(array):
    header = TensorMessage(dtype=5, dims=array.shape).SerializeToString()
    return struct.pack("<IQII", 0, 0, 0, len(header)) + header + array.tobytes()


def test_folder_graph_prefix_and_weights_all_name_the_model(model, dialect):
    (model.folder / "config.json").write_text("{}")
    for name in ("", GRAPHS[dialect], "model", "model.pdiparams"):
        assert plait.find_model_file(model.folder / name) == model.folder / GRAPHS[dialect]
        assert not differences(model.folder / name, model)


def test_the_content_tells_the_dialect(model, dialect):
    [other] = set(GRAPHS.values()) - {GRAPHS[dialect]}
    (model.folder / GRAPHS[dialect]).rename(model.folder / other)
    assert not differences(model.folder, model)


def test_a_folder_with_both_dialects_holds_one_model(legacy):
    newer = fixtures.unpack("pir/viterbi", legacy.folder)
    assert not differences(newer.folder, newer)


def test_a_first_generation_folder(legacy):
    graph, combined = legacy.folder / "model.pdmodel", legacy.folder / "model.pdiparams"
    arrays = weights_of(graph)
    graph.rename(legacy.folder / "__model__")
    combined = combined.rename(legacy.folder / "__params__")
    assert not differences(legacy.folder, legacy)
    combined.unlink()
    assert f"weights file {min(arrays)} is missing" in refusal(legacy.folder)
    for name, array in arrays.items():
        (legacy.folder / name).write_bytes(record(array))
    assert not differences(legacy.folder, legacy)


def test_a_weight_cannot_name_a_file_outside_the_folder(legacy, tmp_path):
    def rename(block):
        next(v for v in block.variables if v.persistable and v.type.kind == 7).name = "../outside"

    edit_legacy(legacy, rename)
    (tmp_path / "outside").write_bytes(record(np.zeros((5, 5), np.float32)))
    (legacy.folder / "model.pdmodel").rename(legacy.folder / "__model__")
    assert "outside the model's folder" in refusal(legacy.folder)


def test_one_graph_with_other_weights_is_another_model(model, dialect, tmp_path):
    graph = model.folder / GRAPHS[dialect]
    negated = b"".join(record(-array) for array in weights_of(graph).values())
    elsewhere = shutil.copytree(model.folder, tmp_path / "elsewhere") / graph.name
    beside = shutil.copy(graph, graph.with_stem("other"))
    for twin in (elsewhere, beside, graph):
        assert not differences(graph, model)
        twin.with_suffix(".pdiparams").write_bytes(negated)
        assert differences(twin, model)


def test_a_warm_load_imports_no_parser(legacy):
    plait.load(legacy.folder)
    check = "import sys, plait; plait.load(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", check, legacy.folder], text=True)
    assert {"onnx", "google.protobuf"}.isdisjoint(imported.split())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-7], "is cut short at"),
        (lambda content: b"", "is cut short at"),
        (lambda content: content[: len(content) // 2], "holds only 1 of the graph's 2 weights"),
        (lambda content: content * 2, "holds more weights than the graph uses; use the graph"),
        (lambda _: record(np.ones(3, np.float32)), "holds float32[3] for"),
        (lambda _: b"<html>Not found</html>", "is damaged"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"),
        (lambda _: pickle.dumps({"w": [1.0]}), "is a training checkpoint"),
    ],
)
def test_bad_weights(model, damage, cause):
    weights = model.folder / "model.pdiparams"
    weights.write_bytes(damage(weights.read_bytes()))
    assert f"weights file model.pdiparams: it {cause}" in refusal(model.folder)


def test_half_of_an_export(model, dialect, tmp_path):
    (tmp_path / "lone").mkdir()
    (model.folder / "model.pdiparams").rename(tmp_path / "lone/model.pdiparams")
    assert "model.pdiparams is missing; copy it from the export" in refusal(model.folder)
    assert "holds only weights; put model.json or model.pdmodel" in refusal(tmp_path / "lone")


def test_a_cut_graph(model, dialect):
    graph = model.folder / GRAPHS[dialect]
    graph.write_bytes(graph.read_bytes()[:999])
    assert f"{graph}: it is not a Paddle program, or it was cut short" in refusal(model.folder)


def test_a_checkpoint_is_explained(tmp_path):
    (tmp_path / "best.pdparams").write_bytes(pickle.dumps({"w": [1.0]}))
    for name in ("", "best", "best.pdparams"):
        message = refusal(tmp_path / name)
        assert "best.pdparams is a training checkpoint" in message
        assert "paddle.jit.save" in message
    for name in ("", "best"):
        assert "is a training checkpoint" in command("inspect", tmp_path / name).stderr


def test_every_unknown_operator_is_listed_at_once(tmp_path):
    graph = fixtures.unpack("pir/control", tmp_path).folder / "model.json"
    text = graph.read_text().replace('"1.tanh"', '"1.odd"').replace('"1.concat"', '"1.odder"')
    graph.write_text(text)
    message = refusal(graph)
    assert str(graph) in message
    assert "odd: it is not supported (node 'odd:" in message
    assert "odder: it is not supported" in message


def set_attribute(block, op, name, value):
    for operation in (each for each in block.operations if each.type == op):
        [attribute] = (each for each in operation.attributes if each.name == name)
        attribute.ClearField(field := ATTRIBUTE_FIELDS[attribute.type])
        attribute.MergeFrom(type(attribute)(**{field: value}))


@pytest.mark.parametrize(
    ("name", "op", "attributes", "cause"),
    [
        ("pooling", "pool2d", {"exclusive": False}, "same padding on both sides"),
        ("pooling", "pool2d", {"paddings": [0, 1, 1, 1]}, "same padding on both sides"),
        ("recurrent", "rnn", {"is_test": False, "dropout_prob": 0.5}, "is in training mode"),
    ],
)
def test_attributes_that_would_change_the_answer_are_refused(tmp_path, name, op, attributes, cause):
    def edit(block):
        for attribute, value in attributes.items():
            set_attribute(block, op, attribute, value)

    edit_legacy(fixtures.unpack(f"legacy/{name}", tmp_path), edit)
    assert cause in refusal(tmp_path)


def test_other_json_is_no_program(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"layers": 2}))
    assert "it is JSON, but not a program" in refusal(tmp_path / "config.json")


def test_metadata_has_the_types_that_the_program_returns(legacy):
    honest = plait.load(legacy.folder).outputs

    def misdeclare(block):
        for variable in block.variables:
            if variable.name in legacy.labels:
                variable.type.tensor.tensor.dtype = 6
                variable.type.tensor.tensor.dims.append(9)

    edit_legacy(legacy, misdeclare)
    assert plait.load(legacy.folder).outputs == honest
    assert {spec.dtype.name for spec in honest} == {"float32", "int64"}


def test_each_version_of_a_variable_can_be_fetched(dialect, tmp_path):
    fixture = fixtures.unpack(f"{dialect}/reassignment", tmp_path)
    program, feeds = plait.load(tmp_path), fixture.feeds[0]
    [name] = [name.removesuffix("@2") for name in program.values if name.endswith("@2")]
    versions = plait.Interpreter(program).run(feeds, [name, f"{name}@1"])
    np.testing.assert_allclose(versions[name], feeds["x"] * 2)
    np.testing.assert_allclose(versions[f"{name}@1"], np.exp(feeds["x"]), 1e-5)
