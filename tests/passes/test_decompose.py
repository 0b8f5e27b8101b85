import numpy as np
import pytest

import plait
from tests.helpers import assert_close, assert_same_bits, normal, ops_of, portable, program

X = np.concatenate([normal(200) * 9, np.arange(-300, 300, dtype=np.float32) / 4])


def check(model, feeds, same=assert_same_bits):
    interpreter = plait.Interpreter(model)
    assert {step.kind for step in interpreter.describe(feeds).steps} == {"native"}
    same(interpreter.run(feeds), portable(model, feeds))


@pytest.mark.parametrize("zero", [np.uint8(7), np.int8(-3), np.int16(100)])
def test_quantising_and_back_is_exact(zero):
    model = program(
        """(float[n] x) => (uint8[n] q, float[n] y) {
            q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero)
        }""",
        scale=np.float32(0.5),
        zero=zero,
    )
    check(model, {"x": np.append(X, np.float32([np.nan, np.inf, -np.inf]))})


@pytest.mark.parametrize("x", [X, abs(X), -abs(X), X * 0, X[:0]], ids=range(5))
def test_dynamic_quantisation_is_exact(x):
    text = "(float[n] x) => (uint8[n] q, float s, uint8 z) { q, s, z = DynamicQuantizeLinear(x) }"
    check(program(text), {"x": x})


def test_batch_norm_becomes_a_scale_and_a_shift():
    model = program(
        "(float[n, 5, m] x) => (float[n, 5, m] y) { y = BatchNormalization(x, g, b, mean, var) }",
        **{name: abs(normal(5, seed=seed)) for seed, name in enumerate(["g", "b", "mean", "var"])},
    )
    check(model, {"x": normal(2, 5, 7)}, assert_close)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize(("channels", "group"), [(3, 1), (8, 8), (400, 1)])
def test_integer_convolutions_are_exact_even_beyond_the_integers_of_float32(channels, group):
    geometry = f"<pads = [1, 0, 1, 2], group = {group}>"
    model = program(
        f"""(uint8[n, {channels}, h, k] x, uint8 zero) => (int32[?] sums, uint8[?] y) {{
            sums = ConvInteger {geometry} (x, w, zero, zeros)
            y = QLinearConv {geometry} (x, scale, zero, w, scales, zeros, step, zero, bias)
        }}""",
        w=codes(np.uint8, 8, channels // group, 3, 3) | 128,
        zeros=codes(np.uint8, 8) // 8,
        bias=codes(np.int16, 8).astype(np.int32),
        scale=np.float32(0.02),
        scales=abs(normal(8)) / 40,
        step=np.float32(channels / group),
    )
    feeds = {"x": codes(np.uint8, 2, channels, 5, 7) | 128, "zero": np.array(3, np.uint8)}
    check(model, feeds)
    assert len(np.unique(portable(model, feeds)["y"])) > 20


def test_a_quantised_product_is_exact():
    model = program(
        """(uint8[n, 36] x) => (uint8[n, 9] y) {
            y = QLinearMatMul(x, scale, zero, w, scales, zeros, step, zero)
        }""",
        w=codes(np.int8, 36, 9),
        zeros=codes(np.int8, 9),
        zero=np.uint8(120),
        scale=np.float32(0.02),
        scales=abs(normal(9)) / 40,
        step=np.float32(0.3),
    )
    check(model, {"x": codes(np.uint8, 7, 36)})


IMAGE = normal(2, 8, 4, 6) + 3
SPELLED_OUT = [
    "y = InstanceNormalization(x, gain, shift)",
    "y = GroupNormalization <num_groups = 2> (x, gain, shift)",
    "y = LpNormalization <axis = 1> (x)",
    "y = GlobalMaxPool(x)",
    "y = ReduceLogSumExp <keepdims = 0> (x)",
    "s = DepthToSpace <blocksize = 2> (x)  y = Neg(s)",
    's = DepthToSpace <blocksize = 2, mode = "CRD"> (x)  y = Neg(s)',
    "s = SpaceToDepth <blocksize = 2> (x)  y = Neg(s)",
    'y = Einsum <equation = "nchw,ncvw->vnch"> (x, x)',
    'y = Einsum <equation = "nchw,cwk->nhk"> (x, cube)',
    "i = Cast <to = 6> (x)  n = Neg(i)  a = Abs(n)  y = Cast <to = 1> (a)",
    "y = Attention <is_causal = 1, softcap = 3.0> (x, few, few)",
    "y = Attention(x, few, few, flags)",
    "y, k, v = Attention <is_causal = 1> (x, few, few, bias, few, few)",
    "y = RotaryEmbedding(x, table, table, places)",
    "y = RotaryEmbedding <interleaved = 1, rotary_embedding_dim = 4> (x, short, short, places)",
]


@pytest.mark.parametrize("body", SPELLED_OUT)
def test_ops_without_kernels_are_spelled_out_in_ops_with_them(body):
    weights = {
        "gain": normal(8), "shift": normal(8, seed=1), "cube": normal(8, 6, 5),
        "few": normal(2, 2, 5, 6), "bias": normal(8, 4, 10), "flags": np.tri(4, 5, -1, bool),
        "table": normal(9, 3), "short": normal(9, 2), "places": np.arange(8).reshape(2, 4),
    }  # fmt: skip
    model = program(f"(float[2, 8, h, 6] x) => (float[] y) {{ {body} }}", 23, **weights)
    check(model, {"x": IMAGE}, assert_close)
    if "Attention" in body:
        assert "ScoredAttention" in ops_of(model)
