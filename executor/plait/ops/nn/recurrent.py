"""RNN, GRU and LSTM: three cells under one loop over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from plait.graph import dims
from plait.graph.ir import Value
from plait.graph.types import Array, Shape, TensorType
from plait.ops.nn.precision import like
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, require_one_dtype

type Activation = Callable[[Array], Array]
type Floats = Sequence[float] | None
type Names = Sequence[str] | None
type Setting = tuple[str, tuple[float, ...]]
"""An activation's name, in lower case, and its alpha and beta if it takes them."""

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_USUAL_ACTIVATIONS = {
    "RNN": ["Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
}

_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "relu": (lambda xp, x: xp.maximum(x, 0), ()),
    "tanh": (lambda xp, x: xp.tanh(x), ()),
    "sigmoid": (lambda xp, x: 1 / (1 + xp.exp(-x)), ()),
    "softsign": (lambda xp, x: x / (1 + abs(x)), ()),
    "softplus": (lambda xp, x: xp.logaddexp(x, 0), ()),
    "leakyrelu": (lambda xp, a, x: xp.where(x < 0, a * x, x), (0.01,)),
    "thresholdedrelu": (lambda xp, a, x: xp.where(x > a, x, 0), (1,)),
    "elu": (lambda xp, a, x: xp.where(x < 0, a * xp.expm1(x), x), (1,)),
    "affine": (lambda xp, a, b, x: a * x + b, (1, 0)),
    "scaledtanh": (lambda xp, a, b, x: a * xp.tanh(b * x), (1, 1)),
    "hardsigmoid": (lambda xp, a, b, x: (a * x + b).clip(0, 1), (0.2, 0.5)),
}
"""Each function, with the defaults of the alpha and beta that it takes."""

_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def backwards_of(direction: str) -> list[bool]:
    if direction not in _BACKWARDS:
        raise ValueError(f"direction '{direction}' is not known")
    return _BACKWARDS[direction]


def activation_settings(
    cell: str, direction: str, given: Names, alphas: Floats, betas: Floats
) -> list[Setting]:
    """Those of all directions. Only the functions that take an alpha or a beta use one up."""
    usual = _USUAL_ACTIVATIONS[cell] * len(backwards_of(direction))
    if given and len(given) < len(usual):
        raise ValueError(f"{len(usual)} activations are needed, but {len(given)} are given")
    supplies = iter(alphas or ()), iter(betas or ())
    settings = []
    for name in (given or usual)[: len(usual)]:
        if name.lower() not in _ACTIVATIONS:
            raise ValueError(f"activation '{name}' is not known")
        settings.append((name.lower(), tuple(map(next, supplies, _ACTIVATIONS[name.lower()][1]))))
    return settings


def require_shapes(shapes: Shapes, wanted: Mapping[str, tuple[Value | None, Shape]]) -> None:
    for name, (value, shape) in wanted.items():
        if value:
            fits = dims.minimum(int(value.rank == len(shape)), *map(dims.equal, value.shape, shape))
            shapes.require(fits, f"{name} must have shape {{}}, but has {{}}", shape, value.shape)


def _recurrent_type(
    gates: int,
    shapes: Shapes,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    **given: Any,
) -> list[TensorType]:
    require_one_dtype([x, w, r, bias, initial_h, initial_c, peepholes])
    if x.rank != 3:
        raise ValueError(f"the input must have rank 3, but has rank {x.rank}")
    ways, hidden = len(backwards_of(given["direction"])), given["hidden_size"] or r.shape[-1]
    steps, batch = x.shape[1::-1] if given["layout"] else x.shape[:2]
    state = (batch, ways, hidden) if given["layout"] else (ways, batch, hidden)
    wanted: dict[str, tuple[Value | None, Shape]] = {
        "W": (w, (ways, gates * hidden, x.shape[2])),
        "R": (r, (ways, gates * hidden, hidden)),
        "B": (bias, (ways, 2 * gates * hidden)),
        "sequence_lens": (lengths, (batch,)),
        "initial_h": (initial_h, state),
        "initial_c": (initial_c, state),
        "P": (peepholes, (ways, 3 * hidden)),
    }
    require_shapes(shapes, wanted)
    y = (batch, steps, ways, hidden) if given["layout"] else (steps, ways, batch, hidden)
    return [TensorType(x.dtype, shape) for shape in (y, state, state)]


@dataclass(frozen=True)
class _Direction:
    """What a cell needs besides its input and state."""

    index: int
    r: Array
    r_bias: Array
    activations: Sequence[Activation]
    clip: float | None

    def gate(self, function: int, x: Array) -> Array:
        return self.activations[function](x.clip(-self.clip, self.clip) if self.clip else x)


