import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import plait
from plait.runtime import steps
from plait.runtime.partition import transitive_reduction
from tests.helpers import assert_same_bits, encoder, normal, program, tokens
from tests.runtime.models import ENDLESS, TWO_TOWERS

PATIENCE = 30


@pytest.fixture(scope="module")
def wide():
    return plait.load(encoder(width=192))


@contextmanager
def blocked_queue(threads=1):
    """Keeps every worker of the shared queue busy, so that what is submitted meanwhile waits."""
    blocker = plait.Interpreter(program("(float x) => (float y) { y = Neg(x) }"), threads)
    meeting = threading.Barrier(threads + 1, timeout=PATIENCE)
    blocker.add_hook(lambda step: meeting.wait(), lambda step: meeting.wait())
    for _ in range(threads):
        blocker.submit({"x": 1}, alone=True)
    meeting.wait()
    yield
    meeting.wait()


def minutes_of_work(threads):
    layers = " ".join(f"x{n + 1} = MatMul(x{n}, x0)" for n in range(2000))
    model = program(f"(float[n, n] x0) => (float[n, n] x2000) {{ {layers} }}")
    interpreter = plait.Interpreter(model, threads)
    interpreter.prepare()
    return interpreter, {"x0": np.eye(1500, dtype=np.float32)}


def test_bits_do_not_depend_on_threads_or_on_who_else_runs(wide):
    requests = [tokens(batch, length) for batch, length in [(1, 5), (2, 37), (7, 128), (1, 90)]]
    expected = [plait.Interpreter(wide, 1).run(feeds) for feeds in requests]
    for threads in (2, 3, 7):
        interpreter = plait.Interpreter(wide, threads)
        with ThreadPoolExecutor(3) as pool:
            crowded = list(pool.map(interpreter.run, requests * 3))
        results = [*map(interpreter.run, requests), *interpreter.run_many(requests), *crowded]
        for actual, wanted in zip(results, expected * 5, strict=True):
            assert_same_bits(actual, wanted)


def test_waiting_requests_run_as_one_group_and_share_no_fate(wide):
    interpreter = plait.Interpreter(wide, 1)
    feeds = [tokens(1 + n % 2, 3 + n, seed=n) for n in range(6)]
    names = [["hidden"], ["pooled"], ["pooled", "hidden"]] * 2
    with blocked_queue():
        good = [interpreter.clone().submit(*pair) for pair in zip(feeds[:3], names, strict=False)]
        bad_index = interpreter.submit(feeds[0] | {"ids": feeds[0]["ids"] + 50})
        bad_shape = interpreter.submit(tokens(1, 129))
        late = interpreter.submit(feeds[0], timeout=0)
        dropped = interpreter.submit(feeds[0])
        assert dropped.cancel()
        good += [interpreter.submit(*pair) for pair in zip(feeds[3:], names, strict=False)]
    for fetch, feed, name in zip(good, feeds, names, strict=True):
        assert_same_bits(fetch.result(PATIENCE), interpreter.run(feed, name))
        assert fetch.group_size == 7
        assert 0 < fetch.times.submitted < fetch.times.started < fetch.times.ended
    errors = [type(fetch.exception(PATIENCE)) for fetch in (bad_index, bad_shape, late)]
    assert errors == [plait.InputError, plait.InputError, plait.DeadlineError]
    assert dropped.times.started == 0


def test_groups_are_limited_by_work(wide):
    interpreter = plait.Interpreter(wide, 1)
    with blocked_queue():
        fetches = [interpreter.submit(tokens(16, 128)) for _ in range(8)]
    fetches[-1].result(PATIENCE)
    assert max(fetch.group_size for fetch in fetches) < 8


def test_a_busy_model_does_not_starve_another(wide):
    busy, other = plait.Interpreter(wide, 1), plait.Interpreter(plait.load(encoder()), 1)
    with blocked_queue():
        backlog = [busy.submit(tokens(16, 128)) for _ in range(12)]
        lone = other.submit(tokens(1, 2))
    backlog[-1].result(PATIENCE)
    assert lone.times.ended < backlog[-1].times.started


def test_long_and_endless_runs_do_not_starve_short_ones():
    interpreter, feeds = minutes_of_work(1)
    looper = plait.Interpreter(plait.load(ENDLESS), 1)
    hogs = [interpreter.submit(feeds) for _ in range(2)]
    hogs += [looper.submit({"x": normal(1)}) for _ in range(2)]
    try:
        assert interpreter.submit({"x0": [[1]]}).result(PATIENCE)["x2000"] == 1
        assert not any(fetch.done() for fetch in hogs)
    finally:
        for fetch in hogs:
            fetch.cancel()
    stopped = [fetch for fetch in hogs if not fetch.cancelled()]
    assert {type(fetch.exception(PATIENCE)) for fetch in stopped} <= {plait.CancelledError}
    assert len(stopped) <= 2  # the others were still waiting, and left their queues


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("by_deadline", [False, True])
def test_native_code_can_be_stopped_and_holds_no_gil(threads, by_deadline):
    interpreter, feeds = minutes_of_work(threads)
    fetch = interpreter.submit(feeds, timeout=0.05 if by_deadline else None)
    while not by_deadline and not fetch._control.stoppers:
        time.sleep(0.001)
    if not by_deadline:
        time.sleep(0.01)
        assert not fetch.cancel()
    error = fetch.exception(PATIENCE)
    assert type(error) is (plait.DeadlineError if by_deadline else plait.CancelledError)
    assert interpreter.run({"x0": [[1]]})["x2000"] == 1


