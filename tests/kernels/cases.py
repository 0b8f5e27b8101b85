"""For each kind of kernel: models that need it, and feeds of awkward sizes."""

from typing import NamedTuple

import numpy as np

from tests.helpers import ints, model_bytes, normal

SIZES = (1, 2, 5, 16, 17, 67)


class Case(NamedTuple):
    ops: set
    model: bytes
    feeds: list


def case(ops, text, shapes, **weights):
    """`shapes` lists, for each run, each feed's shape or the feed itself."""
    feeds = [
        {
            name: shape if isinstance(shape, np.ndarray) else normal(*shape, seed=index)
            for index, (name, shape) in enumerate(zip("abcd", run, strict=False))
        }
        for run in shapes
    ]
    return Case(set(ops.split()), model_bytes(text, 23, **weights), feeds)


def dense(depth, length):
    return case(
        "Dense",
        f"""(float[n, m, {depth}] a, float[n, m, ?] b) => (float[n, m, {length}] y) {{
            p = MatMul(a, w)  q = Add(p, bias)  r = Tanh(q)  y = Add(r, b)
        }}""",
        [
            [(n, m, depth), (n, m, k)]
            for n, m in ((0, 3), (1, 1), (2, 4), (1, 13), (3, 211))
            for k in (1, length)
        ],
        w=normal(depth, length) / np.float32(depth**0.5),
        bias=normal(length),
    )


def attention(depth, length):
    sizes = [(1, 1), (1, 37), (7, 16), (23, 81), (3, 0)]
    return case(
        "Elementwise ScoredAttention",
        f"""(float[n, 3, q, {depth}] a, float[n, 1, s, {depth}] b, float[n, 1, s, {length}] c,
             float[?, s] d) => (float[n, q, 3, ?] y) {{
            k = Transpose <perm = [0, 1, 3, 2]> (b)  p = MatMul(a, k)  scaled = Mul(p, half)
            open = Less(d, one)  masked = Where(open, scaled, far)  w = Softmax(masked)
            o = MatMul(w, c)  y = Transpose <perm = [0, 2, 1, 3]> (o)
        }}""",
        [
            [(2, 3, q, e), (2, 1, s, e), (2, 1, s, f), (rows, s)]
            for q, s in sizes
            for rows in (1, q)
            for e, f in [(depth if depth != "e" else s + 2, length if length != "f" else q + s)]
        ],
        half=np.float32(0.5),
        one=np.float32(1),
        far=np.finfo(np.float32).min,
    )


def on_cubes(op, call, **weights):
    shapes = [[(2, 3, size)] for size in (*SIZES, 2500)] + [[(3, 150, 19)], [(0, 2, 3)]]
    return case(op, f"(float[i, j, k] a) => (float[?] y) {{ y = {op} {call} }}", shapes, **weights)


def on_images(ops, body, channels, rank=2, **weights):
    """The Neg gives the op a neighbour that can write into its margins."""
    extents = [(7, 7, 7), (8, 21, 9), (13, 10, 8)]
    declared = ", ".join(f"d{axis}" for axis in range(rank))
    return case(
        f"Elementwise {ops}",
        f"(float[n, {channels}, {declared}] a) => (float[?] y) {{ x = Neg(a)  {body} }}",
        [[(n, channels, *sizes[:rank])] for n, sizes in zip((1, 2, 1), extents, strict=True)],
        **weights,
    )


def convolution(attributes, channels, filters, op="Conv", outputs=None):
    body = f"c = {op} <{attributes}> (x, w, bias)  y = Relu(c)"
    weights = {"w": normal(*filters), "bias": normal(outputs or filters[0])}
    return on_images("Convolution", body, channels, len(filters) - 2, **weights)


def integer_product(dtype, weights, zeros=0, ops=""):
    random = np.random.default_rng(1)
    return case(
        f"Dense {ops}",
        "(uint8[n, 36] a, uint8 b) => (int32[n, 70] y) { y = MatMulInteger(a, w, b, zeros) }",
        [[random.choice([0, 3, 254, 255], (n, 36)).astype("u1"), np.array(n, "u1")] for n in SIZES],
        w=random.choice(weights, (36, 70)).astype(dtype),
        zeros=np.array(zeros, dtype),
    )


def indices(*shape, extent):
    return np.random.default_rng(0).integers(-extent, extent, shape)


