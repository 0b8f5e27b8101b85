"""Programs that use each general op, with its attributes at other values than the defaults."""

import numpy as np
import paddle
from kit import IS_PIR, floats, given, integers, program, raw, weight
from paddle.nn import functional

SHAPES = (2, 3, 4), (3, 3, 4)


def each(module, names, *arguments, suffix="", **options):
    return {name + suffix: getattr(module, name)(*arguments, **options) for name in names.split()}


@program(x=floats((1, 7), (2, 7), low=-4, high=4))
def activations(x):
    unit, positive, halves = x * 0.24, x * x + 1, paddle.floor(x) + 0.5
    odd = paddle.log(paddle.floor(x * 0.5))
    results = (
        each(paddle, "abs asinh atan ceil cos cosh erf exp expm1 sign sin sinh square tanh", x)
        | each(paddle, "acos asin atanh tan", unit)
        | each(paddle, "acosh log1p log2 log10 reciprocal rsqrt sqrt", positive)
        | each(paddle, "exp expm1 log log1p log2 log10", positive.astype("int64"), suffix=" int")
        | each(paddle, "isnan isinf isfinite", odd)
        | each(functional, "relu sigmoid softsign mish silu swish hardswish log_sigmoid gelu", x)
        | each(functional, "softmax log_softmax", x, axis=0)
    )
    return results | {
        "round": [paddle.round(halves), paddle.round(x)],
        "relu6": functional.relu6(x * 3),
        "leaky_relu": functional.leaky_relu(x, 0.3),
        "elu": functional.elu(x, 0.7),
        "selu": functional.selu(x, 1.2, 1.5),
        "gelu by tanh": functional.gelu(x, approximate=True),
        "hardsigmoid": functional.hardsigmoid(x, 0.3, 0.4),
        "hardtanh": functional.hardtanh(x, -0.5, 2.0),
        "softplus": functional.softplus(x, 2, 1.5),
        "dropout": functional.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
        "dropout that was scaled in training": functional.dropout(x, 0.3, training=False),
    }


@program(x=floats(*SHAPES), k=integers(*SHAPES, low=-9, high=9), s=floats((1,), (1,), high=0))
def arithmetic(x, k, s):
    y, divisor = weight(3, 1), paddle.full([1], 4, "int64")
    p, q = x > 0, k > 0
    results = (
        each(paddle, "add subtract multiply divide maximum minimum remainder", x, y)
        | each(paddle, "equal not_equal less_than less_equal greater_than", k, divisor)
        | each(paddle, "logical_and logical_or logical_xor bitwise_and", p, q)
        | each(paddle, "bitwise_and bitwise_or bitwise_xor remainder", k, divisor, suffix=" int")
    )
    results |= {
        "greater_equal": k >= divisor,
        "not": [paddle.logical_not(p), paddle.bitwise_not(p), paddle.bitwise_not(k)],
        "floor_divide": paddle.floor_divide(k, divisor),
        "pow": [paddle.pow(x * x + 1, y), paddle.pow(x, 3), paddle.pow(x * x + 1, -0.5)],
        "add_n": paddle.add_n([x, x * x, x]),
        "scale": [paddle.scale(x, 2.5, 0.5, False), paddle.scale(x, s, 1.5), k * 3 + 2],
        "increment": (paddle._C_ops.increment if IS_PIR else paddle.increment)(s * 2, 2.5),
        "clip": [x.clip(-1, 0.5), x.clip(min=s), k.clip(min=1), k.astype("int32").clip(max=2)],
        "where": paddle.where(p, x, x * x),
        "cast": [(x * 3).astype("int32"), k.astype("float64"), k.astype("bool")],
        "matmul": [
            paddle.matmul(x, weight(5, 4), transpose_y=True),
            paddle.matmul(x, x, transpose_x=True),
            paddle.matmul(x, weight(4)),
            paddle.bmm(x, x.transpose([0, 2, 1])),
        ],
        "einsum": paddle.einsum("bij,jk->kbi", x, weight(4, 2)),
    }
    if IS_PIR:
        return results
    return results | {
        "add from an axis": raw("elementwise_add", {"X": x, "Y": weight(3)}, axis=1),
        "first matmul": raw("matmul", {"X": x, "Y": x}, transpose_Y=True, alpha=0.5),
        "mul": raw("mul", {"X": x, "Y": weight(4, 2, 3)}, x_num_col_dims=2),
    }


