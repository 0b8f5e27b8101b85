"""Programs for the kernels that index, search, resample and walk sequences or trees."""

import uuid
from typing import NamedTuple

import numpy as np

import plait
from plait.graph.ir import Graph, Node, Value
from plait.graph.program import Program, TensorSpec
from tests.helpers import ints, model_bytes, normal

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    """With a `model`, onnxruntime is asked too."""

    program: Program
    feeds: list
    model: bytes | None = None


def case(text, runs, oracle=True, **weights):
    model = model_bytes(text, 21, **weights)
    program = plait.load(model)
    names = [spec.name for spec in program.inputs]
    feeds = [dict(zip(names, run, strict=True)) for run in runs]
    return Case(program, feeds, model if oracle else None)


def single_op(op, runs, arrange, **attributes):
    """For ops that ONNX lacks. `arrange` makes the op's inputs from the feeds."""
    specs = tuple(TensorSpec(f"x{n}", x.dtype, (None,) * x.ndim) for n, x in enumerate(runs[0]))
    specs = (
        TensorSpec("x0", runs[0][0].dtype, (*specs[0].shape[:-1], runs[0][0].shape[-1])),
        *specs[1:],
    )
    fed, y = [Value(spec.name) for spec in specs], Value("y")
    inputs = [Value.of(x) if isinstance(x, np.ndarray) else x for x in arrange(*fed)]
    graph = Graph(fed, [Node(op, inputs, [y], attributes)], [y])
    program = Program(graph, specs, (TensorSpec("y", None, None),), "onnx", uuid.uuid4().hex)
    return Case(program, [{f"x{n}": x for n, x in enumerate(run)} for run in runs])


def recurrent(op, size, options, ways=1, layout=0, full=True):
    gates, states = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], ["h", "c"][: 1 + (op == "LSTM")]
    series, state = ("b, t", f"b, {ways}") if layout else ("t, b", f"{ways}, b")
    fed = "".join(f", float[{state}, {size}] {name}" for name in states)
    finals = "".join(f", float[?, ?, ?] last_{name}" for name in states)
    given = ", bias, lengths, " + ", ".join(states) + ", peep" * (op == "LSTM")

    def run(steps, batch):
        turned = slice(None, None, -1 if layout else 1)
        x = normal(*(steps, batch)[turned], 5)
        lengths = (steps - np.arange(batch) % (steps + 1)).astype(np.int32)
        initial = [normal(*(ways, batch)[turned], size, seed=n) for n in range(len(states))]
        return [x, lengths, *initial] if full else [x]

    return case(
        f"""(float[{series}, 5] x {f", int32[b] lengths {fed}" if full else ""})
            => (float[?, ?, ?, ?] y {finals}) {{
            y, {", ".join(f"last_{name}" for name in states)} =
                {op} <hidden_size = {size}, layout = {layout}, {options}> (x, w, r {given * full})
        }}""",
        [run(*sizes) for sizes in ((1, 1), (9, 2), (3, 7), (4, 4))],
        oracle=not layout,
        w=normal(ways, gates * size, 5) / 2,
        r=normal(ways, gates * size, size) / np.float32(size**0.5),
        bias=normal(ways, 2 * gates * size),
        peep=normal(ways, 3 * size),
    )


def ragged(width):
    return [[normal(int(offsets[-1]), width), offsets] for offsets in OFFSETS]


