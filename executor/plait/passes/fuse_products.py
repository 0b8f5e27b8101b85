"""Gives matrix products the elementwise work around them. Runs after `fuse_elementwise`."""

from collections.abc import Iterator

from plait.graph.types import FLOAT32
from plait.ops.fused import Formula
from plait.passes.rewrite import Op, Replacement, Rules

fuse_products = Rules()


def _feeding(result: Op, name: str) -> Iterator[tuple[Op, list[Op | None], Formula]]:
    """Each `name` op that `result` is a formula of, with the formula and its other inputs."""
    if result.name == name:
        yield result, [], Formula()
    elif result.name == "Elementwise":
        for index, argument in enumerate(result.arguments):
            if argument and argument.name == name:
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


@fuse_products.at("MatMul")
def dense(root: Op) -> Replacement | None:
    """A product with a constant matrix, which can be packed ahead of time."""
    match root.arguments:
        case [x, Op(value=weights) as packed] if weights.constant is not None:
            if weights.rank == 2 and weights.dtype == FLOAT32 and weights.size != 0:
                return Replacement("Dense", [x, packed], {"formula": Formula()})
    return None


@fuse_products.at("Elementwise")
def epilogue(root: Op) -> Replacement | None:
    """A formula that is applied to each tile of a product while the tile is at hand."""
    for product, operands, formula in _feeding(root, "Dense"):
        if not product["formula"].terms and product.value.shape == root.value.shape:
            return Replacement("Dense", [*product.arguments, *operands], {"formula": formula})
    return None
