import numpy as np

from tests.helpers import model_bytes, normal

BRANCHES = model_bytes(
    """(float[n, 8] x, bool flag) => (float[n, 8] y) {
        r = Relu(x)
        chosen = If(flag) <
            then_branch = a () => (float[?, 8] product) { product = MatMul(r, w) },
            else_branch = b () => (float[?, 8] sum) { sum = Add(r, x) }
        >
        y = Tanh(chosen)
    }""",
    w=normal(8, 8),
)

RECURRENCE = model_bytes(
    """(float[n, 8] x, int64 trips) => (float[?, 8] y, float[?] means) {
        grown, means = Loop(trips, yes, x) <
            body = step (int64 i, bool go, float[?, 8] state) =>
                (bool more, float[?, 8] next, float m) {
                more = Identity(go)  p = MatMul(state, w)  t = Tanh(p)
                next = Concat <axis = 0> (t, x)  m = ReduceMean <keepdims = 0> (next)
            }
        >
        y = Neg(grown)
    }""",
    w=normal(8, 8) / 3,
    yes=np.array(True),
)

ENDLESS = model_bytes(
    """(float[n] x) => (float[n] y) {
        y = Loop("", yes, x) <
            body = step (int64 i, bool go, float[n] state) => (bool more, float[n] next) {
                more = Identity(go)  next = Identity(state)
            }
        >
    }""",
    yes=np.array(True),
)

TWO_TOWERS = model_bytes(
    """(float[512, 512] x) => (float[512, 512] y) {
        a = Atan(x)  b = Asinh(x)  a2 = Neg(a)  a3 = Tan(a2)  y = Add(a3, b)
    }"""
)