@program(x=floats(*SHAPES), count=given([2], [3], dtype="int32"))
def reductions(x, count):
    names = "sum mean max min prod logsumexp argmax argmin"
    results = (
        each(paddle, names, x, axis=1, keepdim=True)
        | each(paddle, "sum mean argmax", x, suffix=" of all")
        | each(paddle, "sum max amax amin", x, axis=[0, -1], suffix=" of two axes")
        | each(paddle, "all any", x > 0, axis=-1)
    )
    results |= {
        "count": paddle.sum(x > 0, axis=0),
        "sum as float64": paddle.sum(x, axis=2, dtype="float64"),
        "argmax as int32": paddle.argmax(x, axis=-1, dtype="int32"),
        "p_norm": [paddle.norm(x, p, axis=1) for p in (0, 1, 2, 3, np.inf)],
        "normalize": functional.normalize(x, axis=2),
        "topk": [*paddle.topk(x, 2, axis=1, largest=False), *paddle.topk(x, count)],
        "sort": [paddle.sort(x, axis=1, descending=True), paddle.argsort(x)],
        "cumsum": [paddle.cumsum(x, axis=1), paddle.cumsum(x)],
    }
    if IS_PIR:
        return results | {"norm": paddle._C_ops.norm(x, 1, 0.1, True)[0]}
    return results | {
        "norm": raw("norm", {"X": x}, "Out Norm", axis=1, epsilon=0.1)[0],
        "mean op": raw("mean", {"X": x}),
        "first top_k": raw("top_k", {"X": x}, "Out Indices", k=2),
        "cumsum backwards": raw("cumsum", {"X": x}, axis=1, exclusive=True, reverse=True),
    }


@program(x=floats(*SHAPES), k=integers((2,), (3,), high=5))
def creation(x, k):
    rows = paddle.shape(x)[0]
    results = {
        "full": [paddle.full([rows, 2], 1.5), paddle.full([9, 9], -np.inf)[0] + x[0, 0, 0]],
        "full of a large integer": paddle.full([1], 2**40 + 1, "int64") + k,
        "full of a tensor": paddle.full([2, rows], x[0, 0, :1]),
        "full_like": [paddle.full_like(x, 3), paddle.ones_like(x, "int64")],
        "assign": [paddle.assign(x), paddle.assign(np.array([[1, 2], [3, 4]], "int32")) + 1],
        "assign floats": paddle.assign(np.array([0.5, 1, 2, 4], "float32")) * x,
        "arange": [paddle.arange(1, rows * 3, 2), paddle.arange(0, 2, 0.3, "float32")],
        "arange to a rounded end": paddle.arange(0, 0.3, 0.1, "float32"),
        "arange of fractions as integers": paddle.arange(0.5, 4.2, 1.5, "int64"),
        "linspace": paddle.linspace(-1, 2, rows.astype("int32")),
        "eye": [paddle.eye(3, 2), paddle.eye(2, dtype="int32")],
        "one_hot": functional.one_hot(k, 5),
        "shape": [paddle.shape(x), paddle.numel(x)],
        "sequence_mask": [functional.sequence_mask(k, 6), functional.sequence_mask(k + 1)],
    }
    if IS_PIR:
        place, kind = paddle.CPUPlace(), paddle.base.core.DataType.INT32
        batch = paddle._C_ops.full_batch_size_like(x, [2, 1], kind, 7, 0, 1, place)
        return results | {
            "shared": paddle._C_ops.share_data(-x),
            "batch": batch,
            "shape as int32": paddle._C_ops.shape(x),
        }
    options = {"shape": [2, 1], "value": 7.0, "output_dim_idx": 1}
    return results | {
        "batch": raw("fill_constant_batch_size_like", {"Input": x}, **options),
        "shared": raw("share_data", {"X": -x}),
        "zeros": raw("fill_zeros_like", {"X": x}),
    }


