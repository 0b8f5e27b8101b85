"""The simulator is worth only what it catches, and only if it has CuPy's interface."""

import contextlib
import gc
import inspect
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import plait
from plait.backends.cuda.code import Code
from tests.cuda.models import linear, rows, transformer, with_a_host_step
from tests.helpers import assert_close, portable, tokens

pytestmark = pytest.mark.cuda_sim

CUDA = "plait.backends.cuda"


def faults_of(machine, model, runs):
    """What the machine found while these ran. A wrong answer counts too."""
    interpreter = plait.Interpreter(model, place="cuda")
    for feeds in runs:
        try:
            assert_close(interpreter.run(feeds), portable(model, feeds))
        except AssertionError:
            machine.faults.append("a wrong answer")
        except plait.PlaitError:
            machine.faults.append("an error")
    machine.finish()
    found, machine.faults = " | ".join(machine.faults), []
    return found


def before(patch, owner, name, fault):
    """Calls `fault` with the arguments of a method, and then the method."""
    method = getattr(owner, name)
    patch.setattr(owner, name, lambda *given: (fault(*given), method(*given))[1])


@pytest.mark.parametrize("edge", ["forks", "middles"])
def test_a_missing_event_between_streams_is_caught(machine, monkeypatch, edge):
    from plait.backends.cuda.streams import plan_streams

    def forgetful(dependencies):
        plan = plan_streams(dependencies)
        pairs = zip(plan.lanes, plan.waits, strict=True)
        return replace(plan, waits=[w * ((lane == 0) == (edge == "forks")) for lane, w in pairs])

    monkeypatch.setattr(f"{CUDA}.steps.plan_streams", forgetful)
    assert "no event orders" in faults_of(machine, transformer(), [tokens(1, 8)])


def test_a_missing_edge_in_a_graph_is_caught(machine, monkeypatch):
    from tests.cuda.double.api import Stream

    wait = Stream.wait_event

    def only_to_join(stream, event):
        """The origin waits for nothing until the capture ends."""
        if not (capture := stream.queue.capture) or capture.origin is not stream.queue:
            wait(stream, event)

    def join(stream):
        capture = stream.queue.capture
        capture.reached[stream.queue] = range(len(capture.nodes))

    monkeypatch.setattr(Stream, "wait_event", only_to_join)
    before(monkeypatch, Stream, "end_capture", join)
    assert faults_of(machine, transformer(), [tokens(1, 8)]) == ""
    assert "no event orders" in faults_of(machine, transformer(), [tokens(1, 8)] * 2)


def test_a_missing_wait_for_the_download_is_caught(machine, monkeypatch):
    monkeypatch.setattr(f"{CUDA}.slot.Slot.mark", lambda slot, spin: slot.ended)
    assert "a wrong answer" in faults_of(machine, linear(), [rows(3)])


def test_a_missing_wait_for_the_weights_is_caught(machine, monkeypatch):
    monkeypatch.setattr("cupy.cuda.Stream.synchronize", lambda stream: None)
    assert "no event orders" in faults_of(machine, linear(), [rows(3)])


def test_a_staging_buffer_reused_too_early_is_caught(machine, monkeypatch):
    from plait.backends.cuda.slot import Slot

    before(monkeypatch, Slot, "play", lambda slot, script: slot.staging.fill(0))
    assert "reused before its copy" in faults_of(machine, linear(), [rows(3)])


def test_memory_freed_under_a_pending_copy_is_caught(machine, monkeypatch):
    def drop_at_once(berths):
        berths._idle.clear()

    model = with_a_host_step()
    monkeypatch.setattr(f"{CUDA}.memory.Berths.drop_idle", drop_at_once)
    monkeypatch.setattr(f"{CUDA}.slot.Slot.drop_memory", lambda slot: None)
    interpreter = plait.Interpreter(model, place="cuda")
    remove = interpreter.add_hook(before=lambda step: 1 / (step.kind == "native"))
    with contextlib.suppress(ZeroDivisionError):
        interpreter.run(rows(3))
    remove()
    machine.memory_limit = 0
    gc.collect()
    assert "no event orders" in faults_of(machine, linear(8), [rows(3, 8)])


def test_a_graph_that_outlives_its_memory_is_caught(machine, monkeypatch):
    monkeypatch.setattr(f"{CUDA}.graphs.Graphs.clear", lambda graphs: None)
    assert "out of bounds" in faults_of(machine, linear(), [rows(2), rows(2), rows(500), rows(2)])