def test_independent_tasks_run_at_once_unless_the_user_says_otherwise():
    model, feeds = plait.load(TWO_TOWERS), {"x": normal(512, 512)}
    interpreter = plait.Interpreter(model, 2)
    assert interpreter.describe().order == "parallel"
    meeting = threading.Barrier(2, timeout=PATIENCE)
    interpreter.add_hook(before=lambda step: step.op in ("Atan", "Asinh") and meeting.wait())
    traced = plait.Interpreter(model, 2, order="trace").profile(feeds)
    assert {step.thread for step in traced.steps} == {threading.get_ident()}
    assert_same_bits(interpreter.run(feeds), traced.outputs)


def test_the_longest_path_goes_first_and_a_full_queue_is_no_obstacle():
    model = program(
        """(float[n] x) => (float[n] y) {
            short = Asinh(x)  a = Atan(x)  b = Tan(a)  c = Sinh(b)  y = Add(c, short)
        }"""
    )
    assert plait.Interpreter(model).describe().order == "trace"
    with blocked_queue(2):
        profile = plait.Interpreter(model, 2, order="parallel").profile({"x": normal(3)})
    assert [step.op for step in profile.steps][:2] == ["Atan", "Tan"]


def test_a_failure_in_one_parallel_task_fails_that_run_only():
    interpreter, feeds = plait.Interpreter(plait.load(TWO_TOWERS), 2), {"x": normal(512, 512)}
    remove = interpreter.add_hook(before=lambda step: step.op == "Asinh" and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        interpreter.submit(feeds).result(PATIENCE)
    remove()
    assert interpreter.submit(feeds).result(PATIENCE)["y"].shape == (512, 512)


def test_implied_edges_are_dropped():
    assert transitive_reduction([set(), {0}, {0, 1}, {0}, {0, 1, 2, 3}]) == [
        set(),
        {0},
        {1},
        {0},
        {2, 3},
    ]


def test_memory_is_reused_in_place_and_after_the_last_reader():
    layers = " ".join(f"s{n} = Softmax(x{n})  x{n + 1} = Exp(s{n})" for n in range(10))
    interpreter = plait.Interpreter(program(f"(float[n] x0) => (float[n] x10) {{ {layers} }}"))
    report = interpreter.describe({"x0": normal(1024)})
    assert (report.largest_arena_bytes, report.planned_bytes) == (2 * 4096, 3 * 4096)
    text = "(float[n] x) => (float y) { s = Softmax(x)  e = Exp(s)  y = ReduceSum(e) }"
    assert (
        plait.Interpreter(program(text)).describe({"x": normal(1024)}).largest_arena_bytes == 4096
    )


def test_a_step_that_overwrites_memory_waits_for_its_readers():
    model = program(
        """(float[n] x) => (float a, float b) {
            s = Softmax(x)  a = ReduceSum(s)  t = LogSoftmax(x)  b = ReduceSum(t)
        }"""
    )
    assert [step.waits_for for step in plait.Interpreter(model).describe().steps] == [
        (), (0,), (1,), (2,)
    ]  # fmt: skip


@pytest.mark.parametrize("order", ["trace", "parallel"])
def test_arrays_between_tasks_are_freed_by_their_last_reader(monkeypatch, order):
    made, alive, compute = [], [], steps.compute_node

    def spy(*arguments):
        alive.append(sum(reference() is not None for reference in made))
        results = compute(*arguments)
        made.append(weakref.ref(results[0]))
        return results

    monkeypatch.setattr(steps, "compute_node", spy)
    chain = " ".join(f"x{n + 1} = Atan(x{n})" for n in range(5))
    model = program(f"(float[n] x0) => (float[n] x5) {{ {chain} }}")
    plait.Interpreter(model, 2, order=order).run({"x0": normal(3)})
    assert alive == [0, 1, 1, 1, 1]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_interpreter_works_after_a_fork(wide):
    interpreter, feeds = plait.Interpreter(wide, 2), tokens(2, 64)
    expected = interpreter.submit(feeds).result(PATIENCE)["pooled"]
    if (child := os.fork()) == 0:
        try:
            os._exit(int((interpreter.submit(feeds).result(PATIENCE)["pooled"] != expected).any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
