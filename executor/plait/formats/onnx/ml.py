"""The linear models and preprocessing of `ai.onnx.ml`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

from plait.formats.emitter import constant
from plait.formats.onnx.draft import Draft
from plait.formats.onnx.tensors import tensor_spec
from plait.formats.onnx.translation import translation
from plait.graph.ir import Value
from plait.graph.program import TensorSpec
from plait.graph.types import FLOAT32, INT64, STRING, Array, DType

ML = "ai.onnx.ml"


def as_rows(node: Draft, x: Value) -> Value:
    """A vector is one row."""
    return node.emit("Expand", x, constant([1, 1]))


def _floats(node: Draft, x: Value) -> Value:
    return node.emit("Cast", x, to=FLOAT32)


def categories(strings: Sequence[str], integers: Sequence[int]) -> Value:
    if bool(strings) == bool(integers):
        raise ValueError("it must list either strings or integers")
    return constant(strings, STRING) if strings else constant(integers)


def transformed(node: Draft, scores: Value, post_transform: str) -> Value:
    match post_transform:
        case "NONE":
            return scores
        case "LOGISTIC":
            return node.emit("Sigmoid", scores)
        case "SOFTMAX":
            return node.emit("Softmax", scores)
        case "SOFTMAX_ZERO":
            zero, never = (
                node.emit("CastLike", constant(n, FLOAT32), scores) for n in (0, -math.inf)
            )
            absent = node.emit("Equal", scores, zero)
            weights = node.emit("Softmax", node.emit("Where", absent, never, scores))
            return node.emit("Where", absent, zero, weights)
    raise ValueError(f"post_transform '{post_transform}' is not supported")


def both_classes(node: Draft, score: Value, total: float) -> Value:
    """Two columns that add up to `total`, from the second class's score."""
    return node.emit("Concat", node.emit("Sub", constant(total, FLOAT32), score), score, axis=-1)


def best_label(node: Draft, scores: Value, labels: Value) -> Value:
    return node.emit("Gather", labels, node.emit("ArgMax", scores, axis=-1, keepdims=0))


def _linear(node: Draft, x: Value, weights: Array, intercepts: Sequence[float]) -> Value:
    y = node.emit("MatMul", as_rows(node, _floats(node, x)), constant(weights.T.copy(), FLOAT32))
    return node.emit("Add", y, constant(intercepts, FLOAT32)) if intercepts else y


@translation(ML, "LinearRegressor")
def _linear_regressor(
    node: Draft,
    x: Value,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Value:
    scores = _linear(node, x, np.reshape(coefficients, (targets, -1)), intercepts)
    return transformed(node, scores, post_transform)


@translation(ML, "LinearClassifier")
def _linear_classifier(
    node: Draft,
    x: Value,
    *,
    coefficients: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    intercepts: Sequence[float] = (),
    multi_class: int = 0,  # How the model was trained, which `post_transform` already reflects.
    post_transform: str = "NONE",
) -> list[Value]:
    labels = categories(classlabels_strings, classlabels_ints)
    rows = len(intercepts) or int(labels.size)
    if rows != labels.size:
        # Engines disagree on what the scores of such a model are.
        raise ValueError(f"{rows} rows of coefficients for {labels.size} classes are not supported")
    scores = _linear(node, x, np.reshape(coefficients, (rows, -1)), intercepts)
    return [best_label(node, scores, labels), transformed(node, scores, post_transform)]


@translation(ML, "Scaler")
def _scaler(
    node: Draft, x: Value, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)
) -> Value:
    centred = node.emit("Sub", _floats(node, x), constant(offset, FLOAT32))
    return node.emit("Mul", centred, constant(scale, FLOAT32))


@translation(ML, "Normalizer")
def _normalizer(node: Draft, x: Value, *, norm: str = "MAX") -> Value:
    if norm not in ("MAX", "L1", "L2"):
        raise ValueError(f"norm '{norm}' is not known")
    x = _floats(node, x)
    size = node.emit(f"Reduce{norm.title()}", x, constant([-1]))
    empty = node.emit("Equal", size, constant(0, FLOAT32))
    return node.emit("Div", x, node.emit("Where", empty, constant(1, FLOAT32), size))


