"""The operators of `com.microsoft`, against the engine that defines them."""

from functools import partial

import numpy as np
import pytest

from plait.errors import ModelError
from tests.ops.nn_oracle import CONTRIB, Case, Fed, codes, f32, floats

Contrib = partial(Case, domain=CONTRIB)


def i32(numbers):
    return np.array(numbers, np.int32)


def test_activations():
    x, bias = floats(2, 3, 8), floats(8)
    Contrib("Gelu", x).check()
    Contrib("BiasGelu", x, bias).check()
    Contrib("FastGelu", x, bias).check()
    Contrib("QuickGelu", x, alpha=1.3).check()


@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize(
    "flags", ["", "transA", "transB", "transBatchA", "transA transBatchA transBatchB"]
)
def test_fused_matmul(rank, flags):
    a, b = floats(2, *[3] * rank)
    Contrib("FusedMatMul", a, b, alpha=0.5, **dict.fromkeys(flags.split(), 1)).check()


def test_fused_gemm():
    options = {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3}
    Contrib("FusedGemm", floats(3, 4), floats(5, 4), floats(5), **options).check()


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "Relu"},
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]},
    ],
    ids=str,
)
def test_fused_conv(options):
    inputs = floats(2, 3, 5, 5), floats(4, 3, 3, 3), floats(4), floats(2, 4, 5, 5)
    Contrib("FusedConv", *inputs, pads=[1] * 4, **options).check()


def test_layer_norms():
    (x, skip), (gamma, beta, bias) = floats(2, 2, 3, 8), floats(3, 8)
    with_sum = {"outputs": [True, False, False, True], "epsilon": 1e-3}
    Contrib("SkipLayerNormalization", x, skip, gamma).check()
    Contrib("SkipLayerNormalization", x, skip, gamma, beta, bias, **with_sum).check()
    Contrib("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, **with_sum).check()
    Case("SimplifiedLayerNormalization", x, gamma, epsilon=1e-3).check()


@pytest.mark.parametrize("positions", [None, i32([[4, 0, 2]])])
def test_embed_layer_norm(positions):
    ids, segments = i32([[1, 5, 2], [6, 0, 0]]), i32([[0, 1, 1], [0, 0, 1]])
    tables, mask = (floats(7, 8), floats(5, 8), floats(2, 8)), i32([[1, 1, 1], [1, 0, 0]])
    inputs = ids, Fed(segments), *tables, *floats(2, 8), Fed(mask), positions
    Contrib("EmbedLayerNormalization", *inputs, outputs=3).check()


MASKS = {
    "none": None,
    "ends": Fed(i32([5, 3])),
    "ends and starts": Fed(i32([5, 4, 0, 1])),
    "keys": Fed(i32([[1, 1, 1, 1, 1], [1, 0, 1, 0, 0]])),
    "pairs": Fed(i32(floats(2, 3, 5) > -0.5) | i32([1, 0, 0, 0, 0])),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("options", [{}, {"unidirectional": 1, "scale": 0.2}], ids=str)
def test_attention_with_a_past(mask, options):
    inputs = floats(2, 3, 6), floats(6, 24), floats(24), MASKS[mask], Fed(floats(2, 2, 2, 2, 4))
    Contrib("Attention", *inputs, num_heads=2, outputs=2, **options).check(1e-4)


def test_attention_with_a_bias_and_narrower_values():
    inputs = floats(2, 3, 6), floats(6, 20), floats(20), None, None, floats(1, 2, 3, 3)
    Contrib("Attention", *inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4]).check(1e-4)


@pytest.mark.parametrize("mask", ["none", "ends", "keys"])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(mask, unidirectional):
    (q, k, v), past = floats(3, 2, 3, 8), map(Fed, floats(2, 2, 2, 2, 4))
    inputs = q, Fed(k), Fed(v), floats(24), MASKS[mask], floats(2, 2, 3, 5), *past
    options = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 3}
    Contrib("MultiHeadAttention", *inputs, **options).check()


def test_multi_head_attention_over_ready_heads():
    k, v = map(Fed, floats(2, 2, 2, 2, 4))
    Contrib("MultiHeadAttention", floats(2, 3, 8), k, v, num_heads=2).check()


@pytest.mark.parametrize("positions", [[4], [[0, 1, 2], [8, 3, 5]]], ids=str)
@pytest.mark.parametrize(
    ("shape", "half", "options"),
    [
        ((2, 3, 16), 4, {}),
        ((2, 2, 3, 8), 4, {"interleaved": 1}),
        ((2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
    ],
    ids=str,
)
def test_rotary_embedding(shape, half, options, positions):
    inputs = floats(*shape), Fed(np.array(positions)), *floats(2, 9, half)
    Contrib("RotaryEmbedding", *inputs, **options).check()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 3.0}], ids=str
)
@pytest.mark.parametrize(("past", "tokens", "last"), [(0, 4, [3, 3]), (5, 1, [5, 2]), (3, 2, [4])])
def test_group_query_attention(packed, options, past, tokens, last):
    qkv = floats(len(last), tokens, 128)
    q, k, v = np.split(qkv, [64, 96], -1)
    heads = (qkv, None, None) if packed else (q.copy(), Fed(k.copy()), Fed(v.copy()))
    # What lies beyond a row's length is unspecified, so it is zero here.
    filled = np.arange(past)[:, None] <= i32(last).reshape(-1, 1, 1, 1) - tokens
    cache = map(Fed, floats(2, len(last), 2, past, 16) * filled)
    tables = floats(2, 9, 8) if "do_rotary" in options else ()
    inputs = *heads, *cache, Fed(i32(last)), Fed(i32(past + tokens)), *tables
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **options}
    Contrib("GroupQueryAttention", *inputs, **options).check(1e-4)