FORBIDDEN = {
    "a wait for a stream": lambda slot: slot.stream.synchronize(),
    "a wait for an outside event": lambda slot: slot.stream.wait_event(slot.ended),
    "an allocation": lambda slot: slot._allocator.on_device(8),
}


@pytest.mark.parametrize("call", FORBIDDEN)
def test_a_call_that_capture_forbids_is_caught(machine, monkeypatch, call):
    from plait.backends.cuda.slot import Slot

    before(monkeypatch, Slot, "_issue_all", lambda slot, script: FORBIDDEN[call](slot))
    assert faults_of(machine, linear(), [rows(3)] * 3) == f"{call} during a capture"
    assert plait.device_stats()["cuda:0"].fallbacks == 2


def test_cublas_that_has_lost_its_workspace_is_caught(machine, monkeypatch):
    from plait.backends.cuda import blas
    from plait.backends.cuda.slot import Slot

    def set_stream(slot, command, lane):
        blas.library().cublasSetStream_v2(lane.blas._handle, lane.stream.ptr)

    before(monkeypatch, Slot, "_issue", set_stream)
    assert "without a workspace during a capture" in faults_of(machine, linear(), [rows(3)] * 2)


def test_a_missing_barrier_is_caught(machine, monkeypatch):
    monkeypatch.setattr(Code, "barrier", lambda code: None)
    assert "a wrong answer" in faults_of(machine, transformer(), [tokens(1, 20)])


def test_a_kernel_that_runs_past_its_end_is_caught(machine, monkeypatch):
    product = Code.product
    monkeypatch.setattr(Code, "product", lambda *given: f"({product(*given)} + 1)")
    assert "nothing has written" in faults_of(machine, linear(), [rows(3)])


def parameters(function):
    """Cython keeps the signatures of its C functions in their docstrings."""
    with contextlib.suppress(ValueError):
        return list(inspect.signature(function).parameters)
    listed = re.match(r"[\w.]+\((.*?)\)", function.__doc__)[1]
    return [part.split("=")[0].split()[-1] for part in listed.split(",") if part]


def test_the_double_has_the_signatures_of_the_real_cupy():
    from cupy import cuda

    from tests.cuda.double import api

    pairs = [(double, getattr(cuda.runtime, name)) for name, double in api.RUNTIME.items()]
    pairs.append((api.get_elapsed_time, cuda.get_elapsed_time))
    for double in (api.Stream, api.Event, api.Module, api.Graph):
        real = getattr(cuda, double.__name__)
        names = [name for name in vars(double) if not name.startswith("_")]
        names += ["__init__"] * (double in (api.Stream, api.Event))
        pairs += [(getattr(double, name), getattr(real, name)) for name in names]
    assert len(pairs) >= 20
    assert [parameters(double) for double, _ in pairs] == [parameters(real) for _, real in pairs]


def test_the_real_cupy_takes_a_launch_as_far_as_the_driver():
    """It publishes no signature for this call, but converts the arguments before it needs a GPU."""
    from cupy import cuda

    launch, stream = cuda.Function.__new__(cuda.Function), SimpleNamespace(ptr=0)
    assert launch.ptr == 0
    with pytest.raises((cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError)):
        launch((1, 1), (256,), (np.int64(1),) * 4, stream=stream)
    with pytest.raises(TypeError):
        launch((1, 1), (256,), (np.arange(2),), stream=stream)


def test_the_cublas_constants_are_those_of_nvidias_bindings():
    from nvmath import CudaDataType
    from nvmath.bindings import cublas

    from plait.backends.cuda import blas

    names = {"float32": "32F", "tf32": "32F_FAST_TF32", "bfloat16": "32F_FAST_16BF"}
    assert {p: cublas.ComputeType[f"COMPUTE_{n}"] for p, n in names.items()} == blas.COMPUTE_TYPES
    assert (blas._FLOAT32, blas._DEFAULT_ALGORITHM, blas._ALLOC_FAILED, True) == (
        CudaDataType.CUDA_R_32F,
        cublas.GemmAlgo.DEFAULT,
        cublas.Status.ALLOC_FAILED,
        cublas.Operation.T,
    )
    listed = re.match(r"\w+\((.*?)\)", cublas.gemm_strided_batched_ex.__doc__)[1].split(", ")
    ctypes = {"intptr_t": blas.c_void_p, "int": blas.c_int, "long long": blas.c_longlong}
    declared = tuple(ctypes[parameter.rpartition(" ")[0]] for parameter in listed)
    assert declared == blas._PROTOTYPES["cublasGemmStridedBatchedEx"]