@translation(ML, "Imputer")
def _imputer(
    node: Draft,
    x: Value,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0,
    replaced_value_int64: int = 0,
) -> Value:
    imputed = imputed_value_floats or imputed_value_int64s
    replaced = replaced_value_float if imputed_value_floats else replaced_value_int64
    dtype = FLOAT32 if imputed_value_floats else INT64
    if math.isnan(replaced):
        missing = node.emit("IsNaN", x)
    else:
        missing = node.emit("Equal", x, node.emit("CastLike", constant(replaced, dtype), x))
    return node.emit("Where", missing, node.emit("CastLike", constant(imputed, dtype), x), x)


@translation(ML, "Binarizer")
def _binarizer(node: Draft, x: Value, *, threshold: float = 0) -> Value:
    limit = node.emit("CastLike", constant(threshold, FLOAT32), x)
    return node.emit("CastLike", node.emit("Greater", x, limit), x)


@translation(ML, "ArrayFeatureExtractor")
def _array_feature_extractor(node: Draft, x: Value, indices: Value) -> Value:
    return as_rows(
        node, node.emit("Gather", x, node.emit("Reshape", indices, constant([-1])), axis=-1)
    )


@translation(ML, "OneHotEncoder")
def _one_hot_encoder(
    node: Draft,
    x: Value,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    zeros: int = 1,
) -> Value:
    keys = categories(cats_strings, cats_int64s)
    columns = constant(range(keys.size))
    x = x if cats_strings else node.emit("Cast", x, to=INT64)
    column = node.emit("Lookup", x, keys, columns, constant(-1) if zeros else None)
    return _floats(
        node, node.emit("Equal", node.emit("Unsqueeze", column, constant([-1])), columns)
    )


_LABEL_TYPES: dict[str, tuple[DType, object]] = {
    "float": (FLOAT32, -0.0),
    "int64": (INT64, -1),
    "string": (STRING, "_Unused"),
}
"""What each name in a LabelEncoder's attributes stands for, and the default for that type."""


@translation(ML, "LabelEncoder")
def _label_encoder(node: Draft, x: Value, **given: Any) -> Value:
    def column(name: str) -> Value:
        for kind, (dtype, _) in _LABEL_TYPES.items():
            if listed := given.get(f"{name}_{kind}s"):
                return constant(listed, dtype)
        if f"{name}_tensor" not in given:
            raise ValueError(f"it lists no {name}, as from version 2 of its domain it must")
        return Value.of(given[f"{name}_tensor"].ravel())

    keys, values = column("keys"), column("values")
    kind = {"f": "float", "O": "string"}.get(values.dtype.kind, "int64")
    default = given.get("default_tensor", given.get(f"default_{kind}", _LABEL_TYPES[kind][1]))
    return node.emit(
        "Lookup", x, keys, values, constant(np.ravel(default)[0:1].item(), values.dtype)
    )


@translation(ML, "ZipMap")
def _zip_map(
    node: Draft,
    scores: Value,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
) -> Value:
    """Stays a matrix, which any client can read. `output_spec` names its columns."""
    columns = categories(classlabels_strings, classlabels_int64s).size
    return node.emit("Reshape", as_rows(node, scores), constant([0, columns]))


def output_spec(output: ValueInfoProto, graph: GraphProto) -> TensorSpec:
    """The declared type of an output, or for a ZipMap's, the matrix that stands for it."""
    name = output.name
    for node in reversed(graph.node):
        if name in node.output and node.op_type == "Identity":
            name = node.input[0]
        elif name in node.output and (node.domain, node.op_type) == (ML, "ZipMap"):
            labels = [str(label) for listed in node.attribute for label in listed.ints]
            labels += [label.decode() for listed in node.attribute for label in listed.strings]
            return TensorSpec(output.name, FLOAT32, (None, len(labels)), labels=tuple(labels))
        elif name in node.output:
            break
    return tensor_spec(output.name, output.type)
