"""The best sequence of tags under a linear-chain CRF."""

from types import ModuleType

from plait.graph.ir import Value
from plait.graph.types import INT64, Array, TensorType
from plait.ops.nn.recurrent import require_shapes
from plait.ops.registry import op
from plait.ops.shapes import Shapes


def _viterbi_type(shapes: Shapes, emissions: Value, lengths: Value, *_: Value) -> list[TensorType]:
    if emissions.rank != 3:
        raise ValueError(f"the emissions must have rank 3, but have rank {emissions.rank}")
    batch, steps = emissions.shape[:2]
    require_shapes(shapes, {"the lengths": (lengths, (batch,))})
    return [TensorType(INT64, (batch, steps)), TensorType(emissions.dtype, (batch,))]


@op("Viterbi", _viterbi_type)
def viterbi(
    xp: ModuleType,
    emissions: Array,
    lengths: Array,
    transitions: Array,
    first: Array | None = None,
    last: Array | None = None,
) -> tuple[Array, Array]:
    """The paths, with zeros past each length, and their scores.

    `transitions[i, j]` scores tag `j` after tag `i`. `first` and `last` score a path's ends.
    """
    batch, steps, _ = emissions.shape
    if lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"there must be {batch} lengths, each from 0 to {steps}")
    paths = xp.zeros((batch, steps), INT64)
    if not paths.size:
        return paths, xp.zeros(batch, emissions.dtype)
    best = emissions[:, 0] + (0 if first is None else first)
    history = []
    for step in range(1, int(lengths.max())):
        live = xp.flatnonzero(lengths > step)
        totals = best[live, None, :] + transitions.T
        best[live] = totals.max(2) + emissions[live, step]
        history.append((step, live, totals.argmax(2)))
    best += 0 if last is None else last
    tags = xp.where(lengths > 0, best.argmax(1), 0)
    for step, live, previous in reversed(history):
        paths[live, step] = tags[live]
        tags[live] = previous[xp.arange(len(live)), tags[live]]
    paths[:, 0] = tags
    return paths, best.max(1)
