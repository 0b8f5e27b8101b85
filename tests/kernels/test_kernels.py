import numpy as np
import pytest

import plait
from plait.backends.cpu.backend import CpuBackend
from plait.backends.cpu.driver import generate_driver, generate_helper
from plait.backends.cpu.jit import compile_object
from plait.backends.cpu.kernels import generate
from plait.kernels.specs import Kernel
from plait.runtime.entry import Entry
from plait.runtime.executable import executable_for
from tests.helpers import assert_close, assert_same_bits, portable
from tests.kernels.cases import CASES
from tests.kernels.other_cases import CASES as OTHER_CASES
from tests.kernels.other_cases import kernels_of as other_kernels_of
from tests.kernels.targets import AARCH64, RUNNABLE, interpreter_for, run_fenced

ELF_AARCH64 = 183


def kernels_of(case, target):
    entry = Entry.of(plait.load(case.model), case.feeds[0], [])
    executable = executable_for(entry, entry.declared_kinds(), CpuBackend(target))
    return {step.kernel for work in executable.works for step in getattr(work, "steps", ())}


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
    for kernel in kernels_of(CASES[name], AARCH64):
        image = compile_object(generate(kernel, AARCH64), AARCH64)
        assert np.frombuffer(image, np.uint16, 1, 18) == ELF_AARCH64


@pytest.mark.parametrize("generator", [generate_driver, generate_helper])
def test_the_driver_compiles_for_aarch64(generator):
    image = compile_object(generator(AARCH64), AARCH64)
    assert np.frombuffer(image, np.uint16, 1, 18) == ELF_AARCH64


def test_every_kind_of_kernel_has_a_case():
    covered = {type(kernel) for case in CASES.values() for kernel in kernels_of(case, AARCH64)}
    covered |= {type(k) for case in OTHER_CASES.values() for k in other_kernels_of(case, AARCH64)}
    assert covered == set(Kernel.__subclasses__())
