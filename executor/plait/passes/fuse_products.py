"""Gives matrix products the elementwise work around them. Runs after `fuse_elementwise`."""

from collections.abc import Iterator

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import FLOAT32
from plait.ops.fused import Formula, Term
from plait.passes.integer_products import is_bytewise
from plait.passes.rewrite import Op, Replacement, Rules

fuse_products = Rules()

_MOST_INPUTS = 16


def _feeding(result: Op, *names: str) -> Iterator[tuple[Op, list[Op | None], Formula]]:
    """Each op with one of these names that `result` is a formula of, and the rest of it."""
    if result.name in names:
        yield result, [], Formula()
    elif result.name == "Elementwise":
        for index, argument in enumerate(result.arguments):
            if argument and argument.name in names:
                others = [other for other in result.arguments if other is not argument]
                yield argument, others, result["formula"].with_first(index)


@fuse_products.at("MatMul")
def attention(root: Op) -> Replacement | None:
    """softmax(formula(queries @ keys)) @ values"""
    match root.arguments:
        case [Op("Softmax", [Op() as scores]) as weights, Op() as values]:
            pass
        case _:
            return None
    if weights["axis"] not in (-1, scores.value.rank - 1):
        return None
    for product, operands, formula in _feeding(scores, "MatMul"):
        queries, keys = product.arguments
        assert queries is not None
        assert keys is not None
        matrices = [queries.value, keys.value, values.value, scores.value]
        if any(matrix.rank < 2 or matrix.dtype != FLOAT32 for matrix in matrices):
            continue
        if keys.value.shape[-1] == values.value.shape[-2]:
            inputs = [queries, keys, values, *operands]
            return Replacement("ScoredAttention", inputs, {"formula": formula})
    return None


@fuse_products.at("MatMul", "MatMulInteger")
def dense(root: Op) -> Replacement | None:
    """A product with a constant matrix, which can be packed ahead of time."""
    match root.arguments:
        case [Op() as x, Op(value=weights) as matrix] if weights.constant is not None:
            if weights.rank != 2 or weights.size == 0:
                return None
            bytewise = (x.value.dtype.name, weights.dtype.name) == ("uint8", "int8")
            if weights.dtype == FLOAT32 or (bytewise and weights.shape[0] % 4 == 0):
                return Replacement("Dense", [x, matrix], {"formula": Formula()})
    return None


@fuse_products.at("Conv", "ConvTranspose")
def convolution(root: Op) -> Replacement | None:
    """It has a bias only if `fold_scales` gave it one, which is then a constant."""
    match root.arguments:
        case [x, Op(value=filters) as weights, *rest] if root.node and filters.constant is not None:
            if filters.dtype == FLOAT32 and filters.size != 0:
                shape = (-1, *[1] * (filters.rank - 2))
                bias = [
                    Op(Value.of(np.asarray(b.value.constant).reshape(shape))) for b in rest if b
                ]
                formula = Formula(2, (Term("Add", (0, 1), FLOAT32),)) if bias else Formula()
                geometry = dict(root.node.attributes)
                attributes = {"formula": formula, "kind": root.name, "geometry": geometry}
                return Replacement("Convolution", [x, weights, *bias], attributes)
    return None


@fuse_products.at("ConvInteger")
def integer_convolution(root: Op) -> Replacement | None:
    match root.arguments:
        case [Op() as x, Op(value=filters) as weights] if (
            root.node and filters.constant is not None
        ):
            if filters.size != 0 and is_bytewise(
                x.value, filters, geometry := root.node.attributes
            ):
                attributes = {"formula": Formula(), "kind": root.name, "geometry": dict(geometry)}
                return Replacement("Convolution", [x, weights], attributes)
    return None


@fuse_products.at("Elementwise")
def epilogue(root: Op) -> Replacement | None:
    """A formula that is applied to each tile of a product while the tile is at hand."""
    for product, operands, formula in _feeding(root, "Dense", "Convolution"):
        whole = product["formula"].then(formula)
        if (
            product.node
            and product.value.shape == root.value.shape
            and whole.inputs <= _MOST_INPUTS
        ):
            attributes = {**product.node.attributes, "formula": whole}
            return Replacement(product.name, [*product.arguments, *operands], attributes)
    return None
