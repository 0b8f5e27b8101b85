"""What waits in the shared queue: its order, and what becomes of it if nobody wants it."""

import sys
import weakref
from concurrent.futures import wait

import numpy as np
import pytest

import plait
from plait.runtime.scheduler import Scheduler
from tests.helpers import assert_same_bits, encoder, normal, program, tokens
from tests.runtime.models import ENDLESS, RECURRENCE
from tests.runtime.test_scheduling import PATIENCE, blocked_queue


@pytest.mark.parametrize("alone", [False, True])
def test_a_higher_priority_starts_sooner_and_equals_keep_their_order(alone):
    interpreter = plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Neg(x) }"), 1)
    priorities = [0, 5, -1, 5, 0, 9]
    with blocked_queue():
        fetches = [interpreter.submit({"x": [1]}, alone=alone, priority=p) for p in priorities]
    wait(fetches, PATIENCE)
    assert sorted(range(6), key=lambda n: fetches[n].times.started) == [5, 1, 3, 0, 4, 2]


def test_requests_that_are_to_run_alone_join_no_group():
    interpreter = plait.Interpreter(plait.load(encoder()), 1)
    with blocked_queue():
        fetches = [interpreter.submit(tokens(1, 4), alone=n == 2) for n in range(5)]
    wait(fetches, PATIENCE)
    assert [fetch.group_size for fetch in fetches] == [2, 2, 1, 2, 2]


def test_behind_an_endless_run_priority_holds_and_the_unwanted_never_start():
    hog = plait.Interpreter(plait.load(ENDLESS), 1).submit({"x": normal(1)})
    interpreter, steps = plait.Interpreter(plait.load(RECURRENCE), 1), []
    watched = interpreter.clone()
    watched.add_hook(steps.append)
    try:
        feeds = {"x": normal(1, 8), "trips": 1}
        expired, dropped = watched.submit(feeds, timeout=0.2), watched.submit(feeds)
        low, high = (interpreter.submit(feeds, priority=priority) for priority in (0, 1))
        plait.Interpreter(plait.load(encoder()), 1).submit(tokens(1, 1)).result(PATIENCE)
        assert not wait([hog], 0.2).done
        assert dropped.cancel()
        assert wait([dropped], 0).done
    finally:
        hog.cancel()
    assert isinstance(expired.exception(PATIENCE), plait.DeadlineError)
    wait([low, high], PATIENCE)
    assert high.times.ended < low.times.started
    assert not steps


def test_a_cancelled_request_lets_go_of_its_feeds_at_once():
    interpreter = plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Neg(x) }"), 1)
    x = normal(9)
    with blocked_queue():
        fetch, alive = interpreter.submit({"x": x}), weakref.ref(x)
        del x
        assert alive() is not None
        assert fetch.cancel()
        assert alive() is None


@pytest.mark.parametrize("method", ["start", "finish"])
def test_a_worker_survives_an_error_of_any_kind(monkeypatch, method):
    def broken(*_):
        raise ZeroDivisionError

    interpreter = plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Neg(x) }"), 1)
    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, method, broken)
        assert isinstance(interpreter.submit({"x": [1]}).exception(PATIENCE), ZeroDivisionError)
    with blocked_queue():
        interpreter.submit({"x": [1]}).add_done_callback(broken)
    assert interpreter.submit({"x": [2]}).result(PATIENCE)["y"] == -2


def test_a_worker_survives_an_exit_from_a_hook():
    model = program("(float[n] x) => (float[n] y) { y = Neg(x) }")
    leaving = plait.Interpreter(model, 1)
    leaving.add_hook(sys.exit)
    assert "SystemExit" in str(leaving.submit({"x": [1]}).exception(PATIENCE))
    assert plait.Interpreter(model, 1).submit({"x": [2]}).result(PATIENCE)["y"] == -2


def test_groups_are_limited_by_bytes():
    text = "(float[n, 1] x) => (float[n, 1024] y) { y = MatMul(x, w) }"
    interpreter = plait.Interpreter(program(text, w=normal(1, 1024)), 1)
    with blocked_queue():
        fetches = [interpreter.submit({"x": normal(6000, 1)}) for _ in range(4)]  # 23 MiB each
    wait(fetches, PATIENCE)
    assert [fetch.group_size for fetch in fetches] == [3, 3, 3, 1]


def test_a_dynamically_quantised_model_has_the_same_bits_in_a_group():
    text = """(float[n, 64] x) => (float[n, 64] y) {
        h = MatMul(x, first)
        q, scale, zero = DynamicQuantizeLinear(h)
        sums = MatMulInteger(q, second, zero)
        real = Cast <to = 1> (sums)
        y = Mul(real, scale)
    }"""
    second = (normal(64, 64, seed=1) * 30).astype(np.int8)
    interpreter = plait.Interpreter(program(text, first=normal(64, 64), second=second), 1)
    requests = [{"x": normal(rows, 64) * 10**rows} for rows in (1, 2, 5)]
    with blocked_queue():
        fetches = [interpreter.submit(feeds) for feeds in requests]
    for fetch, feeds in zip(fetches, requests, strict=True):
        assert_same_bits(fetch.result(PATIENCE), interpreter.run(feeds))
        assert fetch.group_size == 3
