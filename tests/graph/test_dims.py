import operator
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait.graph import dims
from plait.graph.dim_code import DimCode, compile_dim_code
from plait.graph.dims import Symbol
from plait.ops.layout import slice_window

A, B, SIGNED = Symbol("a"), Symbol("b"), Symbol("c", signed=True)
a, b = A.dim, B.dim

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (dims.minimum, min),
    (dims.maximum, max),
    (dims.equal, lambda x, y: int(x == y)),
    (dims.at_most, lambda x, y: int(x <= y)),
    (dims.floordiv, operator.floordiv),
    (lambda x, y: x // 2 + y, lambda x, y: x // 2 + y),
    (lambda x, y: (2 * x + y) // 6, lambda x, y: (2 * x + y) // 6),
    (lambda x, y: (x - y) % 4, lambda x, y: (x - y) % 4),
]
trees = st.recursive(
    st.sampled_from([A, B, SIGNED]) | st.integers(-7, 7),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=8,
)


def fold(tree, side, leaf):
    if isinstance(tree, tuple):
        return tree[0][side](fold(tree[1], side, leaf), fold(tree[2], side, leaf))
    return tree if isinstance(tree, int) else leaf(tree)


@settings(max_examples=1000)
@given(trees, st.integers(0, 30), st.integers(0, 30), st.integers(-30, 30))
def test_simplifying_keeps_the_value_within_its_bounds(tree, first, second, third):
    values = {A: first, B: second, SIGNED: third}
    try:
        expected = fold(tree, 1, values.get)
    except ZeroDivisionError:
        return
    dim = pickle.loads(pickle.dumps(fold(tree, 0, lambda symbol: symbol.dim)))
    code = DimCode()
    generated = compile_dim_code(code.returning(code.dim(dim)))
    assert dims.evaluate(dim, values.get) == generated(*map(values.get, code.symbols)) == expected
    low, high = dims.bounds(dim)
    assert low <= expected <= high


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((a + b) * (a - b), a * a - b * b),
        ((a * b * 384) // (a * 32), b * 12),
        ((a - 1) // 2 + 1, (a + 1) // 2),
        (((a + 1) // 2 + 1) // 2, (a + 3) // 4),
        ((a * b + a * 3) // (b + 3), a),
        (dims.minimum(a, a + b), a),
        (dims.broadcast(a, dims.minimum(a, 512)), a),
        (dims.broadcast(dims.broadcast(a, b), a), dims.broadcast(b, a)),
    ],
)
def test_equal_dims_are_provably_so(left, right):
    assert left == right


def test_a_symbolic_dim_never_passes_for_a_number():
    for use in (bool, int, range):
        with pytest.raises(dims.UndecidedError):
            use(a)


@given(st.integers(0, 6), st.integers(-6, 8), st.integers(-8, 8), st.sampled_from([1, 2, -1, -3]))
@settings(max_examples=500)
def test_slices_agree_with_python(extent, start, end, step):
    start = max(start, -extent)  # Further back than this, ONNX and Python differ.
    first, count = (dims.evaluate(d, lambda _: extent) for d in slice_window(a, start, end, step))
    assert [first + n * step for n in range(count)] == list(range(extent))[start:end:step]
