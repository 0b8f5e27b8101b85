"""A model's folder: its versions, `config.toml`, `config.pbtxt` and labels."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import tritonclient

import plait
from plait_server.config.pbtxt_schema import ConfigMessage
from plait_server.layout import Layout
from plait_server.loading import make_ready, open_latest
from plait_server.protocol.model_config import model_config
from plait_server.settings import ServeSettings
from plait_server.sources import find_source
from plait_server.warmup import warm_up_feeds
from tests.helpers import model_bytes
from tests.server.repositories import times, write

TOML = """
place = "cpu"
threads = 1
max_queue_size = 7
max_batch_size = 8
versions.latest = 2
labels.y = "labels.txt"
inputs.x = { datatype = "FP32", shape = [-1, 3] }
outputs.y = { datatype = "FP32", shape = [-1, 3] }

[[warmup]]
inputs.x = { shape = [2, 3], fill = "random" }
"""
PBTXT = """
name: "m"  # as Triton's documentation writes it, in each of the styles
platform: "onnxruntime_onnx"
max_batch_size : 8
input [ { name: "x", data_type: TYPE_FP32, dims: [ 3 ] } ]
output { name: "y" data_type: TYPE_FP32 dims: 3 label_filename: "labels.txt" }
instance_group: [{ count: 1 kind: KIND_CPU }]
version_policy: { latest: { num_versions: 2 } }
dynamic_batching {
  preferred_batch_size: [4, 8]
  max_queue_delay_microseconds: 100
  default_queue_policy { max_queue_size: 7 }
}
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
optimization { graph { level: 1 } execution_accelerators {
  cpu_execution_accelerator: [{ name: "openvino" parameters { key: "a" value: "b" } }] } }
model_warmup [{ name: "one" batch_size: 2
  inputs { key: "x" value: { data_type: TYPE_FP32 dims: [3] random_data: true } } }]
