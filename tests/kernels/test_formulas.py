import numpy as np
import pytest

import plait
from plait.kernels.formulas import FORMULAS
from tests.helpers import normal, portable, program
from tests.kernels.targets import RUNNABLE, interpreter_for

EDGES = [0, -0.0, np.inf, -np.inf, np.nan, 1e-42, -1e-30, 3e38, -3e38, 88.7, -103, 0.5, 1.5, 2.5]
A = np.concatenate([np.linspace(-12, 12, 4001), np.geomspace(1e-37, 1e30, 500), EDGES])
A = A.astype(np.float32)
B = np.random.default_rng(0).permutation(A)

CALLS = {op: f"y = {op}(a)" for op in FORMULAS}
CALLS |= {
    op: f"y = {op}(a, b)"
    for op in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Equal",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
        "PRelu",
    ]
}
CALLS |= {op: f"y = {op}(a, b, half)" for op in ("Sum", "Max", "Min")}
CALLS |= {op: f"p = Less(a, b)  q = Less(a, half)  y = {op}(p, q)" for op in ("And", "Or", "Xor")}
CALLS |= {
    "Not": "p = Less(a, b)  y = Not(p)",
    "Where": "p = Less(a, half)  y = Where(p, a, b)",
    "Cast": "y = Cast <to = 9> (a)",
    "Clip": 'y = Clip(a, "", half)',
    "Gelu-tanh": 'y = Gelu <approximate = "tanh"> (a)',
}


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("name", CALLS)
def test_formulas_are_accurate_over_the_whole_range(name, target):
    def model(type_name, dtype):
        text = f"({type_name}[n] a, {type_name}[n] b) => (float[n] y) {{ {CALLS[name]} }}"
        return program(text, 24, half=dtype(0.5))

    interpreter = interpreter_for(model("float", np.float32), target)
    assert [step.kind for step in interpreter.describe().steps] == ["native"]
    actual = interpreter.run({"a": A, "b": B})["y"]
    exact = portable(model("double", np.float64), {"a": A.astype(float), "b": B.astype(float)})["y"]
    if name.startswith("Gelu"):
        exact[-np.inf == A] = actual[-np.inf == A]  # The definition has -inf * 0 there.
    with np.errstate(over="ignore"):
        expected = exact.astype(actual.dtype)
    absolute = 3e-7 if name.startswith(("Gelu", "Hard", "Sum", "Swish")) else 2e-38
    np.testing.assert_allclose(
        actual, expected, 5e-6 if name in ("Sigmoid", "Swish") else 1e-6, absolute
    )


TYPES = {
    "float": np.float32, "double": np.float64, "bool": np.bool_, "int8": np.int8, "uint8": np.uint8,
    "int32": np.int32, "uint32": np.uint32, "int64": np.int64, "uint64": np.uint64,
}  # fmt: skip


@pytest.mark.parametrize("source", TYPES)
def test_casts_match_numpy(source):
    codes = {"float": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "double": 11}
    outputs = ", ".join(f"{name}[n] to_{name}" for name in codes)
    body = " ".join(f"to_{name} = Cast <to = {code}> (x)" for name, code in codes.items())
    model = program(f"({source}[n] x) => ({outputs}) {{ {body} }}")
    x = np.abs(normal(21)) * 30 if source in ("float", "double") else np.arange(-10, 11) * 1001
    x = x.astype(TYPES[source])
    for name, result in plait.Interpreter(model).run({"x": x}).items():
        np.testing.assert_array_equal(result, x.astype(TYPES[name[3:]]), strict=True)


def test_floats_wrap_into_narrow_integers_as_in_other_engines():
    model = program("(float[n] x) => (uint8[n] y) { y = Cast <to = 2> (x) }")
    assert plait.Interpreter(model).run({"x": [-1.5, 256, 300]})["y"].tolist() == [255, 0, 44]


def test_formulas_that_differ_only_in_constants_share_a_kernel(empty_cache):
    def compiles_for(factor):
        before = plait.cache_stats()["kernel"].created
        model = program("(float[n] x) => (float[n] y) { y = Mul(x, k) }", k=np.float32(factor))
        assert plait.Interpreter(model).run({"x": [1]})["y"] == np.float32(factor)
        return plait.cache_stats()["kernel"].created - before

    assert compiles_for(2) > 0
    assert compiles_for(2.0000002) == 0


def test_close_attributes_do_not_share_a_kernel():
    for alpha in (0.25, 0.25000003):
        model = program(f"(float[n] x) => (float[n] y) {{ y = LeakyRelu <alpha = {alpha}> (x) }}")
        assert plait.Interpreter(model).run({"x": [-1]})["y"] == -np.float32(alpha)
