"""Reductions, running sums and sorting."""

import math
from functools import partial

from plait.formats.emitter import constant, extent
from plait.formats.paddle.call import Call, DTypeName, Integers
from plait.formats.paddle.description import dtype_of
from plait.formats.paddle.translation import Ints, translation
from plait.graph.ir import Value


def reduce(
    op: str,
    call: Call,
    x: Value,
    axis: Ints = (),
    keepdim: bool = False,
    reduce_all: bool = False,
) -> Value:
    axes = None if reduce_all or not axis or not call.rank(x) else constant(axis)
    return call.as_declared(call.emit(op, x, axes, keepdims=int(keepdim)))


def _of_truths(
    op: str, call: Call, x: Value, axis: Ints = (), keepdim: bool = False, reduce_all: bool = False
) -> Value:
    return reduce(op, call, _cast(call, x, "bool"), axis, keepdim, reduce_all)


def _cast(call: Call, x: Value, dtype: DTypeName) -> Value:
    y = call.cast(x, dtype)
    call.facts.declared[y] = call.facts.declared[x]
    return y


_LEGACY = "(X, axis=dim, keepdim=keep_dim)"
for _op, _legacy, _pir in (
    ("ReduceMean", "reduce_mean|mean", "mean"),
    ("ReduceMax", "reduce_max|reduce_amax", "max|amax"),
    ("ReduceMin", "reduce_min|reduce_amin", "min|amin"),
    ("ReduceProd", "reduce_prod", "prod"),
):
    translation(legacy=_legacy + _LEGACY, pir=f"{_pir}(x, axis)")(partial(reduce, _op))
translation(legacy="logsumexp(X)", pir="logsumexp(x)")(partial(reduce, "ReduceLogSumExp"))
translation(legacy=f"reduce_all{_LEGACY}", pir="all(x)")(partial(_of_truths, "ReduceMin"))
translation(legacy=f"reduce_any{_LEGACY}", pir="any(x)")(partial(_of_truths, "ReduceMax"))


@translation(legacy="reduce_sum(X, axis=dim, keepdim=keep_dim, dtype=out_dtype)")
@translation(pir="sum(x, axis)")
def reduce_sum(
    call: Call,
    x: Value,
    axis: Ints = (),
    keepdim: bool = False,
    reduce_all: bool = False,
    dtype: DTypeName = -1,
) -> Value:
    if dtype_of(dtype) is not None:
        x = _cast(call, x, dtype)
    elif not call.is_float(x) and call.results[0].dtype == "int64":
        x = _cast(call, x, "int64")
    return reduce("ReduceSum", call, x, axis, keepdim, reduce_all)


@translation(legacy="p_norm(X)", pir="p_norm(x)")
def p_norm(
    call: Call,
    x: Value,
    porder: float = 2,
    axis: int = -1,
    keepdim: bool = False,
    asvector: bool = False,
) -> Value:
    def over(op: str, elements: Value) -> Value:
        axes = None if asvector else constant([axis])
        return call.as_declared(call.emit(op, elements, axes, keepdims=int(keepdim)))

    sizes = call.emit("Abs", x)
    if math.isinf(porder):
        return over("ReduceMax" if porder > 0 else "ReduceMin", sizes)
    if porder == 0:
        return over("ReduceSum", call.emit("Sign", sizes))
    total = over("ReduceSum", call.apply("Pow", sizes, porder))
    return call.emit("Sqrt", total) if porder == 2 else call.apply("Pow", total, 1 / porder)


@translation(legacy="norm(X)", pir="norm(x) -> 0", rowwise=True)
def l2_normalise(call: Call, x: Value, axis: int, epsilon: float = 1e-10) -> Value:
    squares = call.emit("ReduceSum", call.emit("Mul", x, x), constant([axis]))
    return call.emit("Div", x, call.emit("Sqrt", call.apply("Add", squares, epsilon)))


def _position(
    op: str,
    call: Call,
    x: Value,
    axis: int = -1,
    keepdims: bool = False,
    flatten: bool = False,
    dtype: DTypeName = -1,
) -> Value:
    if flatten:
        y = call.emit(op, call.reshape(x, -1), axis=0, keepdims=0)
        y = call.reshape(y, *[1] * call.rank(x)) if keepdims else y
    else:
        y = call.emit(op, x, axis=axis, keepdims=int(keepdims))
    return call.as_declared(y if dtype_of(dtype) is None else call.cast(y, dtype))


translation(legacy="arg_max(X)", pir="argmax(x, axis)")(partial(_position, "ArgMax"))
translation(legacy="arg_min(X)", pir="argmin(x, axis)")(partial(_position, "ArgMin"))


@translation(legacy="top_k|top_k_v2(X, k=K) -> Out, Indices", pir="topk(x, k)")
def top_k(
    call: Call, x: Value, k: Integers = 1, axis: int = -1, largest: bool = True
) -> tuple[Value, ...]:
    results = call.emit_many(2, "TopK", x, call.integers(k), axis=axis, largest=int(largest))
    lod = call.lod(x) if axis % call.rank(x) else ()
    return tuple(call.with_lod(result, lod) for result in results)


@translation(legacy="argsort(X) -> Out, Indices", pir="argsort(x)")
def argsort(call: Call, x: Value, axis: int = -1, descending: bool = False) -> tuple[Value, ...]:
    return top_k(call, x, extent(call, x, axis), axis, descending)


@translation(legacy="cumsum(X)", pir="cumsum(x, axis)")
def cumsum(
    call: Call,
    x: Value,
    axis: int = -1,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    x, axis = (call.reshape(x, -1), 0) if flatten else (x, axis)
    return call.emit("CumSum", x, constant(axis), exclusive=int(exclusive), reverse=int(reverse))
