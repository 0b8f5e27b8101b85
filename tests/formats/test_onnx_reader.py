import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from plait.errors import ModelError
from plait.formats import find_model_file, open_model
from plait.graph.verify import verify
from plait.ops.evaluate import evaluate
from tests.helpers import ints, model_bytes, normal

X, W = normal(300), normal(300, seed=1)
ADD = model_bytes("(float[n] x) => (float[n] y) { y = Add(x, w) }", w=W)


def answer(source, *inputs):
    graph = open_model(source).read()[0].graph
    verify(graph)
    return evaluate(graph, inputs)


def save_external(folder, location="weights.bin"):
    model = onnx.ModelProto.FromString(ADD)
    [tensor] = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder


def test_a_digest_needs_no_onnx():
    code = (
        "import sys, plait.ops, plait.formats as f; f.open_model(b'x').digest; print(*sys.modules)"
    )
    assert "onnx" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_what_is_parsed_is_what_was_digested(tmp_path):
    (tmp_path / "only.onnx").write_bytes(ADD)
    assert find_model_file(tmp_path) == tmp_path / "only.onnx"
    source = open_model(tmp_path)
    (tmp_path / "only.onnx").write_bytes(b"changed")
    assert source.read()[0].digest == hashlib.sha256(ADD).hexdigest()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (ADD[:200], "cut short"),
        (b"<!doctype html>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["missing", "empty", "cut", "page", "pointer"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=rf"bad\.onnx.*{cause}"):
        open_model(tmp_path / "bad.onnx").read()


def test_the_digest_covers_external_data(tmp_path):
    save_external(tmp_path)
    digests = set()
    for weights in (W, -W):
        weights.tofile(tmp_path / "weights.bin")
        program, files = open_model(tmp_path).read()
        assert files == (Path("weights.bin"),)
        np.testing.assert_array_equal(answer(tmp_path, X), [X + weights])
        digests.add(program.digest)
    assert len(digests) == 2


@pytest.mark.parametrize("location", ["../secret.bin", "{}/secret.bin", "link.bin"])
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    W.tofile(tmp_path / "secret.bin")
    folder = save_external(tmp_path / "model", location.format(tmp_path))
    (folder / "link.bin").symlink_to(tmp_path / "secret.bin")
    with pytest.raises(ModelError, match="outside the model's folder"):
        open_model(folder).read()


def test_the_hub_caches_links_load(tmp_path):
    blobs = tmp_path / "models--owner--name" / "blobs"
    folder = save_external(blobs.parent / "snapshots" / "abc" / "onnx")
    blobs.mkdir()
    W.tofile(blobs / "1")
    (folder / "model.onnx").rename(blobs / "2")
    (folder / "weights.bin").symlink_to("../../../blobs/1")
    (folder / "model.onnx").symlink_to("../../../blobs/2")
    np.testing.assert_array_equal(answer(folder, X), [X + W])


def test_all_that_cannot_run_is_listed():
    nodes = "a = Mystery(x)  b = Relu <slope = 2.0> (a)  c = com.example.Add(b, b)  y = Dims(c)"
    with pytest.raises(ModelError, match=r"(?s)Mystery.*'slope'.*com\.example\.Add.*Dims"):
        answer(model_bytes(f"(float[n] x) => (float[n] y) {{ {nodes} }}"))


def test_a_long_chain_in_reverse_is_sorted():
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in reversed(range(3001)))
    content = model_bytes(f"(float[n] v0) => (float[n] v3001) {{ {nodes} }}")
    np.testing.assert_array_equal(answer(content, X), [-X])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Neg(y)  y = Neg(a)", "cycle"),
        ("y = Neg(ghost)", "reads 'ghost'"),
        ("y = Neg(x)  y = Abs(x)", "'y' is assigned twice"),
        ('y = Add(x, "")', "Add: missing a required argument"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, cause):
    with pytest.raises(ModelError, match=cause):
        answer(model_bytes(f"(float[n] x) => (float[n] y) {{ {nodes} }}"))


@pytest.mark.parametrize("trips", [0, 3])
def test_nested_blocks_capture_from_the_main_graph(trips):
    content = model_bytes(
        """(int64[2] x, int64 trips) => (int64[2] y, int64[n, 2] all) {
            y, all = Loop(trips, "", x) <body = body (int64 i, bool go, int64[2] sum)
                => (bool go, int64[2] next, int64[2] next) {
                next = If(go) <
                    then_branch = yes () => (int64[2] more) { more = Add(sum, step) },
                    else_branch = no () => (int64[2] x) {}>
            }>
            step = Neg(x)
        }"""
    )
    x = ints(1, 5)
    y, stacked = answer(content, x, np.array(trips))
    np.testing.assert_array_equal(y, x * (1 - trips))
    np.testing.assert_array_equal(stacked, -np.arange(trips)[:, None] * x, strict=True)


def test_local_functions_take_attributes_and_defaults():
    content = model_bytes(
        """(float[n] x) => (float[n] y) { a = local.Leak(x)  y = local.Leak <slope = 4.0> (a) }
        <domain: "local", opset_import: ["": 21]>
        Leak <slope: float = 0.5> (p) => (q) { q = LeakyRelu <alpha: float = @slope> (p) }"""
    )
    np.testing.assert_array_equal(answer(content, X), [np.where(X < 0, 2 * X, X)])


def test_sparse_initialisers_and_open_dims():
    text = "(float[a, b, c, 4] x, float[4] w) => (float[] y) { y = Add(x, w) }"
    model = onnx.ModelProto.FromString(model_bytes(text))
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_value, dims[1].dim_param = -1, "?"
    values = onnx.numpy_helper.from_array(np.float32([7]), "w")
    sparse = onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(ints(2)), [4])
    model.graph.sparse_initializer.append(sparse)
    program, _ = open_model(model.SerializeToString()).read()
    assert [spec.shape for spec in program.inputs] == [(None, None, "c", 4)]
    assert program.values["w"].constant.tolist() == [0, 0, 7, 0]
