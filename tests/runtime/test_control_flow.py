import numpy as np
import pytest

import plait
from tests.helpers import assert_close, ints, model_bytes, normal, portable, program
from tests.runtime.models import BRANCHES, ENDLESS, RECURRENCE
from tests.zoo.oracle import reference_outputs, reference_session


@pytest.mark.parametrize("flag", [True, False])
def test_branches_on_data_capture_outer_values_and_run_natively(flag):
    feeds = {"x": abs(normal(3, 8)) * (1 if flag else -1)}
    model = model_bytes(
        """(float[n, 8] x) => (float[n, 8] y) {
            r = Relu(x)  total = ReduceSum <keepdims = 0> (r)  flag = Cast <to = 9> (total)
            chosen = If(flag) <
                then_branch = a () => (float[?, 8] product) { product = MatMul(r, w) },
                else_branch = b () => (float[?, 8] sum) { sum = Add(r, x) }
            >
            y = Tanh(chosen)
        }""",
        w=normal(8, 8),
    )
    interpreter = plait.Interpreter(plait.load(model))
    assert_close(interpreter.run(feeds), reference_outputs(reference_session(model), feeds))
    inside = [(s.op, s.kind) for s in interpreter.profile(feeds).steps if s.depth == 1]
    assert inside == [("Dense" if flag else "Elementwise", "native")]
    assert interpreter.describe().steps[-1].kind == "native"


def test_a_fed_weight_reaches_the_branch_that_uses_it():
    feeds = {"x": normal(3, 8), "flag": np.array(True), "w": np.zeros((8, 8), np.float32)}
    assert not plait.Interpreter(plait.load(BRANCHES)).run(feeds)["y"].any()


@pytest.mark.parametrize("trips", [1, 5])
def test_loops_carry_state_that_grows(trips):
    feeds = {"x": normal(2, 8), "trips": np.array(trips)}
    expected = reference_outputs(reference_session(RECURRENCE), feeds)
    assert_close(plait.Interpreter(plait.load(RECURRENCE)).run(feeds), expected)


def test_a_guard_of_a_branch_holds_only_if_it_is_taken():
    model = program(
        """(float[n] x, bool flag) => (float[?] y) {
            y = If(flag) <
                then_branch = a () => (float[?] sum) { sum = Add(x, three) },
                else_branch = b () => (float[?] same) { same = Neg(x) }
            >
        }""",
        three=normal(3),
    )
    interpreter = plait.Interpreter(model)
    assert interpreter.run({"x": normal(5), "flag": False})["y"].shape == (5,)
    with pytest.raises(plait.InputError, match=r"shapes \[5\] and \[3\] do not broadcast"):
        interpreter.run({"x": normal(5), "flag": True})


def test_a_shape_that_depends_on_data_starts_a_new_stage():
    model = program(
        """(float[n] x) => (float[?] y, int64[2] shape) {
            r = Relu(x)  at = NonZero(r)  picked = Gather(x, at)  y = Exp(picked)  shape = Shape(y)
        }"""
    )
    interpreter = plait.Interpreter(model)
    report = interpreter.describe()
    assert (report.stages, [step.kind for step in report.steps]) == (
        2,
        ["native", "portable", "native", "native"],
    )
    for x in (normal(9), -abs(normal(9)), abs(normal(9))):
        assert_close(interpreter.run({"x": x}), portable(model, {"x": x}))


def test_an_endless_loop_ends_at_its_deadline():
    with pytest.raises(plait.DeadlineError):
        plait.Interpreter(plait.load(ENDLESS)).run({"x": normal(4)}, timeout=0.05)


def test_a_failing_host_step_is_named_and_fails_only_its_run():
    model = program("(float[3] x, int64[n] i) => (float[n] y) { y = GatherElements(x, i) }")
    interpreter = plait.Interpreter(model)
    fetches = [interpreter.submit({"x": normal(3), "i": ints(i)}) for i in (0, 9, 2)]
    with pytest.raises(plait.InputError, match="GatherElements node 'make_y': index 9"):
        fetches[1].result()
    assert [fetches[n].result()["y"].item() for n in (0, 2)] == normal(3)[[0, 2]].tolist()
