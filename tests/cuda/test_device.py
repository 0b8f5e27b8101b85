"""What only a simulated device can be made to do, or to tell."""

import time

import numpy as np
import pytest

import plait
from tests.cuda.models import assert_right, linear, rows, transformer, with_a_host_step
from tests.helpers import tokens

pytestmark = pytest.mark.cuda_sim


def stats():
    return plait.device_stats()["cuda:0"]


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


def queued_behind_one(machine, interpreter, first, runs):
    """Submits `runs` while the interpreter's one worker waits for the device."""
    interpreter.run(first)
    machine.running.clear()
    ahead = interpreter.submit(first)
    until(lambda: stats().streams_in_use)
    fetches = [interpreter.submit(feeds) for feeds in runs]
    machine.running.set()
    ahead.result(60)
    return fetches


def test_the_gpu_is_the_default_and_each_is_a_place(machine):
    assert plait.places() == ["cpu", "cuda:0", "cuda:1"]
    assert plait.Interpreter(linear()).place == "cuda:0"
    with pytest.raises(plait.InputError, match="the number of GPUs is 2"):
        plait.Interpreter(linear(), place="cuda:2")


def test_a_gpu_that_cannot_be_used_is_an_error_or_by_default_a_warning(
    machine, monkeypatch, caplog
):
    monkeypatch.setattr("cupy.cuda.nvrtc.getSupportedArchs", lambda: (80,))
    with pytest.raises(plait.InputError, match=r"cannot use cuda:0: NVRTC .* sm_90"):
        plait.resolve_place("cuda")
    assert plait.resolve_place() == "cpu"
    assert "sm_90" in caplog.text


def test_a_batch_is_split_over_two_gpus_and_merged(machine):
    interpreters = [plait.Interpreter(transformer(), place=place) for place in plait.places()[1:]]
    feeds = tokens(5, 7)
    for _ in range(3):
        assert_right(interpreters[0], [feeds], [plait.submit_split(interpreters, feeds).merged(60)])
    assert [own.replays for own in plait.device_stats().values()] == [1, 1]


def test_a_replay_is_one_upload_one_launch_and_one_download(machine):
    interpreter = plait.Interpreter(transformer(), place="cuda")
    assert_right(interpreter, [tokens(1, 8)] * 2)
    machine.calls.clear()
    assert_right(interpreter, [tokens(1, 8, seed=1)])
    del machine.calls["record"], machine.calls["get_elapsed_time"]
    assert machine.calls == {"memcpyAsync": 2, "Graph.launch": 1, "synchronize": 1}


def test_requests_that_wait_share_each_product(machine):
    interpreter = plait.Interpreter(linear(), 1, "cuda")
    runs = [rows(count) for count in (5, 9, 1, 13)]
    fetches = queued_behind_one(machine, interpreter, rows(2), runs)
    assert_right(interpreter, runs, [fetch.result(60) for fetch in fetches])
    assert [fetch.group_size for fetch in fetches] == [4] * 4
    assert [height for _, height, *_ in machine.blas.products] == [2, 2, 32]


def test_requests_in_flight_have_a_stream_each_and_one_can_be_cancelled(machine):
    interpreter = plait.Interpreter(linear(), 3, "cuda")
    interpreter.prepare()
    machine.running.clear()
    runs = [rows(4, seed=seed) for seed in range(3)]
    fetches = [interpreter.submit(feeds, alone=True) for feeds in runs]
    until(lambda: stats().streams_in_use == 3)
    fetches[2].cancel()
    machine.running.set()
    assert isinstance(fetches.pop().exception(60), plait.CancelledError)
    assert_right(interpreter, runs[:2], [fetch.result(60) for fetch in fetches])


def test_a_run_waits_for_what_its_stream_waits_for(machine):
    import cupy

    interpreter, order = plait.Interpreter(linear(), place="cuda"), []
    own, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    machine.enqueue(other.queue, lambda: order.append("other"))
    (event := cupy.cuda.Event()).record(other)
    own.wait_event(event)
    assert_right(interpreter, [rows(2)])
    assert order == []
    interpreter.switch_stream(own)
    assert_right(interpreter, [rows(2)])
    assert order == ["other"]


