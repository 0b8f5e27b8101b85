"""Recurrent layers and CRF decoding on sequences that lie end to end, with no padding."""

from collections.abc import Sequence
from types import ModuleType

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import INT64, Array, TensorType
from plait.ops.nn.recurrent import GATES, require_shapes
from plait.ops.nn.viterbi import viterbi
from plait.ops.ragged import require_offsets
from plait.ops.registry import OPS, op
from plait.ops.shapes import Shapes, require_one_dtype


def _sequences(shapes: Shapes, x: Value, offsets: Value) -> Dim:
    if (x.rank, offsets.rank) != (2, 1):
        raise ValueError(
            f"the input and its LoD have ranks {x.rank} and {offsets.rank}, not 2 and 1"
        )
    enough = dims.at_most(1 + dims.minimum(x.shape[0], 1), offsets.size)
    shapes.require(enough, "{} offsets cannot cut {} rows", offsets.size, x.shape[0])
    return offsets.size - 1


def _padded(xp: ModuleType, x: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """[sequences, steps, ...], each sequence's length, and a mask of the steps that it has."""
    require_offsets(offsets, len(x), "the LoD")
    lengths = offsets[1:] - offsets[:-1]
    inside = xp.arange(int(lengths.max()) if lengths.size else 0) < lengths[:, None]
    padded = xp.zeros((*inside.shape, *x.shape[1:]), x.dtype)
    padded[inside] = x
    return padded, lengths, inside


def _recurrence_type(
    shapes: Shapes, x: Value, r: Value, offsets: Value, *rest: Value | None, cell: str, **_: object
) -> TensorType:
    require_one_dtype([x, r, *rest])
    batch, size = _sequences(shapes, x, offsets), r.shape[-1]
    initial_h, initial_c, peepholes = (*rest, None, None, None)[:3]
    wanted = {
        "the input": (x, (x.shape[0], GATES[cell] * size)),
        "R": (r, (1, GATES[cell] * size, size)),
        "initial_h": (initial_h, (1, batch, size)),
        "initial_c": (initial_c, (1, batch, size)),
        "P": (peepholes, (1, 3 * size)),
    }
    require_shapes(shapes, wanted)
    return TensorType(x.dtype, (x.shape[0], size))


@op("RaggedRecurrence", _recurrence_type)
def ragged_recurrence(
    xp: ModuleType,
    x: Array,
    r: Array,
    offsets: Array,
    *rest: Array | None,
    cell: str,
    activations: Sequence[str],
    direction: str,
) -> Array:
    """One direction of the op named `cell`, on an input that has been projected already.

    `rest` are that op's initial states and peepholes.
    """
    padded, lengths, inside = _padded(xp, x, offsets)
    inputs = padded.swapaxes(0, 1), xp.eye(x.shape[1], dtype=x.dtype)[None], r, None, lengths
    y = OPS[cell].compute(xp, *inputs, *rest, activations=activations, direction=direction)[0]
    return y[:, 0].swapaxes(0, 1)[inside]


def _viterbi_type(shapes: Shapes, emissions: Value, offsets: Value, *_: Value) -> TensorType:
    _sequences(shapes, emissions, offsets)
    return TensorType(INT64, emissions.shape[:1])


@op("RaggedViterbi", _viterbi_type)
def ragged_viterbi(xp: ModuleType, emissions: Array, offsets: Array, *scores: Array) -> Array:
    """Each row's tag. `scores` are as for `Viterbi`."""
    padded, lengths, inside = _padded(xp, emissions, offsets)
    return viterbi(xp, padded, lengths, *scores)[0][inside]
