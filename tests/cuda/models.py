"""Small models that are made on the spot, so that the GPU suite needs no network."""

import numpy as np

import plait
from tests.helpers import assert_close, encoder, ints, normal, portable, program


def assert_right(interpreter, runs, results=None):
    results = results or map(interpreter.run, runs)
    for feeds, actual in zip(runs, results, strict=True):
        assert_close(actual, portable(interpreter.program, feeds))


def transformer(seed=0):
    return plait.load(encoder(seed=seed))


def cnn():
    """A stem, a pool, a depthwise block with a residual, and a classifier."""
    return program(
        """(float[n, 3, h, w] image) => (float[n, 10] classes) {
            c0 = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, stem, bias)
            n0 = BatchNormalization(c0, gain, bias, bias, spread)  r0 = Relu(n0)
            p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (r0)
            d = Conv <group = 12, pads = [1, 1, 1, 1]> (p, depthwise)  h = HardSwish(d)
            c1 = Conv(h, pointwise)  c2 = Conv <pads = [1, 1, 1, 1]> (p, square)
            s0 = Add(c1, c2)  s = Add(s0, p)
            g = GlobalAveragePool(s)  f = Flatten(g)  logits = Gemm <transB = 1> (f, head)
            classes = Softmax(logits)
        }""",
        stem=normal(12, 3, 3, 3) / 5,
        bias=normal(12),
        gain=normal(12, seed=1),
        spread=normal(12, seed=2) ** 2 + 1,
        depthwise=normal(12, 1, 3, 3) / 3,
        pointwise=normal(12, 12, 1, 1) / 4,
        square=normal(12, 12, 3, 3) / 10,
        head=normal(10, 12) / 4,
    )


def images(batch, height, width, seed=0):
    return {"image": normal(batch, 3, height, width, seed=seed)}


def with_a_host_step():
    """Two segments around a host step. `kept` passes from one to the other."""
    return program(
        """(float[n, 16] x) => (float[n, 16] y) {
            kept = MatMul(x, w)  narrow = MatMul(kept, v)  square = Reshape(narrow, pairs)
            d = Det(square)  column = Unsqueeze(d, last)  y = Mul(kept, column)
        }""",
        w=normal(16, 16) / 4,
        v=normal(16, 4) / 4,
        pairs=ints(-1, 2, 2),
        last=ints(-1),
    )


def linear(size=16):
    return program(
        f"(float[n, {size}] x) => (float[n, {size}] y) {{ p = MatMul(x, w)  y = Relu(p) }}",
        w=normal(size, size) / np.float32(size**0.5),
    )


def rows(count, size=16, seed=0):
    return {"x": normal(count, size, seed=seed)}
