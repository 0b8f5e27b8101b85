"""Lowers recurrent layers and CRF decoding, on padded batches and on ragged ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Node, Value
from plait.graph.types import FLOAT32, INT64, Array, DType, Shape, TensorType
from plait.kernels.lower_products import emit_dense
from plait.kernels.lowering import Lowered, Lowering, allocate, constant_address, lowers, operand
from plait.kernels.specs import (
    ACTIVATIONS,
    PANEL,
    Recurrence,
    Viterbi,
    product_widths,
)
from plait.kernels.views import Buffer, View
from plait.ops.fused import Formula, Term
from plait.ops.nn.recurrent import Setting, activation_settings, backwards_of

_LATENCY_COST = 4
"""A product with one row does this many times less work in a cycle than a full tile."""


def _side_by_side(*types: tuple[DType, Shape]) -> list[View]:
    """Views on one new buffer, since a kernel writes only one. Wider dtypes must come first."""
    tensors = [TensorType(*type_) for type_ in types]
    buffer = Buffer(sum(tensor.nbytes for tensor in tensors))
    views = []
    before: Dim = 0
    for tensor in tensors:
        view = View.dense(buffer, tensor.dtype, tensor.shape)
        views.append(replace(view, offset=before // tensor.dtype.itemsize))
        before += tensor.nbytes
    return views


def _shared_by_sequences(view: View, axis: int) -> View:
    """A ragged tensor has no axis of sequences, so all of them start at its first row."""
    return replace(view, strides=(*view.strides[:axis], 0, *view.strides[axis:]))


def _settings(cell: str, given: dict[str, Any]) -> list[Setting]:
    options = (given.get(f"activation{s}") for s in ("s", "_alpha", "_beta"))
    return activation_settings(cell, given["direction"], *options)


def _inputs(node: Node) -> tuple[Any, ...]:
    """As an LSTM has them: X, W, R, B, the bounds, the two initial states and the peepholes."""
    x, *rest = node.inputs
    if node.op == "RaggedRecurrence":
        rest = [None, rest[0], None, *rest[1:]]
    return (x, *rest, *[None] * 5)[:8]


def _has_constant_weights(node: Node) -> bool:
    x, w, r, bias, bounds, _, _, peepholes = _inputs(node)
    if r.size == 0 or x.dtype != FLOAT32 or (w and w.size == 0):
        return False
    if any(value and value.constant is None for value in (w, r, bias, peepholes)):
        return False
    try:
        settings = _settings(node.attributes.get("cell", node.op), dict(node.attributes))
    except ValueError:
        return False
    ways = int(r.shape[0])
    return (
        settings == settings[: len(settings) // ways] * ways
        and all(name in ACTIVATIONS for name, _ in settings)
        and (not bounds or bounds.dtype.kind == "i")
    )


def _packed(r: Array, size: int, widths: Sequence[int]) -> Array:
    """[directions, panels, size, PANEL]"""
    parts = np.split(r, [2 * size], 1) if len(widths) > 1 else [r]
    padded = (
        np.pad(part, ((0, 0), (0, width - part.shape[1]), (0, 0)))
        for part, width in zip(parts, widths, strict=True)
    )
    panels = np.concatenate(list(padded), 1).reshape(len(r), -1, PANEL, size)
    return np.ascontiguousarray(panels.swapaxes(2, 3))


def _project(lowering: Lowering, x: Value, w: Array, bias: Array) -> View:
    """The input's part of every step's sums: `x`'s leading axes, the direction, then the gates."""
    ways, width, depth = w.shape
    source = replace(lowering.contiguous_along(x), shape=(*x.shape[:-1], depth))
    sums = allocate(TensorType(FLOAT32, (*x.shape[:-1], ways * width)), ())
    shift = lowering.view(Value.of(bias.ravel())).broadcast(sums.shape)
    formula = Formula(2, (Term("Add", (0, 1), FLOAT32),))
    emit_dense(lowering, sums, source, w.reshape(-1, depth).T, [shift], formula)
    return lowering.reshaped(sums, (*x.shape[:-1], ways, width))