"""


@pytest.fixture
def folder(tmp_path):
    files = {f"{version}/model.onnx": times(version) for version in (1, 2, 10)}
    ignored = {"007/model.onnx": times(7), "old/model.onnx": times(7)}
    (tmp_path / "m/11").mkdir(parents=True)
    return write(tmp_path / "m", files | ignored | {"labels.txt": "a\nb\nc\n"})


def layout_of(folder, **files):
    write(folder, {name.replace("_", "."): content for name, content in files.items()})
    return Layout.of(find_source(str(folder)))


def served(folder, **files):
    layout = layout_of(folder, **files)
    model = open_latest(find_source(str(folder)), ServeSettings())
    make_ready(model, layout)
    return model


@pytest.mark.parametrize(
    ("toml", "pbtxt", "versions"),
    [
        ("", "", ["10"]),
        ("versions.latest = 2", "version_policy { latest { num_versions: 2 } }", ["2", "10"]),
        ("versions.all = true", "version_policy { all {} }", ["1", "2", "10"]),
        ("versions.specific = [2, 1]", "version_policy {specific {versions: [2, 1]}}", ["1", "2"]),
    ],
)
def test_version_policies(folder, toml, pbtxt, versions):
    assert list(layout_of(folder, config_pbtxt=pbtxt).versions) == versions
    assert list(layout_of(folder, config_pbtxt="", config_toml=toml).versions) == versions


@pytest.mark.parametrize(("name", "text"), [("config_toml", TOML), ("config_pbtxt", PBTXT)])
def test_both_files_give_the_same_settings_however_they_are_saved(folder, name, text):
    write(folder, {"labels.txt": "\ufeffa \r\n\r\nç\r\n\r\n"})
    model = served(folder, **{name: "\ufeff" + text.replace("\n", "\r\n")})
    assert (model.version, model.max_queue_size, model.max_batch_size) == ("10", 7, 8)
    assert (model.interpreter.threads, model.interpreter.place) == (1, "cpu")
    assert (model.labels, model.default_fetch) == ({"y": ("a", "", "ç")}, ["y"])
    [feeds] = warm_up_feeds(model, folder)
    assert feeds["x"].shape == (2, 3)
    assert feeds["x"].std() > 0
    assert model.report().runs.succeeded == 0


def test_toml_outranks_pbtxt_key_by_key(folder):
    model = served(folder, config_pbtxt=PBTXT, config_toml="max_queue_size = 3")
    assert (model.max_queue_size, model.max_batch_size) == (3, 8)


def test_a_gpu_group_is_a_place(folder):
    layout = layout_of(folder, config_pbtxt="instance_group { kind: KIND_GPU gpus: [1, 2] }")
    assert layout.config.place == "cuda:1"


def test_a_named_file_and_a_warm_up_from_files(tmp_path):
    row = np.array([4, 5, 6], np.float32)
    files = {"3/net.onnx": times(3), "3/other.onnx": times(4), "warmup/row": row.tobytes()}
    pbtxt = """max_batch_size: 4 default_model_filename: "net.onnx" model_warmup {
        batch_size: 2 inputs { key: "x" value { dims: 3 input_data_file: "row" } } }"""
    model = served(write(tmp_path, files), config_pbtxt=pbtxt)
    [feeds] = warm_up_feeds(model, tmp_path)
    assert model.interpreter.run(feeds)["y"].tolist() == [[12, 15, 18]] * 2

    model = served(tmp_path, config_toml='warmup = [{file = "x.json"}]', x_json="[[7, 8, 9]]")
    assert [feeds["x"].tolist() for feeds in warm_up_feeds(model, tmp_path)] == [[[7, 8, 9]]]


@pytest.mark.parametrize(
    ("pbtxt", "given", "answer"),
    [
        (
            """input { name: "x" dims: 3 reshape { shape: [1, 3] } }
            output { name: "y" dims: [3, 1] reshape { shape: [1, 3] } }""",
            [1, 2, 3],
            [[10], [20], [30]],
        ),
        (
            'max_batch_size: 2 input { name: "x" dims: [3, 1] reshape { shape: 3 } }',
            [[[1], [2], [3]], [[4], [5], [6]]],
            [[10, 20, 30], [40, 50, 60]],
        ),
    ],
)
def test_clients_see_the_dims_and_the_model_the_reshape(folder, pbtxt, given, answer):
    model = served(folder, config_pbtxt=pbtxt)
    assert model.interpreter.run({"x": np.array(given, np.float32)})["y"].tolist() == answer


def test_one_value_for_each_row_travels_as_a_column(tmp_path):
    pbtxt = """max_batch_size: 4 input { name: "x" dims: 1 reshape {} }
        output { name: "y" dims: 1 reshape { shape: [] } }"""
    negate = model_bytes("(float[n] x) => (float[n] y) { y = Neg(x) }")
    model = served(tmp_path, model_onnx=negate, config_pbtxt=pbtxt)
    assert model.metadata.inputs[0].shape == model.metadata.outputs[0].shape == [-1, 1]
    assert model.interpreter.run({"x": np.ones((2, 1), np.float32)})["y"].tolist() == [[-1], [-1]]


def test_a_reshape_can_hide_a_batch_of_one_before_a_dynamic_dim(tmp_path):
    pbtxt = """input { name: "x" dims: [-1] reshape { shape: [1, -1] } }
        output { name: "y" dims: [-1] reshape { shape: [1, -1] } }"""
    negate = model_bytes("(float[1, n] x) => (float[1, n] y) { y = Neg(x) }")
    model = served(tmp_path, model_onnx=negate, config_pbtxt=pbtxt)
    assert model.interpreter.run({"x": np.float32([1, 2, 3])})["y"].tolist() == [-1, -2, -3]


def test_a_scalar_is_configured_as_one_element(tmp_path):
    pbtxt = 'input { name: "x" dims: [1] } output { name: "y" dims: [1] }'
    negate = model_bytes("(float x) => (float y) { y = Neg(x) }")
    model = served(tmp_path, model_onnx=negate, config_pbtxt=pbtxt)
    assert model.metadata.inputs[0].shape == model.metadata.outputs[0].shape == [1]
    assert model.interpreter.run({"x": np.ones(1, np.float32)})["y"].tolist() == [-1]


def test_configured_dims_fix_open_ones(tmp_path):
    text = "(int64[batch, tokens] ids) => (int64[batch, tokens] same) { same = Identity(ids) }"
    model = served(tmp_path, model_onnx=model_bytes(text))
    assert model_config(model).input[0].dims == [-1]
    model = served(tmp_path, config_pbtxt='input { name: "ids" dims: [1, 16] }')
    assert model.metadata.inputs[0].shape == model_config(model).input[0].dims == [1, 16]


@pytest.mark.parametrize(
    ("pbtxt", "cause"),
    [
        ("\nsequence_batching { }", "config.pbtxt: 2:1 : sequence_batching is not supported"),
        ("ensemble_scheduling { step [] }", "ensemble_scheduling is not supported"),
        ('backend: "python"', "backend 'python' is not supported"),
        ("model_transaction_policy { decoupled: true }", "decoupled is not supported"),
        ('input { name: "x" allow_ragged_batch: true }', "allow_ragged_batch is not supported"),
        (
            "dynamic_batching { default_queue_policy { default_timeout_microseconds: 5 } }",
            "default_timeout_microseconds is not supported",
        ),
        ("max_batch_size: 8 input [", "config.pbtxt: 1:"),
        ('input { name: "z" }', "names the input 'z', but the model's inputs are 'x'"),
        ('input { name: "x" data_type: TYPE_INT64 }', "configured as INT64, but it is float32"),
        ('input { name: "x" dims: [3] }', "configured as [3], but it is float32[n, 3]"),
        ('input { name: "x" dims: 4 reshape { shape: [1, 3] } }', "between [4] and [1, 3]"),
        ("version_policy { specific { versions: 3 } }", "has no version 3"),
        ('output { name: "y" label_filename: "../x" }', "must lie in the model's folder"),
    ],
)
def test_a_pbtxt_that_cannot_be_obeyed_is_refused_by_name(folder, pbtxt, cause):
    with pytest.raises(plait.ModelError, match=re.escape(cause)):
        served(folder, config_pbtxt=pbtxt)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("thread = 2", "thread is not a setting; there are file, place"),
        ("threads = 0", "threads is 0"),
        ("threads = true", "threads is True"),
        ("threads = 2\nthreads = 3\n", "line 2"),
        ('precision = "half"', "precision is 'half'"),
        ('place = "gpu"', "place is 'gpu': a place is cpu"),
        ("versions = {latest = 1, all = true}", "give one of latest, all and specific"),
        ('labels.y = "absent.txt"', "absent.txt: No such file"),
        ('labels.y = ["name", "a", "b", "c"]', "4 labels, but only 3 classes"),
        ('labels.y = "config.pbtxt"', "it holds no labels"),
        ('labels.z = ["a"]', "names the output 'z'"),
        ("[[warmup]]\ninputs.x.shape = [2, 4]", "a warm-up request failed"),
        ('[[warmup]]\nfile = "absent.json"', "absent.json: No such file"),
        ("threads = 2".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_toml_names_its_fault(folder, toml, cause):
    with pytest.raises(plait.ModelError, match=re.escape(cause)):
        served(folder, config_toml=toml, config_pbtxt="\n")


def test_our_schema_is_a_part_of_tritons():
    def compare(ours, theirs):
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            assert (field.type, field.is_repeated) == (twin.type, twin.is_repeated), field.full_name
            if field.enum_type:
                assert set(field.enum_type.values_by_name) == set(twin.enum_type.values_by_name)
            if field.message_type:
                compare(field.message_type, twin.message_type)

    # Importing it as a module would need gRPC.
    triton = runpy.run_path(Path(tritonclient.__file__).with_name("grpc") / "model_config_pb2.py")
    compare(ConfigMessage.DESCRIPTOR, triton["ModelConfig"].DESCRIPTOR)