@program(x=floats(*SHAPES))
def layout(x):
    rows, column = paddle.shape(x)[0], x[:, :1]
    volume = x.reshape([1, 1, -1, 3, 4])
    results = {
        "reshape": [x.reshape([0, -1, 2]), x.reshape([6, rows, 2]), x.reshape(paddle.shape(x))],
        "flatten": [x.flatten(), x.flatten(1), x.flatten(0, 1)],
        "squeeze": [column.squeeze([1, 2]), column.squeeze()],
        "unsqueeze": x.unsqueeze([1, -1, 0]),
        "transpose": x.transpose([2, 0, 1]),
        "concat": paddle.concat([x, column], -2),
        "stack": [paddle.stack([x, -x], -1), paddle.stack([x], 1)],
        "split": [*x.split(2, -1), *x.split([1, -1, 1], 2), *x.split([rows - 1, 1])],
        "unstack": [*paddle.unstack(x, 1), *paddle.unbind(column, 1)],
        "expand": [column.expand([2, -1, 2, -1]), column.expand([rows, 2, 4]), column.expand_as(x)],
        "tile": [column.tile([2]), column.tile([2, 1, rows, 1])],
        "meshgrid": paddle.meshgrid(x[:, 0, 0], x[0, 0]),
        "repeat_interleave": x.repeat_interleave(2, 1),
        "flip": x.flip([0, -1]),
        "roll": [x.roll([1, -5], [0, 2]), x.roll(5)],
        "triangle": [x.tril(1), x.triu(-1)],
        "pad": functional.pad(x, [1, 0, 0, 1, 2, 0], value=1.5),
        "pad3d": [
            functional.pad(volume, [1, 2, 0, 1, 1, 0], mode, 2.5, "NCDHW")
            for mode in ("constant", "reflect", "replicate", "circular")
        ],
        "pad3d, channels last": functional.pad(volume, [1, 2, 0, 1, 1, 0], data_format="NDHWC"),
    }
    if IS_PIR:
        return results
    return results | {
        "flatten2": raw("flatten2", {"X": x}, "Out XShape", axis=2)[0],
        "first expand": raw("expand", {"X": column}, expand_times=[1, 2, 1]),
    }


def index_put(x, indices, value, accumulate):
    """In place, since Paddle Inference leaves the result of the copying form partly unset."""
    if IS_PIR:
        return paddle._C_ops.index_put_(x, indices, value, accumulate)
    inputs = {"x": x, "indices": list(indices), "value": value}
    x.block.append_op(
        type="index_put", inputs=inputs, outputs={"out": x}, attrs={"accumulate": accumulate}
    )
    return x


@program(x=floats(*SHAPES), k=given([1, 0, 1], [2, 0]), at=given([-1], [1]))
def indexing(x, k, at):
    put, rows, first = paddle.static.setitem, paddle.shape(x)[0], at[0]
    pairs, updates = paddle.stack([k, k], 1), paddle.gather(x * 2, k)
    matrix = x[:, 0]
    results = {
        "slice": [x[1:, :-1], x[:, 1, 1:9], x[-1], x[:, first], x[: rows - 1], x[0, -2, 1]],
        "strided_slice": [x[:, ::2, 1::2], x[::-1], x[:, :, 3:0:-2], x[1, :, -2::-1]],
        "backwards to -1": paddle.strided_slice(x, [2], [2], [-1], [-1]),
        "backwards past the start": [x[:, -1:-4:-2], x[-1:-3:-1], x[:, :, :-9:-1]],
        "set_value backwards": put(x + 4, (slice(None), slice(None, None, -2)), 0.5),
        "set_value": [
            put(x + 1, (slice(None), 1), 7.5),
            put(x + 2, (slice(1, None), slice(None), slice(None, None, 2)), x[0, :, :2]),
            put(x + 3, (0, None, slice(1, 3)), x[1, 0]),
        ],
        "index_put": [
            index_put(x + 1, (k, k), x[0, 0], True),
            index_put(x + 2, (x[:, :, 0] > 0,), x[0, 1], False),
        ],
        "gather": [paddle.gather(x, k, 2), paddle.gather(x, k[:, None]), x.index_select(k, 1)],
        "gather_nd": paddle.gather_nd(x, pairs),
        "take_along_axis": paddle.take_along_axis(x, x.argsort(1), 1),
        "index_sample": paddle.index_sample(matrix, matrix.argsort(1)[:, :2]),
        "embedding": functional.embedding(pairs, weight(3, 2), padding_idx=1),
        "scatter": [paddle.scatter(x, k, updates), paddle.scatter(x, k, updates, False)],
        "scatter_nd_add": paddle.scatter_nd_add(x, pairs, updates[:, 0]),
        "nonzero": paddle.nonzero(x > 1),
        "masked_select": paddle.masked_select(x, x > 1),
    }
    if IS_PIR:
        return results
    table = {"Ids": k[:, None], "W": weight(3, 2)}
    return results | {"lookup_table": raw("lookup_table", table, padding_idx=0)}