@lowers("RNN", "GRU", "LSTM", "RaggedRecurrence", when=_has_constant_weights, needs=Recurrence)
def recurrence(lowering: Lowering, *_: object, **given: Any) -> None:
    x, w, r, bias, bounds, *initial, peepholes = _inputs(lowering.node)
    ragged, cell = lowering.node.op == "RaggedRecurrence", given.get("cell", lowering.node.op)
    ways, width, size = r.shape
    variant = bool(given.get("input_forget") or given.get("linear_before_reset"))
    biases = np.zeros((ways, 2, width), FLOAT32)
    if bias:
        biases[...] = bias.constant.reshape(biases.shape)
    extras = peepholes and peepholes.constant
    if cell == "GRU" and variant:
        extras = biases[:, 1, 2 * size :].copy()
        biases[:, 1, 2 * size :] = 0
    swapped = [1, 0, 2] if given.get("layout") else [0, 1, 2]
    widths = product_widths(cell, size, variant)
    steps, batch = (x.shape[0], bounds.size - 1) if ragged else (x.shape[n] for n in swapped[:2])
    y, state = _side_by_side(
        (FLOAT32, (steps, size) if ragged else (steps, batch, ways, size)),
        (FLOAT32, (ways, batch, 3 * size + sum(widths))),
    )
    if ragged:
        sums = lowering.contiguous_along(x)
        projected, written = (replace(v, strides=(0, 0, v.strides[0], 1)) for v in (sums, y))
        lowering.alias(y)
    else:
        sums = _project(lowering, x, w.constant, biases.sum(1))
        projected = sums.transposed([2, swapped[1], swapped[0], 3])
        written = y.transposed([2, 1, 0, 3])
        finals = (state.sliced(2, n * size, size).transposed(swapped) for n in (0, 1))
        results = y.transposed([1, 0, 2, 3] if given["layout"] else [0, 2, 1, 3]), *finals
        for index, view in enumerate(results[: len(lowering.node.outputs)]):
            lowering.alias(view, index)
    settings = _settings(cell, given)
    kernel = Recurrence(
        (ways, batch),
        operand(written),
        steps,
        bounds and operand(lowering.view(bounds)),
        ragged,
        size,
        cell,
        operand(projected),
        operand(state),
        tuple(part and operand(lowering.view(part).transposed(swapped)) for part in initial),
        constant_address(_packed(r.constant, size, widths)),
        None if extras is None else operand(lowering.view(Value.of(extras))),
        tuple(settings[: len(settings) // ways]),
        given.get("clip"),
        backwards_of(given["direction"])[0],
        variant,
    )
    visits = steps * dims.minimum(batch, 1) + batch if ragged else (steps + 1) * batch * ways
    lowering.steps.append(Lowered(kernel, visits * width * size * _LATENCY_COST, lowering.node))


def _gives_only_paths(node: Node) -> bool:
    emissions, bounds, transitions, *ends = node.inputs
    assert emissions
    assert bounds
    assert transitions
    tags = emissions.shape[-1]
    if len(node.outputs) > 1 or not isinstance(tags, int) or not tags or bounds.dtype.kind != "i":
        return False
    expected = [(emissions, emissions.shape), (transitions, (tags, tags))]
    expected += [(end, (tags,)) for end in ends if end]
    return all(value.type == TensorType(FLOAT32, shape) for value, shape in expected)


@lowers("Viterbi", "RaggedViterbi", when=_gives_only_paths, needs=Viterbi)
def viterbi(
    lowering: Lowering, emissions: Value, bounds: Value, transitions: Value, *ends: Value | None
) -> None:
    ragged, (*places, steps, tags) = lowering.node.op == "RaggedViterbi", emissions.shape
    batch = bounds.size - 1 if ragged else places[0]
    paths, scores, history = _side_by_side(
        (INT64, (*places, steps)),
        (FLOAT32, (batch, 2, tags)),
        (np.dtype(np.int32), emissions.shape),
    )
    lowering.alias(paths)
    views = [paths, lowering.view(emissions), history]
    output, rows, steps_back = (operand(_shared_by_sequences(v, 0) if ragged else v) for v in views)
    kernel = Viterbi(
        (batch,),
        output,
        steps,
        operand(lowering.view(bounds)),
        ragged,
        int(tags),
        rows,
        operand(lowering.view(transitions)),
        tuple(operand(lowering.view(end)) if end else None for end in (*ends, None, None)[:2]),
        operand(scores),
        steps_back,
    )
    lowering.emit(kernel, paths, tags * tags * _LATENCY_COST)
