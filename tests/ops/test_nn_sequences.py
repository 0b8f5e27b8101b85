"""Recurrent layers, attention and Fourier transforms."""

import numpy as np
import pytest

from plait.errors import InputError
from tests.ops.nn_oracle import Case, Fed, floats

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent_inputs(op, ways, lengths=None):
    width = 4 * GATES[op]
    weights = floats(ways, width, 6), floats(ways, width, 4) / 2, floats(ways, 2 * width)
    memory = [floats(ways, 3, 4) + 1, floats(ways, 12)] if op == "LSTM" else []
    return floats(5, 3, 6), *weights, lengths, floats(ways, 3, 4), *memory


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.array([5, 1, 3], np.int32)], ids=["full", "ragged"])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("RNN", {}),
        ("GRU", {"clip": 0.8}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"clip": 0.8}),
        ("LSTM", {"input_forget": 1}),
    ],
    ids=str,
)
def test_recurrent(op, options, lengths, direction):
    inputs = recurrent_inputs(op, 1 + (direction == "bidirectional"), lengths)
    outputs = 3 if op == "LSTM" else 2
    Case(op, *inputs, outputs=outputs, hidden_size=4, direction=direction, **options).check()


@pytest.mark.parametrize("op", GATES)
def test_an_empty_sequence_ends_in_zeros(op):
    inputs = recurrent_inputs(op, 1, np.array([5, 0, 3], np.int32))
    Case(op, *inputs, outputs=3 if op == "LSTM" else 2, hidden_size=4).check()


def test_activations_take_their_parameters_in_turn():
    options = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4], "hidden_size": 4}
    activations = ["HardSigmoid", "Softsign", "LeakyRelu"]
    Case("LSTM", *recurrent_inputs("LSTM", 1), activations=activations, **options).check()


def test_a_sequence_length_out_of_range_is_named():
    inputs = recurrent_inputs("GRU", 1, np.array([5, 6, 1], np.int32))
    with pytest.raises(InputError, match="must be from 0 to 5"):
        Case("GRU", *inputs, hidden_size=4).run()


@pytest.mark.parametrize("mask", [None, floats(2, 1, 3, 7), floats(3, 7) > -1])
@pytest.mark.parametrize("options", [{}, {"is_causal": 1}, {"scale": 0.3, "softcap": 2.0}], ids=str)
def test_grouped_attention_with_a_cache(mask, options):
    q, (k, v), past = floats(2, 3, 32), floats(2, 2, 3, 16), floats(2, 2, 2, 4, 8)
    options = {"q_num_heads": 4, "kv_num_heads": 2, "opset": 23, "outputs": 3, **options}
    Case("Attention", q, Fed(k), Fed(v), mask, *map(Fed, past), **options).check()


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [4, 8])
def test_rotary_embedding(interleaved, turned):
    inputs = *floats(2, 9, turned // 2), Fed(np.array([[0, 1, 2], [8, 3, 5]]))
    options = {"interleaved": interleaved, "rotary_embedding_dim": turned, "opset": 23}
    Case("RotaryEmbedding", floats(2, 4, 3, 8), *inputs, **options).check()
    Case("RotaryEmbedding", floats(2, 3, 32), *inputs, num_heads=4, **options).check()


@pytest.mark.parametrize("length", [None, np.array(4), np.array(8)])
@pytest.mark.parametrize(
    ("parts", "options"), [(1, {}), (1, {"onesided": 1}), (2, {}), (2, {"inverse": 1})], ids=str
)
def test_dft(parts, options, length):
    x = floats(2, 6, 5, parts)
    Case("DFT", x, length, opset=17, **options).check(1e-4)
    Case("DFT", x, length, np.array(2), **options).check(1e-4)


@pytest.mark.parametrize("onesided", [0, 1])
def test_stft(onesided):
    Case("STFT", floats(2, 50, 1), np.array(7), floats(16), onesided=onesided).check(1e-4)
    Case("STFT", floats(2, 50, 1), np.array(3), None, np.array(8), onesided=onesided).check(1e-4)