@program(x=floats((2, 3), (1, 3), (3, 3)), n=given([3], [0], [1]))
def control(x, n):
    cond, loop, w = paddle.static.nn.cond, paddle.static.nn.while_loop, weight(3, 3)
    zero = paddle.zeros([1], "int64")

    def nested():
        return cond(n > 1, lambda: x @ w, lambda: x[:1] - 1), x + 1

    def step(i, state, grown):
        state = cond(i % 2 == 0, lambda: paddle.tanh(state @ w), lambda: state + x)
        return i + 1, state, paddle.concat([grown, state])

    def twice(i, state):
        inner = loop(lambda j, _: j <= i, lambda j, y: (j + 1, y * 0.5 + x), [zero + 0, state])
        return i + 1, inner[1]

    def collect(i, items):
        paddle.tensor.array_write(paddle.tensor.array_read(items, i) @ w, i + 1, items)
        return i + 1, items

    items = paddle.tensor.array_write(x, zero)
    _, items = loop(lambda i, _: i < n, collect, [zero + 0, items])
    before = paddle.tensor.array_read(items, zero) + 0
    paddle.tensor.array_write(x * 5, zero, items)
    join = paddle.tensor.manipulation.tensor_array_to_tensor
    return {
        "if": cond(n > 0, nested, lambda: (-x, x * x)),
        "while": loop(lambda i, *_: i < n, step, [zero + 0, x + 0, x + 0]),
        "nested while": loop(lambda i, _: i < n, twice, [zero + 0, x + 0])[1],
        "array": [join(items, 1)[0], join(items, 0, True)[0], paddle.tensor.array_length(items)],
        "item read before it is replaced": before,
    }


@program(x=floats((2, 3), (1, 3)))
def reassignment(x):
    assign, y = paddle._C_ops.assign_out_ if IS_PIR else paddle.assign, x * 2
    before = y + 1
    first = assign(paddle.exp(x), y)
    between = y * y  # By its old name, after the write.
    second = assign(first - between, first)
    return {"before": before, "between": between, "after": second + y}


@program(x=floats((2, 3), (4, 3), (1, 3)), sign=given([1], [-1], [1]))
class Python(paddle.nn.Layer):
    """Python's own branches, loops, lists and in-place calls, as `paddle.jit` converts them."""

    labels = ("steps", "last", "before", "after")

    def __init__(self):
        super().__init__()
        self.cell = paddle.nn.Linear(3, 3)

    def forward(self, x, sign):
        if sign > 0:
            assert sign < 9
            x = x + 1
        state, steps = paddle.zeros([3]), []
        for row in range(paddle.shape(x)[0]):
            state = paddle.tanh(self.cell(state) + x[row])
            steps.append(state)
        y = x * 2
        before = y.sum(0)
        y[0] = state
        if IS_PIR:
            y.add_(x)
        return paddle.stack(steps), steps[-1], before, y