CASES = {
    "dense-narrow": dense(3, 10),
    "dense-ragged": dense(37, 131),
    "dense-whole": dense(64, 128),
    "dense-vector": case(
        "Dense", "(float[9] a) => (float[5] y) { y = MatMul(a, w) }", [[(9,)]], w=normal(9, 5)
    ),
    "gemm": case(
        "Dense",
        """(float[9, n] a) => (float[n, 5] y) {
            y = Gemm <transA = 1, transB = 1, alpha = 2.0> (a, w, c)
        }""",
        [[(9, n)] for n in SIZES],
        w=normal(5, 9),
        c=normal(5),
    ),
    "integer-signed": integer_product(np.int8, [-128, 1, 127]),
    "integer-unsigned": integer_product(np.uint8, [0, 1, 255], range(70), "Elementwise ReduceSum"),
    "integer-pairs-just-fit": integer_product(np.int8, [-64, 64]),
    "integer-pairs-just-above": integer_product(np.int8, [-64, 64, 65]),
    "integer-pairs-just-below": integer_product(np.int8, [-65, -64, 64]),
    "conv-padded": convolution("pads = [1, 2, 0, 1]", 3, (20, 3, 3, 3)),
    "conv-pointwise": convolution("strides = [2, 2]", 18, (70, 18, 1, 1)),
    "conv-same": convolution('auto_pad = "SAME_LOWER", strides = [2, 3]', 5, (4, 5, 3, 4)),
    "conv-1d-dilated": convolution("dilations = [3], pads = [3, 3]", 6, (9, 6, 3)),
    "conv-3d-grouped": convolution("group = 2", 4, (6, 2, 2, 3, 2)),
    "conv-depthwise": convolution("group = 19, pads = [2, 2, 2, 2]", 19, (19, 1, 5, 5)),
    "conv-depthwise-wide": convolution("group = 300, strides = [2]", 300, (300, 1, 3)),
    "conv-depthwise-long": convolution(
        "group = 17, dilations = [2, 1], pads = [3, 6, 1, 5]", 17, (17, 1, 3, 12)
    ),
    "conv-depthwise-overhanging": convolution("group = 3, pads = [70, 75]", 3, (3, 1, 90)),
    "conv-depthwise-3d": convolution(
        'group = 3, auto_pad = "SAME_UPPER", strides = [2, 1, 3]', 3, (3, 1, 3, 2, 4)
    ),
    "conv-winograd": convolution("pads = [1, 2, 0, 1]", 19, (83, 19, 3, 3)),
    "conv-winograd-dilated": convolution(
        "pads = [2, 3, 2, 3], dilations = [2, 3]", 16, (16, 16, 3, 5)
    ),
    "conv-winograd-1d": convolution("pads = [9, 9], dilations = [3]", 32, (20, 32, 7)),
    "conv-winograd-upright": convolution("pads = [1, 0, 1, 0]", 16, (32, 16, 3, 1)),
    "conv-two-readers": on_images(
        "Convolution",
        """p = Conv <pads = [1, 1, 1, 1]> (x, u)  q = Conv <pads = [2, 0, 2, 0]> (x, v)
           r = Conv(x, w)  y = Sum(p, q, r)""",
        4,
        u=normal(5, 4, 3, 3),
        v=normal(5, 4, 5, 1),
        w=normal(5, 4, 1, 1),
    ),
    **{
        f"conv-transposed-joined-{outputs}": on_images(
            "Convolution",
            """c = ConvTranspose <strides = [2, 4], pads = [0, 2, 0, 2]> (x, w, bias)
               r = Relu(c)  y = Conv(r, last)""",
            4,
            w=normal(4, outputs, 2, 8),
            bias=normal(outputs),
            last=normal(3, outputs, 1, 1),
        )
        for outputs in (1, 7)
    },
    "conv-transposed": convolution(
        "strides = [2, 3], pads = [1, 0, 2, 1], output_padding = [1, 2]",
        4,
        (4, 5, 4, 3),
        "ConvTranspose",
        5,
    ),
    "conv-transposed-grouped": convolution(
        "strides = [4], pads = [5, 2], group = 2", 4, (4, 3, 9), "ConvTranspose", 6
    ),
    "max-pool": on_images(
        "MaxPool",
        """y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 0, 0],
                        ceil_mode = 1> (x)""",
        17,
    ),
    "average-pool": on_images(
        "AveragePool",
        "y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (x)",
        5,
    ),
    "average-pool-inside": on_images(
        "AveragePool",
        """y = AveragePool <kernel_shape = [3, 4], strides = [2, 3], pads = [1, 2, 1, 0],
                            dilations = [2, 1], ceil_mode = 1> (x)""",
        21,
    ),
    "upsample": on_images("Resize", 'y = Resize(x, "", s)', 5, s=np.float32([1, 1, 2, 3])),
    "pad": on_images(
        "Pad", "y = Pad(x, p, v)", 2, p=ints(0, 1, 2, 0, 1, 0, 3, 17), v=np.float32(7)
    ),
    "matmul": case(
        "MatMul",
        "(float[?, ?, m, k] a, float[?, k, n] b) => (float[?] y) { y = MatMul(a, b) }",
        [
            [(2, 1, m, k), (3, k, n)]
            for m, k, n in ((1, 1, 1), (7, 0, 5), (13, 9, 64), (5, 33, 147))
        ],
    ),
    "attention-static": attention(32, 20),
    "attention-dynamic": attention("e", "f"),
    "softmax": on_cubes("Softmax", "(a)"),
    "softmax-inner-axis": on_cubes("Softmax", "<axis = 1> (a)"),
    "log-softmax": on_cubes("LogSoftmax", "(a)"),
    "rms-norm": on_cubes("RMSNormalization", "<axis = 1> (a, g)", g=np.float32([2])),
    "layer-norm": case(
        "LayerNormalization",
        """(float[n, k] a, float[k] b, float[k] c) => (float[n, k] y) {
            y = LayerNormalization(a, b, c)
        }""",
        [[(3, k), (k,), (k,)] for k in (*SIZES, 1100)],
    ),
    "mean-of-rows": on_cubes("ReduceMean", "(a, axes)", axes=ints(-1)),
    "mean-of-columns": on_cubes("ReduceMean", "<keepdims = 0> (a, axes)", axes=ints(1)),
    "sum-of-all": on_cubes("ReduceSum", "(a)"),
    "norm-of-ends": on_cubes("ReduceL2", "(a, axes)", axes=ints(0, 2)),
    "max-of-rows": on_cubes("ReduceMax", "(a, axes)", axes=ints(2)),
    "min-of-planes": on_cubes("ReduceMin", "(a, axes)", axes=ints(0, 1)),
    "transpose": on_cubes("Transpose", "<perm = [2, 0, 1]> (a)"),
    "broadcast": case(
        "Elementwise",
        "(float[?, ?] a, float[?, ?] b) => (float[?] y) { p = Mul(a, b)  y = Relu(p) }",
        [[(3, 1), (1, 17)], [(1, 5), (4, 5)], [(2, 9000), (2, 9000)], [(0, 4), (1, 1)]],
    ),
    "slice-and-concat": case(
        "Elementwise Concat",
        """(float[n, m] a, float[n, ?] b) => (float[?] y) {
            r = Neg(a)  s = Slice(r, start, stop, axis, step)  y = Concat <axis = 1> (s, b, a)
        }""",
        [[(3, m), (3, k)] for m in (0, *SIZES) for k in (0, 18)],
        start=ints(-2),
        stop=ints(-(2**63)),
        axis=ints(1),
        step=ints(-3),
    ),
    "gather-rows": case(
        "Gather",
        "(float[v, k] a, int64[n, m] b) => (float[n, m, k] y) { y = Gather(a, b) }",
        [[(11, k), indices(2, m, extent=11)] for k in SIZES for m in (0, 3)],
    ),
    "gather-columns": case(
        "Gather",
        "(float[n, v] a, int32[m] b) => (float[n, m] y) { y = Gather <axis = -1> (a, b) }",
        [[(3, 7), indices(m, extent=7).astype(np.int32)] for m in SIZES],
    ),
    "narrow-types": case(
        "Elementwise",
        """(uint8[n] a, bool[n] b, double[n] c) => (int16[n] y, bool[n] z) {
            wide = Cast <to = 5> (a)  cut = Cast <to = 5> (c)  y = Where(b, wide, cut)  z = Not(b)
        }""",
        [
            [np.arange(200, 200 + n).astype(np.uint8), normal(n) > 0, normal(n).astype(float) * 99]
            for n in SIZES
        ],
    ),
}
