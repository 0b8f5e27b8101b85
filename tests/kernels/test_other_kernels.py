import numpy as np
import pytest

import plait
from plait.backends.cpu.kernels import generate
from tests.helpers import assert_close, assert_same_bits, ints, model_bytes, normal, portable
from tests.kernels.other_cases import CASES
from tests.kernels.targets import (
    AARCH64,
    RUNNABLE,
    assert_compiles_for_aarch64,
    interpreter_for,
    kernels_of,
    run_fenced,
)
from tests.zoo.oracle import reference_outputs, reference_session


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("name", CASES)
def test_kernels_match_the_portable_ops_and_stay_in_bounds(name, target):
    program, runs, _ = CASES[name]
    interpreter = interpreter_for(program, target)
    assert {step.kind for step in interpreter.describe().steps} == {"native"}
    for feeds in runs:
        for at_end in (False, True):
            assert_close(run_fenced(interpreter, feeds, at_end), portable(program, feeds))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.model])
def test_kernels_match_onnxruntime_alone_and_in_groups(name):
    program, runs, model = CASES[name]
    interpreter, session = plait.Interpreter(program), reference_session(model)
    for together, feeds in zip(interpreter.run_many(runs), runs, strict=True):
        assert_close(together, reference_outputs(session, feeds))
        assert_same_bits(together, interpreter.run(feeds))


def test_kernels_compile_for_aarch64():
    kernels = {kernel for case in CASES.values() for kernel in kernels_of(case.program, AARCH64)}
    one_of_each = {type(kernel): kernel for kernel in sorted(kernels, key=repr)}.values()
    for kernel in one_of_each:
        assert_compiles_for_aarch64(generate(kernel, AARCH64))


def test_a_sequence_has_the_same_bits_in_any_batch_and_at_any_thread_count():
    program = CASES["lstm-plain"].program
    x = normal(300, 11, 5)
    whole = plait.Interpreter(program, 3).run({"x": x})["y"]
    for row in (0, 5, 10):
        alone = plait.Interpreter(program, 1).run({"x": x[:, row : row + 1]})["y"]
        assert alone.tobytes() == whole[:, :, row].tobytes()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("gru", {"lengths": np.array([2], np.int32)}, "index 2 from 'lengths'"),
        ("gru", {"lengths": np.array([-1], np.int32)}, "index -1 from 'lengths'"),
        ("ragged-gru", {"x1": ints(0, 7)}, "index 7 from 'x1'"),
        ("ragged-gru", {"x1": ints(0, 0)}, "index 0 from 'x1'"),
        ("ragged-viterbi", {"x1": ints(0)}, "1 offsets cannot cut 1 rows"),
        ("tuples", {"i": ints(0, 4)[None], "new": normal(1, 2)}, "index 4 from 'i'"),
        ("mirrors", {"a": normal(0, 3)}, r"cannot extend an empty axis of \[0, 3\]"),
    ],
)
def test_indices_and_lengths_are_checked(name, changes, message):
    program, runs, _ = CASES[name]
    with pytest.raises(plait.InputError, match=message):
        run_fenced(plait.Interpreter(program), runs[0] | changes, at_end=True)


def test_exp_keeps_the_precision_and_range_of_float64():
    x = np.append(np.linspace(-750, 712, 9001), [np.nan, np.inf, -np.inf, 0, 1e-300, 709.78])
    model = model_bytes("(double[n] x) => (double[n] y) { y = Exp(x) }")
    interpreter = plait.Interpreter(plait.load(model))
    assert interpreter.describe().steps[0].kind == "native"
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(interpreter.run({"x": x})["y"], np.exp(x), 5e-16, 1e-323)
