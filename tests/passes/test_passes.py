import numpy as np
import pytest

import plait
from plait.backends.cpu.backend import CpuBackend
from plait.graph.verify import verify
from plait.passes.specialise import specialise
from plait.runtime.entry import Entry
from tests.helpers import assert_close, encoder, ints, normal, ops_of, portable, program, tokens

NUMBERS = {
    "one": 1, "two": 2, "three": 3, "half": 0.5, "eps": 1e-5, "root2": 2**0.5, "inverse": 0.5**0.5,
    "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "nearly": 1.41,
}  # fmt: skip
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()} | {
    "last": ints(-1),
    "first": ints(0),
    "gain": normal(20),
    "shift": normal(20, seed=1),
}

CENTRE = "m = ReduceMean(x, last)  c = Sub(x, m)"
SPREAD = "s = Pow(c, two)  v = ReduceMean(s, last)  e = Add(eps, v)  r = Sqrt(e)"
ERF = "a = Div(x, root2)  b = Erf(a)  gate = Add(b, one)"
TANH = "t = Mul(slope, i)  b = Tanh(t)  gate = Add(one, b)  h = Mul(half, x)  y = Mul(h, gate)"
SOFTMAX = "m = ReduceMax(x, last)  d = Sub(x, m)  e = Exp(d)"

MATCHES = [
    ("LayerNormalization", f"{CENTRE} {SPREAD} y = Div(c, r)"),
    ("LayerNormalization", f"{CENTRE} {SPREAD} n = Div(c, r) g = Mul(gain, n) y = Add(g, shift)"),
    ("LayerNormalization", f"{CENTRE} {SPREAD} c2 = Sub(x, m) i = Reciprocal(r) y = Mul(i, c2)"),
    (
        "RMSNormalization",
        f"c = Identity(x) {SPREAD} i = Div(one, r) n = Mul(x, i) y = Mul(n, gain)",
    ),
    ("Gelu", f"{ERF} p = Mul(x, gate) y = Mul(p, half)"),
    ("Gelu", f"{ERF} p = Mul(x, half) y = Mul(gate, p)"),
    ("Gelu", f"{ERF} p = Mul(half, gate) y = Mul(x, p)"),
    ("Gelu", "a = Mul(inverse, x) b = Erf(a) g = Add(one, b) p = Mul(g, x) y = Div(p, two)"),
    ("Gelu", f"p = Pow(x, three) q = Mul(p, cubic) i = Add(x, q) {TANH}"),
    ("Gelu", f"p = Mul(x, x) q = Mul(p, cubic) r = Add(q, one) i = Mul(x, r) {TANH}"),
    ("Softmax", f"{SOFTMAX} t = ReduceSum(e, last) y = Div(e, t)"),
    ("LogSoftmax", f"{SOFTMAX} t = ReduceSum(e, last) l = Log(t) y = Sub(d, l)"),
]
NEAR_MISSES = [
    ("LayerNormalization", f"m = ReduceMean(x, first) c = Sub(x, m) {SPREAD} y = Div(c, r)"),
    ("LayerNormalization", f"{CENTRE} {SPREAD} y = Div(x, r)"),
    ("LayerNormalization", f"{CENTRE} {SPREAD} n = Div(c, r) y = Add(n, m)"),
    ("Gelu", "a = Div(x, nearly) b = Erf(a) g = Add(b, one) p = Mul(x, g) y = Mul(p, half)"),
    ("Gelu", f"{ERF} y = Mul(x, gate)"),
    ("Gelu", f"{ERF} p = Mul(a, gate) y = Mul(p, half)"),
    ("Softmax", f"{SOFTMAX} t = ReduceSum(e, first) y = Div(e, t)"),
]


def graphs_of(model):
    """The graph after each pass."""
    entry = Entry.of(model, [spec.name for spec in model.inputs], [])
    graphs = [specialise(entry.graph, entry.types(entry.declared_kinds()))]
    for run_pass in CpuBackend.passes:
        graphs.append(run_pass(graphs[-1]))
    for graph in graphs:
        verify(graph)
    return graphs


def recognised(body):
    model = program(f"(float[rows, 20] x) => (float[rows, 20] y) {{ {body} }}", **CONSTANTS)
    feeds = {"x": normal(3, 20) * 2}
    assert_close(plait.Interpreter(model).run(feeds), portable(model, feeds))
    return [node.op for node in graphs_of(model)[1].nodes if node.op != "Bind"]


@pytest.mark.parametrize(("op", "body"), MATCHES)
def test_structure_is_recognised_however_it_is_spelled(op, body):
    assert recognised(body) == [op]


@pytest.mark.parametrize(("op", "body"), NEAR_MISSES)
def test_near_misses_are_left_alone(op, body):
    assert op not in recognised(body)


@pytest.mark.parametrize("turn", ["Identity", "Transpose <perm = [0, 2, 1]>"])
def test_a_norm_after_a_convolution_is_fused_only_along_its_channels(turn):
    body = f"z = Conv(sound, w) a = Relu(z) x = {turn} (a) {CENTRE} {SPREAD} y = Div(c, r)"
    text = f"(float[1, 4, n] sound) => (float[1, h, k] y) {{ {body} }}"
    model, feeds = program(text, w=normal(20, 4, 3), **CONSTANTS), {"sound": normal(1, 4, 50)}
    assert ("LayerNormalization" in ops_of(model)) == (turn != "Identity")
    assert_close(plait.Interpreter(model).run(feeds), portable(model, feeds))


def test_an_encoder_layer_fuses_to_a_few_steps():
    model = plait.load(encoder())
    graphs_of(model)
    assert ops_of(model) == [
        *("Gather", "Elementwise", "Dense", "Dense", "Dense", "Elementwise", "ScoredAttention"),
        *("Dense", "Dense", "LayerNormalization", "ReduceMean"),
    ]
    feeds = tokens(3, 19)
    assert_close(plait.Interpreter(model).run(feeds), portable(model, feeds))


def test_a_fused_step_names_every_source_node():
    steps = plait.Interpreter(plait.load(encoder())).describe().steps
    assert set(steps[7].sources) == {f"make_{n}" for n in ("u0", "u", "g0", "g1", "g2", "g3", "g")}


def test_constants_fold_and_repeats_merge():
    model = program(
        """(float[n, 20] x) => (float[n, 20] y) {
            w = Asinh(gain)  a = Atan(x)  b = Atan(x)  c = Add(a, b)  y = Mul(c, w)
        }""",
        **CONSTANTS,
    )
    assert ops_of(model) == ["Atan", "Elementwise"]


def test_constants_that_differ_only_in_sign_of_zero_do_not_merge():
    model = program(
        "(float[n] x) => (float[n] a, float[n] b) { a = Div(x, plus)  b = Div(x, minus) }",
        plus=np.float32(0.0),
        minus=np.float32(-0.0),
    )
    outputs = plait.Interpreter(model).run({"x": np.ones(1, np.float32)})
    assert (outputs["a"].item(), outputs["b"].item()) == (np.inf, -np.inf)


def test_random_ops_are_never_folded_or_merged():
    model = program(
        """() => (float[64] a, float[64] b) {
            a = RandomNormal <shape = [64]> ()  b = RandomNormal <shape = [64]> ()
        }"""
    )
    interpreter = plait.Interpreter(model)
    draws = [array.tobytes() for _ in range(2) for array in interpreter.run({}).values()]
    assert len(set(draws)) == 4
