import pytest

import plait
from plait.backends.cpu.driver import generate_driver, generate_helper
from plait.backends.cpu.kernels import generate
from plait.backends.cpu.repeater import generate_repeater
from plait.kernels.specs import Kernel
from tests.helpers import assert_close, assert_same_bits, portable
from tests.kernels.cases import CASES
from tests.kernels.other_cases import CASES as OTHER_CASES
from tests.kernels.targets import (
    AARCH64,
    RUNNABLE,
    assert_compiles_for_aarch64,
    interpreter_for,
    kernels_of,
    run_fenced,
)


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("name", CASES)
def test_kernels_match_the_portable_ops_and_stay_in_bounds(name, target):
    ops, model, runs = CASES[name]
    program = plait.load(model)
    interpreter = interpreter_for(program, target)
    if name != "transpose":  # On its own, that is a view on the host.
        assert {(step.op, step.kind) for step in interpreter.describe().steps} == {
            (op, "native") for op in ops
        }
    for feeds in runs:
        expected = portable(program, feeds)
        for at_end in (False, True):
            assert_close(run_fenced(interpreter, feeds, at_end), expected)


@pytest.mark.parametrize("name", CASES)
def test_bits_do_not_depend_on_the_group(name):
    _, model, runs = CASES[name]
    interpreter = plait.Interpreter(plait.load(model))
    for together, feeds in zip(interpreter.run_many(runs), runs, strict=True):
        assert_same_bits(together, interpreter.run(feeds))


@pytest.mark.parametrize("name", CASES)
def test_kernels_compile_for_aarch64(name):
    for kernel in kernels_of(plait.load(CASES[name].model), AARCH64):
        assert_compiles_for_aarch64(generate(kernel, AARCH64))


@pytest.mark.parametrize("generator", [generate_driver, generate_helper, generate_repeater])
def test_the_driver_compiles_for_aarch64(generator):
    assert_compiles_for_aarch64(generator(AARCH64))


def test_every_kind_of_kernel_has_a_case():
    programs = [plait.load(case.model) for case in CASES.values()]
    programs += [case.program for case in OTHER_CASES.values()]
    covered = {type(kernel) for program in programs for kernel in kernels_of(program)}
    assert covered == set(Kernel.__subclasses__())
