"""Recurrent layers and CRF decoding, on padded batches and on ragged ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.formats.emitter import constant, refuse
from plait.formats.paddle.call import Call
from plait.formats.paddle.translation import Values, translation
from plait.formats.paddle.translations.activations import refuse_training
from plait.formats.paddle.translations.ragged import Sequences
from plait.graph.ir import Value
from plait.graph.types import INT64

_CELLS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {}),
    "RNN_RELU": ("RNN", (0,), {"activations": ("Relu", "Relu")}),
}
"""For each mode: our op, where Paddle keeps each of its gates, and its attributes."""

_ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "identity": "Affine"}


def _gate_order(gates: Sequence[int], hidden: int) -> Value:
    return constant((np.array(gates)[:, None] * hidden + np.arange(hidden)).ravel())


@translation(legacy="rnn(Input, PreState, WeightList, SequenceLength) -> Out, State")
@translation(pir="rnn(x, initial, weights, lengths, _) -> 0, 2")
def rnn(
    call: Call,
    x: Value,
    initial: Values,
    weights: Values,
    lengths: Value | None = None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0,
    is_test: bool = True,
) -> tuple[Value, list[Value]]:
    """`weights` holds two matrices for each layer and direction, and then two biases likewise."""
    refuse_training(dropout_prob if num_layers > 1 else 0, is_test)
    op, gates, options = _CELLS[mode]
    ways, order = 2 if is_bidirec else 1, _gate_order(gates, hidden_size)
    options = options | {"direction": "bidirectional" if is_bidirec else "forward"}

    def stacked(first: int) -> Value:
        parts = (call.emit("Gather", weights[first + 2 * way], order) for way in range(ways))
        return call.emit("Concat", *(call.unsqueeze(part, 0) for part in parts), axis=0)

    finals = []
    for layer in range(num_layers):
        matrices, biases = 2 * ways * layer, 2 * ways * (num_layers + layer)
        bias = call.emit("Concat", stacked(biases), stacked(biases + 1), axis=1)
        state = [call.slice(part, 0, layer * ways, (layer + 1) * ways) for part in initial]
        inputs = x, stacked(matrices), stacked(matrices + 1), bias, lengths, *state
        y, *final = call.emit_many(1 + len(state), op, *inputs, **options)
        x = call.emit(
            "Reshape", call.transpose(y, 0, 2, 1, 3), constant([0, 0, ways * hidden_size])
        )
        if lengths:  # An empty sequence keeps its initial state.
            has_steps = call.unsqueeze(call.apply("Greater", lengths, 0), 1)
            final = [
                call.emit("Where", has_steps, *pair) for pair in zip(final, state, strict=True)
            ]
        finals.append(final)
    return x, [call.emit("Concat", *layers, axis=0) for layers in zip(*finals, strict=True)]


def _over_sequences(
    call: Call,
    op: str,
    x: Value,
    arrange: Callable[[Value], Value],
    recurrent: Value,
    bias: Value | None,
    extras: Sequence[Value | None],
    activations: Sequence[str],
    is_reverse: bool,
) -> Value:
    """These ops take an input that is projected already. `arrange` turns their gates into ours."""
    return call.emit(
        "RaggedRecurrence",
        arrange(call.emit("Add", x, bias) if bias else x),
        call.unsqueeze(call.transpose(arrange(recurrent), 1, 0), 0),
        Sequences.of(call, x).offsets,
        *(extra and call.unsqueeze(extra, 0) for extra in extras),
        cell=op,
        activations=tuple(_ACTIVATIONS[name] for name in activations),
        direction="reverse" if is_reverse else "forward",
    )


@translation(legacy="gru(Input, Weight, Bias, H0) -> Hidden", rowwise=True)
def gru(
    call: Call,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    initial: Value | None = None,
    gate_activation: str = "sigmoid",
    activation: str = "tanh",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Value:
    # In memory, `weights` is a matrix for the two gates and then one for the content.
    size, flat = call.shape(weights)[0], call.reshape(weights, -1)
    parts = call.slice(flat, 0, 0, 2 * size * size), call.slice(flat, 0, 2 * size * size)
    recurrent = call.emit("Concat", *(call.reshape(part, size, -1) for part in parts), axis=1)
    # Outside `origin_mode` the update gate is one minus ours: the sigmoid of the negated sum.
    refuse(gate_activation=gate_activation != "sigmoid" and not origin_mode)
    signs = np.repeat([1 if origin_mode else -1, 1, 1], size).tolist()

    def arrange(sums: Value) -> Value:
        return call.apply("Mul", sums, signs)

    functions = gate_activation, activation
    return _over_sequences(
        call, "GRU", x, arrange, recurrent, bias, [initial], functions, is_reverse
    )


@translation(legacy="lstm(Input, Weight, Bias, H0, C0) -> Hidden", rowwise=True)
def lstm(
    call: Call,
    x: Value,
    weights: Value,
    bias: Value,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    use_peepholes: bool = True,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    cell_activation: str = "tanh",
    is_reverse: bool = False,
) -> Value:
    """The gates are content, input, forget, output. The peepholes follow the bias."""
    size, flat = call.shape(weights)[0], call.reshape(bias, -1)

    def arrange(sums: Value) -> Value:
        gates = call.emit("Gather", call.reshape(sums, -1, 4, size), constant([1, 3, 2, 0]), axis=1)
        return call.reshape(gates, -1, 4 * size)

    peepholes = call.emit("Gather", flat, _gate_order((4, 6, 5), size)) if use_peepholes else None
    extras, bias = (initial_h, initial_c, peepholes), call.slice(flat, 0, 0, 4 * size)
    functions = gate_activation, candidate_activation, cell_activation
    return _over_sequences(call, "LSTM", x, arrange, weights, bias, extras, functions, is_reverse)


@translation(legacy="crf_decoding(Emission, Transition, Length) -> ViterbiPath", rowwise=True)
def crf_decoding(
    call: Call, emissions: Value, transitions: Value, lengths: Value | None = None
) -> Value:
    """The first two rows of `transitions` score each tag as the first, and as the last."""
    ends = (call.emit("Gather", transitions, constant(row)) for row in (0, 1))
    scores = call.slice(transitions, 0, 2), *ends
    if lengths:
        return call.emit("Viterbi", emissions, call.integers(lengths), *scores)
    offsets = Sequences.of(call, emissions).offsets
    return call.unsqueeze(call.emit("RaggedViterbi", emissions, offsets, *scores), 1)


@translation(legacy="viterbi_decode(Input, Transition, Length) -> Path, Scores")
@translation(pir="viterbi_decode(emissions, transitions, lengths) -> 1, 0")
def viterbi_decode(
    call: Call,
    emissions: Value,
    transitions: Value,
    lengths: Value,
    include_bos_eos_tag: bool = True,
) -> tuple[Value, Value]:
    rows = (-1, -2) if include_bos_eos_tag else ()
    ends = (call.emit("Gather", transitions, constant(row)) for row in rows)
    lengths = call.cast(lengths, INT64)
    paths, scores = call.emit_many(2, "Viterbi", emissions, lengths, transitions, *ends)
    return call.slice(paths, 1, 0, call.emit("ReduceMax", lengths)), scores
