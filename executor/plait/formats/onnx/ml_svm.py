"""The support vector machines of `ai.onnx.ml`.

They run in float64, because a distance taken through a matrix product cancels badly.
"""

from collections.abc import Sequence

import numpy as np

from plait.formats.emitter import constant, refuse
from plait.formats.onnx.draft import Draft
from plait.formats.onnx.ml import ML, as_rows, best_label, both_classes, categories, transformed
from plait.formats.onnx.translation import translation
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, Array

_LEAST_PROBABILITY = 1e-7


def _reals(numbers: float | Sequence[float] | Array) -> Value:
    return constant(numbers, np.float64)


def _affine(node: Draft, x: Value, factor: Value, offset: Value, product: str = "Mul") -> Value:
    return node.emit("Add", node.emit(product, x, factor), offset)


def _similarities(
    node: Draft, x: Value, vectors: Array, kernel: str, parameters: Sequence[float]
) -> Value:
    """The kernel between each row and each of `vectors`."""
    gamma, offset, degree = map(_reals, parameters or (0, 0, 0))
    rows = as_rows(node, node.emit("Cast", x, to=np.dtype(np.float64)))
    products = node.emit("MatMul", rows, _reals(vectors.T.copy()))
    match kernel:
        case "LINEAR":
            return products
        case "POLY":
            return node.emit("Pow", _affine(node, products, gamma, offset), degree)
        case "SIGMOID":
            return node.emit("Tanh", _affine(node, products, gamma, offset))
        case "RBF":
            partial = _affine(node, products, _reals(2), _reals(-(vectors * vectors).sum(1)))
            nearness = node.emit("Sub", partial, node.emit("ReduceSumSquare", rows, constant([1])))
            return node.emit("Exp", node.emit("Mul", nearness, gamma))
    raise ValueError(f"kernel_type '{kernel}' is not known")


@translation(ML, "SVMRegressor")
def _regressor(
    node: Draft,
    x: Value,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    kernel_params: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Sequence[float] = (),
) -> Value:
    refuse(post_transform=post_transform != "NONE")
    if n_supports:
        vectors = np.reshape(support_vectors, (n_supports, -1))
        similar = _similarities(node, x, vectors, kernel_type, kernel_params)
        y = node.emit("MatMul", similar, _reals(np.reshape(coefficients, (-1, 1))))
    else:
        y = _similarities(node, x, np.array([coefficients]), "LINEAR", ())
    y = node.emit("Add", y, _reals(rho[0]))
    if one_class:
        y = node.emit("Where", node.emit("Greater", y, _reals(0)), _reals(1), _reals(-1))
    return node.emit("Cast", y, to=FLOAT32)


@translation(ML, "SVMClassifier")
def _classifier(
    node: Draft,
    x: Value,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    support_vectors: Sequence[float],
    vectors_per_class: Sequence[int],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_params: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
) -> list[Value]:
    """Each pair of classes has a margin, which is positive if it votes for the first."""
    labels = categories(classlabels_strings, classlabels_ints)
    classes = int(labels.size)
    first, second = np.triu_indices(classes, 1)
    owners = np.repeat(np.arange(classes), vectors_per_class)[:, None]
    # A vector has one coefficient for each class but its own.
    against = np.reshape(coefficients, (classes - 1, len(owners))).T
    weights = (owners == first) * against[:, second - 1] + (owners == second) * against[:, first]
    vectors = np.reshape(support_vectors, (len(owners), -1))
    similar = _similarities(node, x, vectors, kernel_type, kernel_params)
    scores = _affine(node, similar, _reals(weights), _reals(rho), "MatMul")

    won = node.emit("CastLike", node.emit("Greater", scores, _reals(0)), scores)
    for_first, for_second = np.eye(classes)[first], np.eye(classes)[second]
    votes = _affine(node, won, _reals(for_first - for_second), _reals(for_second.sum(0)), "MatMul")
    if prob_a:
        odds = _affine(node, scores, _reals(np.negative(prob_a)), _reals(np.negative(prob_b)))
        limits = _reals(_LEAST_PROBABILITY), _reals(1 - _LEAST_PROBABILITY)
        pairwise = node.emit("Clip", node.emit("Sigmoid", odds), *limits)
        scores = node.emit("PairwiseCoupling", pairwise, classes=classes)
    scores = node.emit("Cast", scores, to=FLOAT32)
    if classes == 2 and not prob_a:
        refuse(post_transform=post_transform != "NONE")
        scores = both_classes(node, scores, 0)
    return [best_label(node, votes, labels), transformed(node, scores, post_transform)]