def test_a_value_between_segments_never_visits_the_host(machine):
    interpreter = plait.Interpreter(with_a_host_step(), place="cuda")
    feeds = rows(50)
    kept = plait.Interpreter(interpreter.program, place="cpu").run(feeds, "kept")["kept"]
    assert_right(interpreter, [feeds])
    for block in machine.pinned.values():
        staged = block[: block.size // 4 * 4].view(np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(staged, 16)
        assert not np.isclose(windows, kept[-1], 1e-4).all(1).any()


def test_each_precision_reaches_cublas(machine):
    for precision in ("float32", "tf32", "bfloat16"):
        plait.Interpreter(linear(), place="cuda", precision=precision).run(rows(2))
    assert [product[-1] for product in machine.blas.products] == [68, 77, 75]


def test_a_failed_capture_falls_back_and_is_not_tried_again(machine, caplog):
    machine.refuses_graphs = True
    interpreter = plait.Interpreter(transformer(), place="cuda")
    assert_right(interpreter, [tokens(1, 8, seed) for seed in range(4)])
    assert (stats().captures, stats().fallbacks, machine.calls["begin_capture"]) == (0, 3, 1)
    assert "could not be captured" in caplog.text


def test_out_of_memory_fails_one_request_even_of_a_group(machine):
    interpreter = plait.Interpreter(linear(), 1, "cuda")
    interpreter.run(rows(2))
    machine.memory_limit = machine.used_bytes + 200_000
    runs = [rows(600), rows(5000), rows(700)]
    fetches = queued_behind_one(machine, interpreter, rows(2), runs)
    with pytest.raises(plait.MemoryLimitError, match="cuda:0 is out of device memory"):
        fetches.pop(1).result(60)
    assert_right(interpreter, runs[::2], [fetch.result(60) for fetch in fetches])
    assert (plait.device_failure(), stats().streams_in_use) == (None, 0)


def test_idle_memory_makes_room_for_new_weights(machine):
    first = plait.Interpreter(with_a_host_step(), place="cuda")
    assert_right(first, [rows(2000)])
    machine.memory_limit = machine.used_bytes
    assert_right(plait.Interpreter(linear(200), place="cuda"), [rows(2, 200)])
    assert_right(first, [rows(20)])
    assert stats().memory_bytes == machine.used_bytes


def test_memory_levels_off_over_many_shapes(machine):
    interpreter = plait.Interpreter(with_a_host_step(), place="cuda")
    held = []
    for counts in (range(1, 130, 2), range(2, 130, 2)):
        for count in counts:
            interpreter.run(rows(count))
        held.append((stats().memory_bytes, stats().pinned_bytes))
    assert held[1][0] - held[0][0] <= 128  # the berth for two rows
    assert held[1][1] == held[0][1]


def test_a_sticky_error_is_reported_and_fails_every_later_run(machine):
    interpreter = plait.Interpreter(linear(), 1, "cuda")
    interpreter.run(rows(2))
    machine.running.clear()
    fetch = interpreter.submit(rows(2))
    until(lambda: machine.calls["Graph.launch"])
    machine.sticky = 700
    machine.running.set()
    assert isinstance(fetch.exception(60), plait.RunError)
    assert "cudaErrorIllegalAddress" in plait.device_failure()
    with pytest.raises(plait.RunError, match="only a new process"):
        interpreter.run(rows(3))
    assert stats().streams_in_use == 0
    assert_right(plait.Interpreter(linear(), place="cpu"), [rows(2)])


def test_an_error_of_cublas_is_named(machine, monkeypatch):
    monkeypatch.setattr("plait.backends.cuda.blas._DEFAULT_ALGORITHM", 1000)
    with pytest.raises(plait.RunError, match=r"cublasGemm\w+ failed with CUBLAS_STATUS_INVALID"):
        plait.Interpreter(linear(), place="cuda").run(rows(2))
    assert plait.device_failure() is None
    machine.faults.clear()


def test_an_error_that_is_not_sticky_fails_one_run_and_leaves_its_slot_sound(machine):
    from cupy.cuda import runtime

    from tests.cuda.double.api import Function

    def refuse_once(*arguments, **options):
        if machine.calls["cublas_gemm"] == 2:
            raise runtime.CUDARuntimeError(701)
        launch(*arguments, **options)

    interpreter, launch = plait.Interpreter(transformer(), place="cuda"), Function.__call__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Function, "__call__", refuse_once)
        with pytest.raises(plait.RunError, match="LaunchOutOfResources"):
            interpreter.run_many([tokens(1, 4), tokens(1, 5)])
    assert plait.device_failure() is None
    assert_right(interpreter, [tokens(1, 4), tokens(1, 3)])