def _unroll(
    xp: ModuleType,
    cell: Callable[..., Sequence[Array]],
    inputs: tuple[Array, Array, Array, Array | None, Array | None],
    initial: Sequence[Array | None],
    settings: Sequence[Setting],
    clip: float | None,
    direction: str,
    layout: int,
) -> tuple[Array, ...]:
    """`cell(direction, projected input, *state)` gives the next state, whose first part is Y."""
    x, w, r, bias, lengths = inputs

    def time_major(array: Array) -> Array:
        return array.swapaxes(0, 1) if layout else array

    series = time_major(widened(x))
    steps, batch, features = series.shape
    if lengths is not None and ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"sequence lengths {lengths.tolist()} must be from 0 to {steps}")
    ways, width, hidden = r.shape
    biases = xp.zeros((ways, 2 * width), series.dtype) if bias is None else widened(bias)
    y = xp.zeros((steps, ways, batch, hidden), series.dtype)
    states = [
        xp.zeros(y.shape[1:], y.dtype) if part is None else time_major(part).astype(y.dtype)
        for part in initial
    ]
    functions = [partial(_ACTIVATIONS[name][0], xp, *numbers) for name, numbers in settings]
    each = len(functions) // ways
    for way, backwards in enumerate(backwards_of(direction)):
        own = functions[way * each : (way + 1) * each]
        weights = _Direction(way, widened(r[way]).T, biases[way, width:], own, clip)
        projected = series.reshape(steps * batch, features) @ widened(w[way]).T
        projected = (projected + biases[way, :width]).reshape(steps, batch, width)
        state: Sequence[Array] = [part[way] for part in states]
        for step in range(steps)[:: -1 if backwards else 1]:
            following = cell(weights, projected[step], *state)
            if lengths is None:
                state, y[step, way] = following, following[0]
            else:
                live = (step < lengths)[:, None]
                state = [xp.where(live, *pair) for pair in zip(following, state, strict=True)]
                y[step, way] = xp.where(live, state[0], 0)
        for part, final in zip(states, state, strict=True):
            part[way] = final if lengths is None else xp.where(lengths[:, None] > 0, final, 0)
    y = y.transpose(2, 0, 1, 3) if layout else y
    return like(y, x), *(like(time_major(part), x) for part in states)


@op("RNN", partial(_recurrent_type, GATES["RNN"]))
def rnn(
    xp: ModuleType,
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Names = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Array, ...]:
    def cell(way: _Direction, projected: Array, h: Array) -> list[Array]:
        return [way.gate(0, projected + h @ way.r + way.r_bias)]

    functions = activation_settings(
        "RNN", direction, activations, activation_alpha, activation_beta
    )
    inputs = x, w, r, bias, lengths
    return _unroll(xp, cell, inputs, [initial_h], functions, clip, direction, layout)


@op("GRU", partial(_recurrent_type, GATES["GRU"]))
def gru(
    xp: ModuleType,
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Names = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Array, ...]:
    size = r.shape[-1]
    gates, content = slice(2 * size), slice(2 * size, None)

    def cell(way: _Direction, projected: Array, h: Array) -> list[Array]:
        opened = way.gate(0, projected[:, gates] + h @ way.r[:, gates] + way.r_bias[gates])
        update, reset = opened[:, :size], opened[:, size:]
        if linear_before_reset:
            recalled = reset * (h @ way.r[:, content] + way.r_bias[content])
        else:
            recalled = (reset * h) @ way.r[:, content] + way.r_bias[content]
        return [(1 - update) * way.gate(1, projected[:, content] + recalled) + update * h]

    functions = activation_settings(
        "GRU", direction, activations, activation_alpha, activation_beta
    )
    inputs = x, w, r, bias, lengths
    return _unroll(xp, cell, inputs, [initial_h], functions, clip, direction, layout)


@op("LSTM", partial(_recurrent_type, GATES["LSTM"]))
def lstm(
    xp: ModuleType,
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Names = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Array, ...]:
    size = r.shape[-1]

    def cell(way: _Direction, projected: Array, h: Array, c: Array) -> list[Array]:
        # The order is input, output, forget, content.
        sums = (projected + h @ way.r + way.r_bias).reshape(len(h), 4, size)

        def gate(index: int, memory: Array) -> Array:
            if peepholes is None:
                return way.gate(0, sums[:, index])
            return way.gate(0, sums[:, index] + peepholes[way.index].reshape(3, -1)[index] * memory)

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * way.gate(1, sums[:, 3])
        return [gate(1, c) * way.activations[2](c), c]

    functions = activation_settings(
        "LSTM", direction, activations, activation_alpha, activation_beta
    )
    inputs = x, w, r, bias, lengths
    return _unroll(xp, cell, inputs, [initial_h, initial_c], functions, clip, direction, layout)
