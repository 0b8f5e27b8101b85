"""Matrix products and determinants."""

from types import ModuleType

from plait.graph.ir import Value
from plait.graph.types import Array, Shape, TensorType
from plait.ops.elementwise import formula
from plait.ops.numeric import narrowed, widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, require_one_dtype


def matmul_shape(shapes: Shapes, a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ValueError("a matrix product cannot take a scalar")
    shapes.require_equal(a[-1], b[-2:][0], "the inner extents")
    return (*shapes.broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def _matmul_type(shapes: Shapes, a: Value, b: Value) -> TensorType:
    require_one_dtype([a, b])
    return TensorType(a.dtype, matmul_shape(shapes, a.shape, b.shape))


@formula("MatMul", _matmul_type)
def matmul(xp: ModuleType, a: Array, b: Array) -> Array:
    return xp.matmul(a, b)


def _require_matrix(b: int) -> None:
    if b != 2:
        raise ValueError(f"the second factor must be a matrix, but has rank {b}")


def _gemm_type(
    shapes: Shapes, a: Value, b: Value, c: Value | None = None, **given: float
) -> TensorType:
    require_one_dtype([a, b, c])
    _require_matrix(b.rank)
    left = (*a.shape[:-2], *a.shape[-2:][::-1]) if given["transA"] else a.shape
    right = b.shape[::-1] if given["transB"] else b.shape
    shape = matmul_shape(shapes, left, right)
    if c:
        shapes.require_broadcast_to(c.shape, shape)
    return TensorType(a.dtype, shape)


@op("Gemm", _gemm_type)
def gemm(
    xp: ModuleType,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Array:
    def scaled(x: Array, factor: float) -> Array:
        # A whole factor keeps integers exact.
        is_whole = x.dtype.kind == "i" and factor % 1 == 0
        return x if factor == 1 else x * (int(factor) if is_whole else factor)

    _require_matrix(b.ndim)
    y = scaled(widened(a.mT if transA and a.ndim > 1 else a) @ widened(b.T if transB else b), alpha)
    if c is not None and beta:
        y = y + xp.broadcast_to(scaled(widened(c), beta), y.shape)
    return narrowed(xp, y, a.dtype)


def _det_type(shapes: Shapes, x: Value) -> TensorType:
    if x.rank < 2:
        raise ValueError(f"a determinant needs a matrix, but the input has rank {x.rank}")
    shapes.require_equal(x.shape[-2], x.shape[-1], "the rows and columns")
    return TensorType(x.dtype, x.shape[:-2])


@formula("Det", _det_type)
def det(xp: ModuleType, x: Array) -> Array:
    return xp.linalg.det(x)
