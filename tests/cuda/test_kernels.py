"""The generated kernels against the portable ops, through the whole back end."""

import numpy as np
import pytest

import plait
from plait.backends.cuda.kernels import KINDS
from plait.kernels.formulas import FORMULAS
from plait.runtime.executable import Executable
from tests.cuda.kernel_specs import kernels_of
from tests.cuda.models import assert_right
from tests.helpers import assert_close, normal, portable, program
from tests.kernels import other_cases
from tests.kernels.cases import CASES, attention, case
from tests.kernels.test_formulas import CALLS, TYPES, A, B

OWN_CASES = {
    "attention-wide": attention(70, 150),
    "attention-masked-tiles": case(
        "ScoredAttention",
        """(float[q, 8] a, float[8, s] b, float[s, 8] c, float[s] d) => (float[q, 8] y) {
            p = MatMul(a, b)  m = Add(p, d)  w = Softmax(m)  y = MatMul(w, c)
        }""",
        [[(3, 8), (8, 70), (70, 8), np.where(np.arange(70) < 40, -np.inf, 0).astype("f4")]],
    ),
    "matmul-transposed": case(
        "MatMul",
        """(float[i, k, m] a, float[i, k, n] b) => (float[?] y) {
            t = Transpose <perm = [0, 2, 1]> (a)  y = MatMul(t, b)
        }""",
        [[(i, k, m), (i, k, n)] for i, m, k, n in ((1, 1, 3, 1), (3, 7, 9, 5), (2, 70, 1, 66))],
    ),
    "dense-without-a-formula": case(
        "Dense",
        "(float[n, 9] a) => (float[n, 5] y) { y = MatMul(a, w) }",
        [[(n, 9)] for n in (1, 0, 7)],
        w=normal(9, 5),
    ),
    "dense-without-depth-or-length": case(
        "MatMul",
        """(float[n, 0] a, float[n, 3] b) => (float[n, 5] y, float[n, 0] z) {
            y = MatMul(a, shallow)  z = MatMul(b, short)
        }""",
        [[(n, 0), (n, 3)] for n in (1, 4)],
        shallow=normal(0, 5),
        short=normal(3, 0),
    ),
    "exp-of-doubles": case(
        "Elementwise",
        "(double[n] a) => (double[n] y) { y = Exp(a) }",
        [[np.array([x, x + 0.3])] for x in (-800.0, -700.0, -1.0, 30.0, 709.0)],
    ),
}
ALL_CASES = CASES | OWN_CASES | other_cases.CASES
"""Those for kernels that only the CPU has run here as host steps between segments."""


def program_of(case):
    return case.program if isinstance(case, other_cases.Case) else plait.load(case.model)


@pytest.mark.parametrize("name", ALL_CASES)
def test_kernels_match_the_portable_ops_alone_and_in_groups(gpu, name, monkeypatch):
    model, runs = program_of(ALL_CASES[name]), ALL_CASES[name].feeds
    interpreter = plait.Interpreter(model, place=gpu)
    expected = [portable(model, feeds) for feeds in runs]
    for feeds, wanted in zip(runs, expected, strict=True):
        assert_close(interpreter.run(feeds), wanted)
    monkeypatch.setattr(Executable, "gains_from_groups", property(lambda self: True))
    for actual, wanted in zip(interpreter.run_many(runs), expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.cuda_sim
def test_every_kind_of_kernel_has_a_case():
    covered = {type(k) for case in ALL_CASES.values() for k in kernels_of(program_of(case))}
    assert covered == KINDS


def test_parts_are_computed_within_their_concat(gpu):
    """cuBLAS writes between the rows of other parts, and reads a part where it lies."""
    model = program(
        """(float[n, 8, h, w] x) => (float[n, 8, h, w] y) {
            a = Conv(x, point)  b = Conv(a, point)  s = Conv <pads = [1, 1, 1, 1]> (x, square)
            c = Relu(s)  d = Tanh(b)  inner = Concat <axis = 1> (a, b)
            whole = Concat <axis = 1> (c, inner, d)  y = Conv(whole, mix)
        }""",
        point=normal(8, 8, 1, 1) / 3,
        square=normal(8, 8, 3, 3) / 8,
        mix=normal(8, 32, 1, 1) / 6,
    )
    interpreter = plait.Interpreter(model, place=gpu)
    assert "Concat" not in {step.op for step in interpreter.describe().steps}
    runs = [{"x": normal(n, 8, 5, 7, seed=seed)} for seed, n in enumerate((2, 2, 2, 1, 0))]
    assert_right(interpreter, runs)
    assert_right(interpreter, runs, interpreter.run_many(runs))


def on_both(model, feeds, gpu):
    interpreter = plait.Interpreter(model, place=gpu)
    assert {step.kind for step in interpreter.describe().steps} == {"native"}
    return interpreter.run(feeds), plait.Interpreter(model, place="cpu").run(feeds)


def test_every_formula_agrees_with_the_cpu_over_the_whole_range(gpu):
    assert set(FORMULAS) <= set(CALLS)
    signature, half = "(float[n] a, float[n] b) => (float[n] y)", np.float32(0.5)
    models = {
        name: program(f"{signature} {{ {call} }}", 24, half=half) for name, call in CALLS.items()
    }
    for model in models.values():  # The simulator can then compile them all at once.
        plait.Interpreter(model, place=gpu).prepare()
    for name, model in models.items():
        actual, expected = on_both(model, {"a": A, "b": B}, gpu)
        absolute = 3e-7 if name.startswith("Gelu") else 2e-38
        np.testing.assert_allclose(actual["y"], expected["y"], 2e-6, absolute, err_msg=name)


@pytest.mark.parametrize("source", ["float", "double", "int8", "uint32", "int64", "bool"])
def test_casts_wrap_and_saturate_as_on_the_cpu(gpu, source):
    codes = {"float": 1, "uint8": 2, "int16": 5, "int32": 6, "int64": 7, "bool": 9}
    codes |= {"uint32": 12, "uint64": 13}
    codes.pop(source, None)
    outputs = ", ".join(f"{name}[n] to_{name}" for name in codes)
    body = " ".join(f"to_{name} = Cast <to = {code}> (x)" for name, code in codes.items())
    edges = [np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31), 2.0**63, 2.0**64, -0.5, -1.5, 300.7]
    x = np.array(edges) if source in ("float", "double") else np.arange(-10, 11) * (2**33 + 1001)
    model = program(f"({source}[n] x) => ({outputs}) {{ {body} }}")
    actual, expected = on_both(model, {"x": x.astype(TYPES[source])}, gpu)
    if x.dtype.kind == "f":
        # What a narrow integer gets from these depends on the kind of CPU.
        for name, bits in (("uint8", 31), ("int16", 31), ("uint32", 63)):
            expected[f"to_{name}"][~(abs(x) < 2.0**bits)] = 0
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "int64"])
def test_integer_arithmetic_wraps(gpu, name):
    model = program(
        f"""({name}[n] a) => ({name}[n] y, bool[n] z) {{
            p = Mul(a, a)  s = Add(p, a)  d = Sub(s, p)  y = Max(d, s)  z = Less(s, a)
        }}"""
    )
    limits = np.iinfo(name)
    feeds = {"a": np.array([limits.min, limits.min + 1, 0, 1, 100, limits.max], name)}
    assert_close(on_both(model, feeds, gpu)[0], portable(model, feeds))
