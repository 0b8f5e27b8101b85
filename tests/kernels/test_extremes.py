"""Models whose size or geometry is far out of the ordinary."""

import numpy as np
import pytest

import plait
from plait.kernels.specs import Attention, Window, Winograd
from tests.helpers import assert_close, normal, portable, program
from tests.kernels.targets import kernels_of, run_fenced


def uses(model, kind):
    return any(isinstance(kernel, kind) for kernel in kernels_of(model))


def test_a_long_chain_of_concats_builds():
    links = " ".join(f"v{n + 1} = Concat <axis = 0> (v{n}, x)" for n in range(600))
    model = program(f"(float[1, 16] x) => (float[?] y) {{ v0 = Neg(x) {links} y = Neg(v600) }}")
    feeds = {"x": normal(1, 16)}
    assert_close(run_fenced(plait.Interpreter(model), feeds, True), portable(model, feeds))


def test_a_sum_of_very_many_terms_is_not_compiled():
    model = program(f"(float[n] x) => (float[n] y) {{ y = Sum({', '.join('x' * 4000)}) }}")
    assert not kernels_of(model)
    x = normal(9).round()
    assert_close(plait.Interpreter(model).run({"x": x}), {"y": x * 4000})


def test_winograd_visits_only_patches_that_hold_a_result():
    filters, x, far = normal(16, 16, 3, 3), normal(1, 16, 5, 4), 10**6
    model = program(
        f"""(float[n, 16, h, w] x) => (float[?] y) {{
            y = Conv <dilations = {[far] * 2}, pads = {[far] * 4}> (x, filters)
        }}""",
        filters=filters,
    )
    assert uses(model, Winograd)
    expected = np.einsum("oc,nchw->nohw", filters[:, :, 1, 1], x)
    assert_close(run_fenced(plait.Interpreter(model), {"x": x}, True), {"y": expected})


@pytest.mark.parametrize(("op", "fold"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_a_window_skips_the_taps_in_its_padding(op, fold):
    x, far = normal(2, 3, 19), 10**12
    model = program(
        f"""(float[n, c, w] x) => (float[?] y) {{
            y = {op} <kernel_shape = [{2 * far + 1}], pads = {[far] * 2}> (x)
        }}"""
    )
    assert uses(model, Window)
    expected = np.broadcast_to(fold(x, -1, keepdims=True), x.shape)
    assert_close(run_fenced(plait.Interpreter(model), {"x": x}, True), {"y": expected})


def test_a_deadline_stops_attention_within_its_step():
    model = program("""(float[1, t, 1] x) => (float[?] y) {
        k = Transpose <perm = [0, 2, 1]> (x)  s = MatMul(x, k)  p = Softmax(s)  y = MatMul(p, x)
    }""")
    assert uses(model, Attention)
    interpreter = plait.Interpreter(model)
    interpreter.prepare()
    with pytest.raises(plait.DeadlineError):
        interpreter.run({"x": normal(1, 1_000_000, 1)}, timeout=0.05)