def forest(trees, targets, aggregate):
    """Trees of 7 splits, whose routes lead to a later split or to any leaf."""
    splits = np.arange(7 * trees)[:, None]
    later = splits + RANDOM.integers(1, 4, (len(splits), 5))
    leaves = RANDOM.standard_normal((20, targets))
    rows = [RANDOM.integers(-2, 3, (count, 6)).astype(float) for count in (1, 0, 75)]
    rows[-1][::3, ::2], leaves[::4, 0] = np.nan, np.nan
    return single_op(
        "Forest",
        [[x] for x in rows],
        lambda x: [x],
        roots=np.append(7 * np.arange(trees - 1), ~3),
        features=RANDOM.integers(0, 6, len(splits)),
        thresholds=RANDOM.integers(-2, 3, len(splits)) / 2,
        routes=np.where(later // 7 == splits // 7, later, ~RANDOM.integers(0, 20, later.shape)),
        members=np.empty((0, 2)),
        leaves=leaves,
        aggregate=aggregate,
    )


def resize(options, scales=None):
    target = '"", scales' if scales else '"", "", sizes'
    return case(
        f"""(float[n, 19, h, w] a, float[n, 19, ?, ?] like) => (float[?, ?, ?, ?] y) {{
            sizes = Shape(like)  y = Resize <{options}> (a, {target})
        }}""",
        [
            [normal(2, 19, *old), normal(2, 19, *new)]
            for old, new in [((5, 7), (9, 4)), ((2, 3), (1, 11)), ((6, 6), (6, 13))]
        ],
        scales=np.array(scales or [], np.float32),
    )


def tied(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float32)


def spoilt(x):
    return np.where(RANDOM.random(x.shape) < 0.02, np.float32("nan"), x)


OFFSETS = [ints(0, 1), ints(0, 0, 4, 4, 5, 12, 14), ints(0, 0)]
BOTH = 'direction = "bidirectional"'
MODE = "coordinate_transformation_mode"
MATRICES = [(1, 1), (3, 17), (18, 5), (33, 70)]

CASES = {
    "rnn": recurrent("RNN", 7, 'direction = "reverse", activations = ["Relu"]'),
    "gru": recurrent("GRU", 40, BOTH, ways=2),
    "gru-linear": recurrent("GRU", 17, "linear_before_reset = 1", layout=1),
    "lstm": recurrent("LSTM", 33, BOTH + ", clip = 2.0", ways=2),
    "lstm-plain": recurrent("LSTM", 16, "input_forget = 1", full=False),
    "ragged-gru": single_op(
        "RaggedRecurrence",
        ragged(30),
        lambda x, offsets: [x, normal(1, 30, 10) / 3, offsets],
        cell="GRU",
        activations=("Sigmoid", "Tanh"),
        direction="reverse",
    ),
    "ragged-viterbi": single_op(
        "RaggedViterbi",
        ragged(21),
        lambda x, offsets: [x, offsets, normal(21, 21), normal(21), normal(21, seed=1)],
    ),
    "viterbi": single_op(
        "Viterbi",
        [[tied(3, 6, 4), ints(6, 0, 2)], [tied(1, 1, 4), ints(1)]],
        lambda x, lengths: [x, lengths, tied(4, 4)],
    ),
    "forest": forest(11, 3, "SUM"),
    "wide-forest": forest(2, 37, "AVERAGE"),
    "positions": case(
        """(float[n, m] a) => (int64[?] first, int64[?, ?] last, int64[?] whole) {
            first = ArgMax <axis = 1, keepdims = 0> (a)
            last = ArgMin <axis = 0, select_last_index = 1> (a)
            i = Cast <to = 6> (a)  whole = ArgMin <axis = 1, keepdims = 0> (i)
        }""",
        [[tied(*shape)] for shape in (*MATRICES, (2, 2100))],
    ),
    "position-of-nan": case(
        "(float[n, m] a) => (int64[?, ?] y) { y = ArgMax <axis = 1> (a) }",
        [[spoilt(tied(40, 37))]],
        oracle=False,
    ),
    "running-sums": case(
        """(float[n, m] a) => (float[?, ?] y, float[?, ?] z) {
            y = CumSum(a, last)  z = CumSum <exclusive = 1, reverse = 1> (a, first)
        }""",
        [[normal(*shape)] for shape in (*MATRICES, (0, 3))],
        last=np.array(-1),
        first=np.array(0),
    ),
    "calibration": case(
        """(float[n, m] a) => (uint8[?, ?] y, float scale, uint8 zero) {
            y, scale, zero = DynamicQuantizeLinear(a)
        }""",
        [[x] for shape in MATRICES[1:] for x in (normal(*shape), abs(normal(*shape)))],
    ),
    "triangles": case(
        """(float[n, m] a, int64 k) => (float[?, ?] y, float[?, ?] z, int64[?] odd) {
            y = Trilu(a)  z = Trilu <upper = 0> (a, k)
            size = Size(a)  odd = Range(size, one, back)
        }""",
        [[normal(*shape), np.array(k)] for k, shape in enumerate(MATRICES, -1)],
        one=np.array(1),
        back=np.array(-2),
    ),
    "elements": case(
        "(float[n, m] a, int64[j, k] i) => (float[] y) { y = GatherElements <axis = 1> (a, i) }",
        [[normal(n, m), RANDOM.integers(-m, m, (n - n // 2, 3))] for n, m in MATRICES],
    ),
    "scattered-elements": case(
        """(float[n, m] a, int64[j, k] i, float[j, k] new) => (float[n, m] y) {
            y = ScatterElements <axis = -1> (a, i, new)
        }""",
        [[normal(n, m), RANDOM.integers(-m, m, (n, 3)), normal(n, 3)] for n, m in MATRICES],
    ),
    "tuples": case(
        """(float[n, m, k] a, int64[t, 2] i, float[t, k] new) => (float[?, ?] y, float[?, ?, ?] z) {
            y = GatherND(a, i)  z = ScatterND(a, i, new)
        }""",
        [
            [normal(3, 4, k), ints(2, -1, 0, 0, -2, 3, 0, 0).reshape(4, 2)[:t], normal(t, k)]
            for t, k in ((0, 2), (1, 1), (4, 21))
        ],
    ),
    "mirrors": case(
        """(float[n, m] a) => (float[?, ?] r, float[?, ?] e, float[?, ?] w) {
            r = Pad <mode = "reflect"> (a, pads)  e = Pad <mode = "edge"> (a, pads)
            w = Pad <mode = "wrap"> (a, pads)
        }""",
        [[normal(*shape)] for shape in MATRICES],
        oracle=False,  # It refuses margins that are wider than the input.
        pads=ints(2, 7, 1, 3),
    ),
    "crops": case(
        "(float[n, m] a, int64[4] pads) => (float[?, ?] y) { y = Pad(a, pads) }",
        [[normal(5, 19), ints(*pads)] for pads in ((1, -2, -3, 4), (-5, 0, 2, 0), (0, 3, 0, -20))],
        oracle=False,
    ),
    "tiles": case(
        "(float[n, m] a) => (float[?, ?] y) { y = Tile(a, repeats) }",
        [[normal(*shape)] for shape in MATRICES],
        repeats=ints(2, 3),
    ),
    "turns": case(
        """(float[2, n, m] a, float[2, m, n] b, float[2, 3, n] c)
            => (float[?, ?, ?] y, float[?, ?, ?] z) {
            t = Transpose <perm = [0, 2, 1]> (a)  y = Sub(t, b)
            u = Transpose <perm = [0, 2, 1]> (c)  z = Neg(u)
        }""",
        [[normal(2, n, m), normal(2, m, n, seed=1), normal(2, 3, n)] for n, m in MATRICES],
    ),
    "linear": resize('mode = "linear"'),
    "cubic": resize('mode = "cubic"'),
    "wide": case(
        """(double[b, n, k] a, double[k, m] c) => (double[?, ?, ?] y) {
            p = MatMul(a, c)  y = Exp(p)
        }""",
        [[normal(2, n, 3).astype(float), normal(3, m).astype(float)] for n, m in MATRICES],
    ),
    "corners": resize(f'mode = "linear", {MODE} = "align_corners"', (1, 1, 2, 1.7)),
    "nearest": resize(f'nearest_mode = "floor", {MODE} = "asymmetric"'),
    "nearest-scaled": resize(f'{MODE} = "pytorch_half_pixel"', (1, 1, 0.6, 2.5)),
}
