"""Small models and requests that the server's tests share."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from tests.zoo.oracle import reference_outputs, reference_session

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "models" / "digits"
IRIS = ROOT / "models" / "iris"
SEVEN = json.loads((DIGITS / "request.json").read_text())["inputs"][0]
PIXELS = np.array([SEVEN["data"]], np.float32)

ONNX_TYPES = {
    "BOOL": "bool",
    **{
        f"{kind}{bits}": f"{kind.lower()}{bits}"
        for kind in ("INT", "UINT")
        for bits in (8, 16, 32, 64)
    },
    "FP16": "float16",
    "FP32": "float",
    "FP64": "double",
    "BF16": "bfloat16",
    "BYTES": "string",
}

GRAPHS = {
    "echo": "echo ({}) => ({}) {{ {} }}".format(
        ", ".join(f"{kind}[n_{name}] {name}" for name, kind in ONNX_TYPES.items()),
        ", ".join(f"{kind}[n_{name}] same_{name}" for name, kind in ONNX_TYPES.items()),
        " ".join(f"same_{name} = Identity({name})" for name in ONNX_TYPES),
    ),
    "scale": """scale (float[rows, columns] x, float by) => (float[rows, columns] y, float minus) {
        y = Mul(x, by)
        minus = Neg(by)
    }""",
    "lookup": """lookup (int64[n] index) => (float[n] y) <float[3] table = {10, 20, 30}> {
        y = Gather(table, index)
    }""",
    "count": """count (int64 times) => (float total) <float zero = {0}, bool yes = {1}> {
        total = Loop(times, yes, zero) <body = step (int64 i, bool go, float sum)
                                                  => (bool again, float next) {
            one = Constant<value = float {1}>()
            again = Identity(go)
            next = Add(sum, one)
        }>
    }""",
    "append": """append (seq(float[?]) items, float[n] last) => (seq(float[?]) longer) {
        longer = SequenceInsert(items, last)
    }""",
    "maybe": """maybe (optional(float[2]) x) => (bool given, optional(float[2]) same) {
        given = OptionalHasElement(x)
        same = Identity(x)
    }""",
    "classify": """classify (float[n, 2] x) => (string[n] label, seq(map(string, float)) scores) {
        label, raw = ai.onnx.ml.LinearClassifier<
            coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0],
            classlabels_strings = ["cat", "dog"]>(x)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(raw)
    }""",
}


def save_model(name, path):
    header = '<ir_version: 9, opset_import: ["" : 19, "ai.onnx.ml" : 1]>'
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(header + GRAPHS[name]), path)
    return path


def tensor(name, datatype, shape, data):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


FOREVER = tensor("times", "INT64", [], [2**62])


def assert_reads_digits(probabilities, pixels=PIXELS):
    session = reference_session(DIGITS / "model.onnx")
    expected = reference_outputs(session, {"pixels": pixels})["probabilities"]
    np.testing.assert_allclose(np.reshape(probabilities, (-1, 10)), expected, 1e-4, 1e-7)


def data_of(response):
    """The elements of each output in a JSON reply, by name."""
    assert response.status_code == 200, response.text
    return {output["name"]: output["data"] for output in response.json()["outputs"]}


def error_of(response, status=400):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"]
    return response.json()["error"]