def test_quantised_products():
    a, b, zeros = codes(np.uint8, 3, 20), codes(np.uint8, 20, 6), codes(np.uint8, 6)
    scales, zero = abs(floats(6)) / 50, np.array(100, np.uint8)
    Contrib("DynamicQuantizeMatMul", floats(2, 3, 20), b, scales, zeros, floats(6)).check()
    Contrib("MatMulIntegerToFloat", a, b, f32(0.1), scales, zero, zeros, floats(6)).check()
    inputs = a, f32(0.1), zero, b.T.copy(), scales, zeros, i32(codes(np.int16, 6))
    Contrib("QGemm", *inputs, transB=1, alpha=0.5).check()
    Contrib("QGemm", *inputs, f32(2.7), zero, transB=1).check()


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("mask", ["none", "ends", "keys"])
def test_quantised_attention(per_column, mask):
    columns = (24,) if per_column else ()
    scales = f32(0.01), f32(abs(floats(*columns)) / 100)
    zeros = np.array(100, np.uint8), np.array(codes(np.uint8, *columns))
    inputs = codes(np.uint8, 2, 3, 6), codes(np.uint8, 6, 24), floats(24), *scales, MASKS[mask]
    past = Fed(floats(2, 2, 2, 2, 4))
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    Contrib("QAttention", *inputs, *zeros, past, **options).check(1e-4)


@pytest.mark.parametrize("segments", [None, Fed(i32([[0, 1, 1], [0, 0, 1]]))])
def test_quantised_embed_layer_norm(segments):
    tables = [codes(np.uint8, 7, 8), codes(np.uint8, 5, 8), segments and codes(np.uint8, 2, 8)]
    tables += [*codes(np.uint8, 2, 8)]
    scales = [None if x is None else f32(0.01 * n) for n, x in enumerate(tables, 1)]
    zeros = [None if x is None else np.array(n, np.uint8) for n, x in enumerate(tables, 100)]
    ids, mask = i32([[1, 5, 2], [6, 0, 0]]), Fed(i32([[1, 1, 1], [1, 0, 0]]))
    inputs = ids, segments, *tables, mask, *scales, *zeros
    Contrib("QEmbedLayerNormalization", *inputs, outputs=2).check(1e-4)


@pytest.mark.parametrize("shape", [(2,), (2, 20)], ids=["per direction", "per unit"])
@pytest.mark.parametrize(("dtype", "middle"), [(np.int8, 0), (np.uint8, 64)])
def test_quantised_lstm(shape, dtype, middle):
    """onnxruntime also rounds each state to bytes, which moves results a little."""
    w, r = (codes(dtype, 2, depth, 20) // 2 for depth in (4, 5))
    scale, zero = (1 + abs(floats(*shape))) / 300, np.full(shape, middle, dtype)
    usual = floats(2, 40), Fed(i32([6, 2, 4])), *map(Fed, floats(2, 2, 3, 5) / 2), None
    inputs = floats(6, 3, 4), w, r, *usual, scale, zero, scale[::-1].copy(), zero
    options = {"direction": "bidirectional", "hidden_size": 5, "outputs": 3}
    Contrib("DynamicQuantizeLSTM", *inputs, **options).check(1e-2)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_forms_of_float_ops(dtype):
    x = codes(dtype, 2, 3, 4, 5), f32(0.0313), np.array(9, dtype)
    other, y = (codes(dtype, 2, 3, 4, 5)[::-1].copy(), f32(0.0171), x[2]), (f32(0.0437), x[2])
    Contrib("QLinearAdd", *x, *other, *y).check()
    Contrib("QLinearMul", *x, *other, *y).check()
    Contrib("QLinearSigmoid", *x, *y).check()
    Contrib("QLinearLeakyRelu", *x, *y, alpha=0.2).check()
    Contrib("QLinearGlobalAveragePool", *x, *y).check()
    Contrib("QLinearAveragePool", *x, *y, kernel_shape=[2, 2]).check()
    Contrib("QLinearWhere", floats(4, 5) > 0, *x, *other, *y).check()
    shares = f32(1 / 256), np.array(np.iinfo(dtype).min, dtype)
    for opset in (11, 13):
        Contrib("QLinearSoftmax", *x, *shares, attributes={"opset": opset}).check()
        Contrib("QLinearSoftmax", *x, *shares, axis=2, attributes={"opset": opset}).check()
    Contrib("QLinearConcat", *y, *x, *other, axis=1).check()


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_matmul_n_bits(bits, with_zeros):
    zeros = codes(np.uint8, 5, (3 * bits + 7) // 8) if with_zeros else None
    inputs = (
        floats(2, 40),
        codes(np.uint8, 5, 3, 2 * bits),
        floats(5, 3) / 50,
        zeros,
        None,
        floats(5),
    )
    Contrib("MatMulNBits", *inputs, K=40, N=5, bits=bits, block_size=16).check(1e-4)


@pytest.mark.parametrize("option", ["do_rotary", "past_present_share_buffer", "not_yet_invented"])
def test_an_unsupported_option_is_refused_by_name(option):
    with pytest.raises(ModelError, match=option):
        Contrib("Attention", floats(2, 3, 6), floats(6, 24), num_heads=2, **{option: 1}).load()
